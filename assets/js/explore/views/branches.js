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
    if (index) {
      session.stop();
      session.act(() => session.goTo(Number(index)));
    }
  };
  tree.addEventListener("click", go);
  tree.addEventListener("keydown", (event) => {
    if (["Enter", " "].includes(event.key)) {
      event.preventDefault();
      go(event);
    }
  });

  function update() {
    const { run } = session;
    const { nodes } = run.saved;
    /** @type {number[][]} */
    const children = nodes.map(() => []);
    nodes.forEach((node, index) => children[node.parent]?.push(index));
    const inView = new Set(run.path);
    const focused = document.activeElement?.getAttribute("data-node");

    /** @param {number} index @param {number} place */
    function token(index, place) {
      const node = nodes[index];
      /** @type {Props} */
      const props = { role: "treeitem", "data-node": index, tabindex: place ? -1 : 0, title: node.how };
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
      const inPrompt = line.filter((index) => nodes[index].how === "prompt").length;
      const skipped = start === 0 ? Math.max(inPrompt - PROMPT_TAIL, 0) : 0;
      const tokens = h(
        ".line",
        skipped > 0 && h("span.help", `${plural(skipped, "token")}…`),
        line.slice(skipped).map(token),
      );

      return h("li", { role: "none" }, tokens, forks.length > 0 && h("ul", { role: "group" }, forks.map(branch)));
    }

    fill(tree, h("ul", { role: "none" }, branch(0)));
    if (focused) query(tree, `[data-node="${focused}"]`)?.focus();
  }

  const key = h("p.help", h("span.token.drawn", "drawn"), " ", h("span.token.forced", "forced"));
  key.append(
    " Each shows the model's probability. Filled tokens are the text in view. Choose differently to grow a branch.",
  );
  return { element: h(".stack", key, tree), update };
}
