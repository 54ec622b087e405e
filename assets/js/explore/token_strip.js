// The token strip. It changes only the tokens that changed, since a text can have thousands.

import { h, targetOf } from "../lib/dom.js";
import { count, marked, percent, plural } from "../lib/format.js";
import { reveal, selectOption } from "../lib/listbox.js";
import { isRare } from "./rare_tokens.js";
import { isTemplateToken, lastTurns } from "./turns.js";

/** @import { Session } from "./session.js" */

const DARKEST_BITS = 16;
const HOW = { prompt: "in the prompt", drawn: "drawn", forced: "forced" };

/** @param {Session} session */
export function tokenStrip(session) {
  const next = h("span.token.next", { role: "option", title: "The position that Step fills." }, "next");
  const element = h(
    ".strip",
    { role: "listbox", tabindex: 0, "aria-label": "Tokens", "aria-orientation": "horizontal" },
    next,
  );
  element.addEventListener("click", (event) => {
    if (targetOf(event).matches(".fold")) return session.showTemplate(true);
    const position = [...drawn.map((each) => each.token), next].indexOf(targetOf(event));
    if (position < 0) return;
    session.act(() => session.select(position), "local");
  });
  /** @type {{node: RunNode, rating?: Api.Rating | null, token: HTMLElement}[]} */
  const drawn = []; // For each position, the node and the rating that its element shows.
  /** @param {number} position */
  const elementAt = (position) => drawn[position]?.token ?? next;
  /** @type {Element | undefined} */
  let selected;
  /** @type {Element | undefined} */
  let differing;
  let hadTurns = false;

  /**
   * @param {RunNode} node
   * @param {Api.Rating | null | undefined} rating
   * @param {number} position
   */
  function tokenElement(node, rating, position) {
    const label = session.run.label(node.id);
    const facts = rating
      ? `${marked(percent(rating.prob), rating.is_estimate)}, rank ${count(rating.rank)}, ` +
        `${marked(rating.surprisal?.toFixed(1) ?? "∞", rating.is_estimate)} bits`
      : rating === null
        ? "not scored by the server"
        : "";
    const title = [`id ${node.id}, ${HOW[node.how]}`, position ? facts : "the first token has no probability"].join(
      "; ",
    );
    const shade = rating ? Math.min((rating.surprisal ?? DARKEST_BITS) / DARKEST_BITS, 1) : 0;
    return h(
      `span.token.${node.how}${isRare(node, rating) ? ".rare" : ""}`,
      { role: "option", "data-testid": "token", title, style: `--shade: ${shade}` },
      label,
    );
  }

  function update() {
    const { run } = session;
    while (drawn.length > run.path.length) drawn.pop()?.token.remove();
    run.path.forEach((index, position) => {
      const [node, rating] = [run.saved.nodes[index], run.ratings.get(index)];
      if (drawn[position]?.node === node && drawn[position].rating === rating) return;
      const token = tokenElement(node, rating, position);
      if (position < drawn.length) drawn[position].token.replaceWith(token);
      else next.before(token);
      drawn[position] = { node, rating, token };
    });
    fold();
    selected?.removeAttribute("id");
    selected = elementAt(run.selected);
    selected.id = "selected-token";
    selectOption(element, selected);
    mark();
    requestAnimationFrame(() => reveal(element, selected));
  }

  /** Each stretch of the template's tokens is followed by a label, which stands for them while they are folded. */
  function fold() {
    element.classList.toggle("folded", !session.showsTemplate);
    const { run } = session;
    const turns = lastTurns(run) ?? [];
    if (!turns.length && !hadTurns) return;
    hadTurns = turns.length > 0;
    for (const label of element.querySelectorAll(".fold")) label.remove();
    const isTemplate = drawn.map((_, position) => turns.length > 0 && isTemplateToken(run, position, turns));
    let length = 0;
    drawn.forEach(({ token }, position) => {
      token.classList.toggle("template", isTemplate[position]);
      length = isTemplate[position] ? length + 1 : 0;
      if (!length || isTemplate[position + 1]) return;
      const title = `${plural(length, "token")} of the chat template. Click to show them.`;
      const role = turns.find((turn) => turn.start === position + 1)?.role;
      token.after(h("span.fold", { title, "aria-hidden": true }, role ?? "template"));
    });
  }

  function mark() {
    differing?.classList.remove("differs");
    differing = drawn[session.whatIf?.position ?? -1]?.token;
    differing?.classList.add("differs");
  }

  session.on("text", update);
  session.on("whatif", () => {
    mark();
    reveal(element, differing);
  });
  return element;
}
