// The text of a response or a saved run, token by token. Choosing a token shows its position's candidates.

import { fill, h } from "../lib/dom.js";
import { reveal, selectOption } from "../lib/listbox.js";
import { same } from "../lib/same.js";

/** @type {Record<string, number>} */
const STEPS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

/** @param {(position: number) => unknown} onChoose */
export function writtenStrip(onChoose) {
  /** @type {Api.WrittenToken[]} */
  let tokens = [];
  let chosen = 0;
  const element = h(".written", { role: "listbox", "aria-label": "The text", tabindex: 0, hidden: true, onkeydown });

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const next = chosen + STEPS[event.key];
    if (event.key in STEPS) event.preventDefault();
    if (tokens.some((token) => token.position === next)) choose(next);
  }

  /** @param {number} position */
  function choose(position) {
    mark(position);
    onChoose(position);
  }

  /** @param {number} position */
  function mark(position) {
    chosen = position;
    const option = element.children[tokens.findIndex((token) => token.position === position)];
    if (option) selectOption(element, option);
    reveal(element, option);
  }

  /** @param {Api.WrittenToken} token */
  function option({ position, label, prob, shade }) {
    const about = { title: `Position ${position}: ${prob}`, "aria-label": `${label}, ${prob}` };
    const hooks = { id: `doctor-token-${position}`, role: "option", "data-testid": "token" };
    return h(
      "span.token.mono",
      { ...about, ...hooks, style: `--shade: ${shade}`, onclick: () => choose(position) },
      label,
    );
  }

  /** @param {Api.WrittenToken[]} next @param {number} position */
  function draw(next, position) {
    const isSame = same(next, tokens);
    element.hidden = next.length === 0;
    tokens = next;
    if (!isSame) fill(element, next.map(option));
    // While keys are pressed faster than the server answers, the strip is ahead of the answer.
    if (!isSame || document.activeElement !== element) mark(position);
  }

  return { element, draw };
}
