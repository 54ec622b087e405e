// A part of the tab that shows the server's answer to what is in the controls.

import { latest } from "../lib/api.js";

/**
 * `refresh()` runs `work`, which asks and draws. From `outdate()` or `refresh()` until an answer to the newest input
 * is drawn, the elements are marked as busy, which dims them.
 * @param {HTMLElement[]} elements
 * @param {() => unknown} work
 */
export function answerIn(elements, work) {
  let edits = 0;
  /** @param {"true" | null} busy */
  const mark = (busy) => elements.forEach((element) => (element.ariaBusy = busy));
  const run = latest(async () => {
    const answered = edits;
    await work();
    if (answered === edits) mark(null);
  });

  function outdate() {
    edits += 1;
    mark("true");
  }

  function refresh() {
    outdate();
    return run();
  }
  return { outdate, refresh };
}
