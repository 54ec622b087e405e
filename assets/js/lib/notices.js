// Errors, notes and progress. They float over the page, so that nothing jumps when one appears.

import { button, fill, h } from "./dom.js";
import { followVisibleBottom } from "./frame.js";

const tray = h(".lp.notices");
const shown = new Map();
document.body.append(tray);
followVisibleBottom(tray);

/**
 * Show a message, in place of any other with the same `id`. Returns a function that takes it away.
 * @param {string} message
 * @param {object} [options]
 * @param {"error" | "note" | "progress"} [options.kind]
 * @param {string | symbol} [options.id]
 * @param {NoticeAction} [options.action]
 * @param {number | null} [options.fraction]
 * @param {number} [options.seconds]
 */
export function notify(message, { kind = "note", id = kind, action, fraction, seconds } = {}) {
  const earlier = shown.get(id);
  const close = () => shown.get(id) === entry && dismiss(id);
  // Progress is shown again many times a second. Its button stays, or a click on it would be lost.
  const isUpdate = kind === "progress" && earlier?.element.matches(".progress");
  const entry = { element: earlier?.element ?? tray.appendChild(h("div")) };
  const { element } = entry;
  shown.set(id, entry);
  const report = [
    h("span", message),
    kind === "progress" && h("progress", { value: fraction, "aria-label": "Progress" }),
  ];
  if (isUpdate) {
    report.forEach((part, place) => element.children[place].replaceWith(part));
    return close;
  }
  function act() {
    dismiss(id);
    action?.[1]();
  }
  element.className = `notice ${kind}`;
  element.setAttribute("role", kind === "error" ? "alert" : "status");
  fill(
    element,
    report,
    action && button(action[0], act, { small: true }),
    kind !== "progress" && button("✕", close, { small: true, "aria-label": "Dismiss" }),
  );
  if (seconds) setTimeout(close, seconds * 1000);
  return close;
}

/** @param {string | symbol} id */
export function dismiss(id) {
  shown.get(id)?.element.remove();
  shown.delete(id);
}

/**
 * Show an error to the visitor, as in `work().catch(showError)`. An aborted request is not shown. Returns as `notify`.
 * @param {{message: string, name?: string, kind?: string, action?: NoticeAction}} error
 */
export function showError(error) {
  if (error.name === "AbortError") return;
  if (!("kind" in error)) console.error(error);
  return notify(error.message, { kind: "error", action: error.action });
}

/**
 * Run `work(update)` with a progress notice, which appears only if the work takes a noticeable time.
 * @template T
 * @param {string} message
 * @param {(update: (text: string, fraction?: number | null) => void) => Promise<T>} work
 * @param {() => unknown} [stop] Gives the notice a Stop button.
 */
export async function withProgress(message, work, stop) {
  const id = Symbol();
  /** @type {number | null | undefined} */
  let fraction;
  let visible = false;
  /** @type {NoticeAction | undefined} */
  const action = stop && ["Stop", stop];
  const show = () => (visible = Boolean(notify(message, { kind: "progress", id, fraction, action })));
  const timer = setTimeout(show, 400);
  try {
    return await work((text, done) => {
      [message, fraction] = [text, done];
      if (visible) show();
    });
  } finally {
    clearTimeout(timer);
    dismiss(id);
  }
}
