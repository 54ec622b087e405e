// What the logits are, what is wrong with them, and their candidates.

import { call } from "../lib/api.js";
import { candidatesPanel, explainPointed } from "../lib/candidates.js";
import { fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { writtenStrip } from "./written_strip.js";

/**
 * `place()` is the request for the position in view. `onMove` fires when the visitor picks another batch or
 * position, and `onOptions` when they change the chart's scale or length.
 * @param {object} options
 * @param {() => DoctorPlace & {logits: string | null}} options.place
 * @param {(changes: Partial<DoctorPlace>) => unknown} options.onMove
 * @param {(options: ChartOptions) => unknown} options.onOptions
 */
export function explanationPanel({ place, onMove, onOptions }) {
  const why = h("p.why");
  /** @param {number} candidate @param {AbortSignal} signal */
  async function ask(candidate, signal) {
    const { logits, ...row } = place();
    // Until edited logits have been sent they have no key, and the chart still shows the old ones.
    return logits ? call("doctor/why", { logits, ...row, candidate }, { signal }) : "";
  }
  const onPoint = explainPointed(why, ask);
  const panel = candidatesPanel({ testid: "doctor-candidates", onOptions, onPoint });
  const summary = h("p.label", { role: "status" });
  const remarks = h(".stack.remarks");
  const strip = writtenStrip((position) => onMove({ position }));
  const steppers = {
    batch: stepper("batch", (batch) => onMove({ batch, position: null })),
    position: stepper("position", (position) => onMove({ position })),
  };
  const controls = h(".row.spread", h(".row", steppers.batch.element, steppers.position.element), panel.controls);
  const chart = h("div", panel.element, why);

  /** @param {Api.LogitsView} view */
  function draw(view) {
    summary.textContent = view.summary;
    fill(
      remarks,
      view.warnings.map((warning) => h("p.callout.warning", warning)),
      view.notes.map((note) => h("p.help", note)),
    );
    strip.draw(view.written, view.position.at);
    steppers.batch.set(view.batch);
    steppers.position.set(view.position);
    [controls.hidden, chart.hidden] = [false, !view.candidates];
    onPoint(null);
    if (view.candidates) panel.draw(view.candidates);
  }

  /** @param {string} message @param {boolean} [isMistake] */
  function fail(message, isMistake = true) {
    summary.textContent = "";
    fill(remarks, h(isMistake ? "p.callout.warning" : "p.callout", { role: isMistake && "alert" }, message));
    strip.draw([], 0);
    // The controls may hold the focus, and the way back to a position that can be shown.
    [controls.hidden, chart.hidden] = [!controls.contains(document.activeElement), true];
  }

  const element = h(
    "section.stack.explanation",
    { "aria-label": "The logits explained" },
    summary,
    remarks,
    strip.element,
    controls,
    chart,
  );
  return { element, setOptions: panel.setOptions, draw, fail };
}

/**
 * @param {string} label
 * @param {(value: number) => unknown} onChange
 */
function stepper(label, onChange) {
  const oninput = () => input.value !== "" && input.validity.valid && onChange(Number(input.value));
  /** @type {HTMLInputElement} */
  const input = h("input.short", { type: "number", min: 0, oninput, onblur: () => (input.valueAsNumber = shown) });
  const range = h("span.help");
  const element = h("label.row", { hidden: true }, h("span.label", label), input, range);
  let shown = 0;
  /** @param {Api.StepperRange} range */
  function set({ at, count: total }) {
    [shown, element.hidden, input.max, range.textContent] = [
      at,
      total < 2,
      String(total - 1),
      `of 0 to ${count(total - 1)}`,
    ];
    if (document.activeElement !== input) input.valueAsNumber = at;
  }
  return { element, set };
}
