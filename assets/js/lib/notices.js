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
  const element = shown.get(id)?.element ?? tray.appendChild(h("div"));
  const close = () => shown.get(id) === entry && dismiss(id);
  const entry = { element };
  shown.set(id, entry);
  element.className = `notice ${kind}`;
  element.setAttribute("role", kind === "error" ? "alert" : "status");
  fill(
    element,
    h("span", message),
    kind === "progress" && h("progress", { value: fraction, "aria-label": "Progress" }),
    action &&
      button(
        action[0],
        () => {
          close();
          action[1]();
        },
        { small: true },
      ),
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
 * Show an error to the visitor, as in `work().catch(showError)`. An aborted request is not shown.
 * @param {{message: string, name?: string, kind?: string}} error
 */
export function showError(error) {
  if (error.name === "AbortError") return;
  if (!("kind" in error)) console.error(error);
  notify(error.message, { kind: "error" });
}

/**
 * Run `work(update)` with a progress notice, which appears only if the work takes a noticeable time.
 * @template T
 * @param {string} message
 * @param {(update: (text: string, fraction?: number | null) => void) => Promise<T>} work
 */
export async function withProgress(message, work) {
  const id = Symbol();
  /** @type {number | null | undefined} */
  let fraction;
  let visible = false;
  const show = () => (visible = Boolean(notify(message, { kind: "progress", id, fraction })));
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
