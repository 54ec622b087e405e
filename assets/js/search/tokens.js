// A text as a row of tokens, of which one is selected by mouse or by the arrow keys.

import { fill, h, targetOf } from "../lib/dom.js";
import { reveal, selectOption } from "../lib/listbox.js";

/**
 * Of what is returned, `mark(className, position)` moves that class to one token.
 * @param {string} name
 * @param {(position: number) => unknown} onPick
 */
export function tokenList(name, onPick) {
  const element = h(".token-list", {
    role: "listbox",
    tabindex: 0,
    "aria-label": name,
    "aria-orientation": "horizontal",
  });
  /** @type {ListedToken[]} */
  let tokens = [];
  let selected = -1;
  /** @param {number} position */
  const pick = (position) => tokens[position]?.pickable && onPick(position);

  element.addEventListener("click", (event) => pick([...element.children].indexOf(targetOf(event))));
  element.addEventListener("keydown", (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (move) {
      event.preventDefault();
      pick(selected + move);
    }
  });

  /** @param {ListedToken[]} next */
  function set(next) {
    tokens = next;
    /** @param {ListedToken} token @param {number} position */
    const chip = ({ label, pickable, given, strong }, position) =>
      h(
        `span${given ? ".given" : ""}${strong ? ".strong" : ""}`,
        { role: "option", id: `search-token-${position}`, "aria-disabled": !pickable },
        label,
      );
    fill(element, tokens.map(chip));
  }

  /** @param {number} position */
  function select(position) {
    selected = position;
    selectOption(element, element.children[position]);
    reveal(element, element.children[position]);
  }

  /** @param {string} className @param {number} position */
  function mark(className, position) {
    element.querySelector(`.${className}`)?.classList.remove(className);
    element.children[position]?.classList.add(className);
  }

  return { element, set, select, mark };
}
