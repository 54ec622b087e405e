// Keeps an old result from being taken for the answer to controls that have moved since.

import { retryWithModel } from "./api.js";
import { button, fill, h } from "./dom.js";

const RETRY_SECONDS = [1, 2, 4, 8, 15];
// By a timer: a delayed transition would make the browser repaint the page for every request.
const DIM_AFTER_MS = 400;
/** The kinds of error that may pass by themselves. */
const PASSING = ["away", "busy", "fault"];

/**
 * Wraps `content`. Call `waiting()` when a request for new content is sent: the content dims if the answer is slow.
 * Call `fresh()` when it is up to date again. `failed(error, retry)` keeps it dim under the error's message, and calls
 * `retry` from a button, and by itself at growing intervals if the error may pass.
 * @param {...Child} content
 */
export function staleGuard(...content) {
  const body = h(".guarded-body", content);
  const message = h("p.callout.warning.guarded-message", { role: "alert", hidden: true });
  const element = h(".guarded", body, message);
  let failures = 0;
  /** @type {Timer} */
  let timer;
  /** @type {Timer} */
  let dimming;

  function waiting() {
    clearTimeout(timer);
    if (body.ariaBusy !== "true") dimming = setTimeout(() => element.classList.add("dim"), DIM_AFTER_MS);
    body.ariaBusy = "true";
  }

  function fresh() {
    clearTimeout(timer);
    clearTimeout(dimming);
    element.classList.remove("dim");
    [failures, body.ariaBusy, message.hidden] = [0, "false", true];
  }

  /** @param {Error & {kind?: string}} error @param {() => unknown} retry */
  function failed(error, retry) {
    waiting();
    const again = button("Try again", () => retry(), { small: true });
    fill(message, h("strong", "This is out of date. "), error.message, " ", again);
    message.hidden = false;
    const seconds = RETRY_SECONDS[Math.min(failures++, RETRY_SECONDS.length - 1)];
    if (PASSING.includes(error.kind ?? "")) timer = setTimeout(retry, seconds * 1000);
    retryWithModel(error, retry);
  }

  return { element, waiting, fresh, failed };
}
