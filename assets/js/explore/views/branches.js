// Every text tried so far, as a tree. Tokens that follow one another with no alternative share a line.

import { fill, h, query, targetOf } from "../../lib/dom.js";
import { percent, plural } from "../../lib/format.js";

const PROMPT_TAIL = 8;

/** @param {ViewContext} context */
export function branchesView({ session }) {
  const tree = h(".tree", { role: "tree", "aria-label": "Branches" });
  /** @param {Event} event */
  const go = (event) => {
    const index = targetOf(event).closest("[data-node]")?.getAttribute("data-node");
    if (index) session.act(() => session.goTo(Number(index)), "local");
  };
  tree.addEventListener("click", go);
  tree.addEventListener("keydown", (event) => {
    if (["Enter", " "].includes(event.key)) {
      event.preventDefault();
      go(event);
    }
    const target = neighbour(targetOf(event), event.key);
    if (event.key.startsWith("Arrow") || target) event.preventDefault();
    if (target instanceof HTMLElement) target.focus();
  });
  // Tab enters the tree at one token and leaves it with the next press.
  tree.addEventListener("focusin", (event) => enterAt(targetOf(event)));

  /** @param {Element | null} token */
  function enterAt(token) {
    if (!token?.matches("[data-node]")) return;
    tree.querySelector('[tabindex="0"]')?.setAttribute("tabindex", "-1");
    token.setAttribute("tabindex", "0");
  }

  /**
   * Left and right follow the text, to a token's parent and its first child. Up and down move between lines.
   * @param {HTMLElement} token
   * @param {string} key
   */
  function neighbour(token, key) {
    const { nodes } = session.run.saved;
    const index = Number(token.getAttribute("data-node"));
    const lines = [...tree.querySelectorAll(".line")];
    const line = lines.findIndex((each) => each.contains(token));
    /** @param {number} node */
    const find = (node) => query(tree, `[data-node="${node}"]`);
    /** @type {Record<string, (() => Element | null | undefined) | undefined>} */
    const moves = {
      ArrowLeft: () => find(nodes[index].parent),
      ArrowRight: () => find(nodes.findIndex((node) => node.parent === index)),
      ArrowUp: () => lines[line - 1]?.querySelector("[data-node]"),
      ArrowDown: () => lines[line + 1]?.querySelector("[data-node]"),
      Home: () => lines[line]?.querySelector("[data-node]"),
      End: () => lines[line]?.lastElementChild,
    };
    return moves[key]?.();
  }

  function update() {
    const { run } = session;
    const { nodes } = run.saved;
    /** @type {number[][]} */
    const children = nodes.map(() => []);
    nodes.forEach((node, index) => children[node.parent]?.push(index));
    const { firstPromptLength } = run;
    const inView = new Set(run.path);
    const focused = document.activeElement?.getAttribute("data-node");

    /** @param {number} index */
    function token(index) {
      const node = nodes[index];
      /** @type {Props} */
      const props = { role: "treeitem", "data-node": index, tabindex: -1, title: node.how };
      props["aria-selected"] = index === run.path[run.selected];
      const prob = h("small", percent(node.prob ?? run.ratings.get(index)?.prob));
      return h(`span.token.${node.how}${inView.has(index) ? ".in-view" : ""}`, props, run.label(node.id), prob);
    }

    /** @param {number} start @returns {HTMLElement} */
    function branch(start) {
      const line = [start];
      let forks = children[start];
      while (forks.length === 1) {
        line.push(forks[0]);
        forks = children[forks[0]];
      }
      const inPrompt = line.filter((index) => index < firstPromptLength).length;
      const skipped = start === 0 ? Math.max(inPrompt - PROMPT_TAIL, 0) : 0;
      const tokens = h(
        ".line",
        skipped > 0 && h("span.help", `${plural(skipped, "token")}…`),
        line.slice(skipped).map(token),
      );

      return h("li", { role: "none" }, tokens, forks.length > 0 && h("ul", { role: "group" }, forks.map(branch)));
    }

    fill(tree, h("ul", { role: "none" }, branch(0)));
    const selected = run.path[Math.min(run.selected, run.path.length - 1)];
    enterAt(query(tree, `[data-node="${selected}"]`) ?? query(tree, "[data-node]"));
    if (focused) query(tree, `[data-node="${focused}"]`)?.focus();
  }

  const key = h("p.help", h("span.token.drawn", "drawn"), " ", h("span.token.forced", "forced"));
  key.append(
    " Each shows the model's probability. Filled tokens are the text in view. Choose differently to grow a branch. Arrow keys walk the tree, and Enter goes there.",
  );
  return { element: h(".stack", key, tree), update };
}
