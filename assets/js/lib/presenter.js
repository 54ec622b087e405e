// Presenter mode, for a projector: large type, without the page's frame. It is the class "presenter" on the body.
// Any tab can offer it. Whatever has the class "not-presented" is hidden meanwhile, and a tab's styles do the rest.

import { button, h } from "./dom.js";

const leave = h(
  ".lp.leave-presenter",
  button("Leave presenter mode", () => setPresenter(false), { small: true, title: "Key: Esc" }),
);
/** @type {Element | null} */
let focusedBefore = null;

export const isPresenting = () => document.body.classList.contains("presenter");

/** @param {boolean} on */
export function setPresenter(on) {
  if (on === isPresenting()) return;
  const hadFocus = leave.contains(document.activeElement);
  document.body.classList.toggle("presenter", on);
  if (on) {
    focusedBefore = document.activeElement;
    document.body.prepend(leave);
  } else {
    leave.remove();
    if (hadFocus && focusedBefore instanceof HTMLElement) focusedBefore.focus();
  }
  window.scrollTo(0, 0);
}

export const togglePresenter = () => setPresenter(!isPresenting());

/** @param {string} [title] */
export function presenterButton(title = "Large type for a projector. Esc leaves it.") {
  const element = button("Present", togglePresenter, { small: true, title });
  element.classList.add("not-presented");
  return element;
}

// On the window, so that it runs last: a listener that has a use for Esc keeps it with `preventDefault`.
window.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.defaultPrevented && !document.querySelector("dialog[open]")) setPresenter(false);
});
