// Presenter mode, for a projector: large type, without the page's frame. It is the class "presenter" on the body.
// Any tab can offer it. Whatever has the class "not-presented" is hidden meanwhile, and a tab's styles do the rest.

import { button, h, targetOf } from "./dom.js";
import { onTabSelected } from "./gradio.js";
import { activeTab, openTab } from "./shell.js";
import { loadState, saveState } from "./store.js";

/** @type {[keyof TabMessages, string][]} The tabs that have styles for a projector. */
const TABS = [
  ["explore", "Explore"],
  ["learn", "Learn"],
  ["search", "Search"],
];
/** @type {Record<string, number>} What a presenter's remote sends. Some send the arrows. */
const REMOTE_KEYS = { PageUp: -1, PageDown: 1, ArrowLeft: -1, ArrowRight: 1 };
/** What a page holds back, in the order that a remote shows it: the controls that show it, and those that hide it. */
const STEPS = [
  [".show-result", ".ask-again"],
  [".question details:not([open]) > summary", ".question details[open] > summary"],
  [".any-token.covered .uncover", ".any-token:not(.covered) .uncover"],
];

const tabButtons = TABS.map(([id, title]) => button(title, () => openTab(id), { small: true }));
const leave = button("Leave presenter mode", () => setPresenter(false), { small: true, title: "Key: Esc" });
const bar = h("nav.lp.presenter-bar", { "aria-label": "Presenter mode" }, tabButtons, leave);
/** @type {Element | null} */
let focusedBefore = null;
/** @type {((step: number) => unknown) | undefined} */
let turnLesson;

const isPresenting = () => document.body.classList.contains("presenter");

/** @param {string} open */
const markTab = (open) => TABS.forEach(([id], at) => (tabButtons[at].ariaCurrent = id === open ? "page" : null));

/** @param {boolean} on */
function setPresenter(on) {
  if (on === isPresenting()) return;
  const hadFocus = bar.contains(document.activeElement);
  document.body.classList.toggle("presenter", on);
  saveState("presenter", on); // So that a reload does not put a hidden text on the wall.
  if (on) {
    focusedBefore = document.activeElement;
    markTab(activeTab);
    document.body.prepend(bar);
  } else {
    bar.remove();
    if (hadFocus && focusedBefore instanceof HTMLElement) focusedBefore.focus();
  }
  window.scrollTo(0, 0);
}

export const togglePresenter = () => setPresenter(!isPresenting());

/** @param {string} [title] */
export function presenterButton(title = "Large type for a projector. Esc leaves it.") {
  const element = button("Present", togglePresenter, { small: true, title });
  element.classList.add("not-presented", "present");
  return element;
}

/** @param {(step: number) => unknown} listener Gets 1 for the next lesson, and -1 for the one before. */
export function onRemote(listener) {
  turnLesson = listener;
}

/**
 * Hides the parts of `container` that have the class "drawn", in presenter mode and after `set(true)`, until the
 * returned button is pressed. Call `reset` for each new text.
 * @param {HTMLElement} container
 */
export function anyTokenCover(container) {
  const title = "This text may hold any token of the vocabulary, and so any word.";
  const element = button("", () => cover(!container.classList.contains("covered")), { small: true, title });
  element.classList.add("uncover");

  /** @param {boolean} isCovered */
  function cover(isCovered) {
    container.classList.toggle("covered", isCovered);
    element.textContent = isCovered ? "Show the text" : "Hide the text";
  }

  /** @param {boolean} mayHoldAnyToken */
  function set(mayHoldAnyToken) {
    container.classList.toggle("any-token", mayHoldAnyToken);
  }

  cover(true);
  return { element, set, reset: () => cover(true) };
}

/** @param {string} selector */
const visible = (selector) =>
  /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]).filter((each) => each.checkVisibility());

/**
 * Shows the next thing that the open tab holds back, or hides the last one. Returns whether there was one.
 * @param {number} step
 */
function takeStep(step) {
  const selectors = step > 0 ? STEPS.map(([show]) => show) : STEPS.map(([, hide]) => hide).reverse();
  const controls = selectors.map(visible).find((found) => found.length > 0);
  const changed = controls?.[0].closest(".question, .any-token");
  controls?.forEach((control) => control.click());
  changed?.scrollIntoView({ block: "nearest" });
  return Boolean(controls);
}

/** Returns whether it brought enough into view to be worth a press of the remote. */
function scrollOn() {
  const start = scrollY;
  window.scrollBy(0, 0.9 * innerHeight);
  return scrollY - start > 0.2 * innerHeight;
}

/** From another tab, the remote goes back to the open lesson. @param {KeyboardEvent} event */
function followRemote(event) {
  const step = REMOTE_KEYS[event.key];
  if (!step || !isPresenting() || event.altKey || event.ctrlKey || event.metaKey) return;
  const takesArrows = activeTab !== "learn" || targetOf(event).matches("input, textarea, select, pre, .scroll");
  if (event.key.startsWith("Arrow") && takesArrows) return;
  event.preventDefault();
  if (event.repeat || takeStep(step)) return; // A key that is held down must not give the answer away.
  if (activeTab !== "learn") openTab("learn");
  else if (step < 0 || !scrollOn()) turnLesson?.(step);
}

// A slider or a text box would take the remote's keys too, so they are caught on the way down.
window.addEventListener("keydown", followRemote, { capture: true });
// On the window, so that it runs last: a listener that has a use for Esc keeps it with `preventDefault`.
window.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.defaultPrevented && !document.querySelector("dialog[open]")) setPresenter(false);
});
onTabSelected(markTab);
setPresenter(loadState("presenter") === true && TABS.some(([id]) => id === activeTab));
