// The part of a tab that shows the result of slow work, with what went wrong in its place.

import { restartable, retryWithModel } from "./api.js";
import { button, fill, h } from "./dom.js";
import { withProgress } from "./notices.js";

/**
 * `run()` aborts the last `work(signal)` and starts another. The content is dimmed until the work calls
 * `fresh(notes)`, and is hidden if the work fails, so that an old result is never taken for a new one.
 * Slow work gets a notice with a Stop button, whose words `update` sets. `outdate()` only dims the content.
 * @param {(signal: AbortSignal, update: (text: string, fraction?: number | null) => void) => Promise<unknown>} work
 * @param {...Child} content
 */
export function outcomePanel(work, ...content) {
  const messages = h(".stack.messages");
  const body = h(".stack.outcome-body", content);
  const element = h(".stack.outcome", messages, body);

  /** @param {string[]} [notes] */
  function fresh(notes = []) {
    element.classList.remove("stale");
    body.hidden = false;
    fill(messages, notes.length > 0 && h("p.callout", { role: "status" }, notes.join(" ")));
  }

  /** @param {Error & {kind?: string}} error */
  function fail(error) {
    if (!("kind" in error)) console.error(error);
    body.hidden = true;
    const again =
      ["away", "busy", "fault", "forgotten"].includes(error.kind ?? "") &&
      button("Try again", () => run(), { small: true });
    fill(messages, h("p.callout.warning", { role: "alert" }, error.message, " ", again));
    retryWithModel(error, run);
  }

  const outdate = () => element.classList.add("stale");

  function stop() {
    run.cancel();
    outdate();
    element.ariaBusy = "false";
    const again = button("Run again", () => run(), { small: true });
    fill(messages, h("p.callout", { role: "status" }, "Stopped. Anything below is unfinished or out of date. ", again));
  }

  const run = restartable(async (signal) => {
    outdate();
    element.ariaBusy = "true";
    await withProgress("Working…", (update) => work(signal, update), stop).catch(
      (error) => signal.aborted || fail(error),
    );
    if (!signal.aborted) element.ariaBusy = "false";
  });
  return { element, run, cancel: run.cancel, outdate, fresh, fail };
}
