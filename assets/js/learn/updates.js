// Keeps an open lesson's charts and texts in step with its controls.

import { latest, restartable } from "../lib/api.js";
import { same } from "../lib/same.js";

/**
 * `charts` follow every move of a slider, and `texts` are written when it is let go. The controls call `outdate`
 * while typing, `preview` while dragging, and then `settle`.
 * @template {{model: string, prompt: string, variant?: string}} Request
 * @template Answer
 * @param {() => Request} request What the controls hold now.
 * @param {LessonParts<Request, Answer>} parts
 */
export function lessonUpdates(request, { charts, texts, onSettle }) {
  let [isOpen, areChartsDue] = [true, false];
  /** @param {Request} asked */
  const subject = ({ model, variant, prompt }) => [model, variant, prompt];

  const ask = restartable(async (signal) => {
    const asked = structuredClone(request());
    // An answer for a slider's last value is still worth drawing. One for another prompt or model is not.
    const isCurrent = () => !signal.aborted && same(subject(asked), subject(request()));
    try {
      const answer = await charts.ask(asked, signal);
      if (isCurrent()) charts.show(answer, same(asked, request()));
    } catch (error) {
      if (isCurrent()) charts.failed(error, settle);
    }
    if (!signal.aborted && same(asked, request())) areChartsDue = false;
  });
  const redraw = latest(() => areChartsDue && ask());
  const write = restartable((signal) => texts?.write(request(), signal));

  function outdate() {
    write.cancel();
    areChartsDue = true;
    charts.waiting();
    texts?.waiting();
  }

  function preview() {
    outdate();
    redraw();
  }

  function settle() {
    if (!isOpen) return; // The prompt box settles after a pause, by when another lesson may be open.
    preview();
    onSettle();
    write().catch((error) => texts?.failed(error, settle));
  }

  function cancel() {
    ask.cancel();
    write.cancel();
    areChartsDue = false;
  }

  function stop() {
    const stopped = new Error("Stopped.");
    if (areChartsDue) charts.failed(stopped, settle);
    texts?.failed(stopped, settle);
    cancel();
  }

  function close() {
    isOpen = false;
    cancel();
  }

  return { outdate, preview, settle, stop, close };
}
