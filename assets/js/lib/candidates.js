// The candidates panel: the chart from `views.candidates`, with its scale, its length and its summary.

import { restartable } from "./api.js";
import { savePicture } from "./candidates/picture.js";
import { candidateRows } from "./candidates/rows.js";
import { pictureButtons } from "./chart.js";
import { h, segmented, write } from "./dom.js";
import { config } from "./shell.js";
import { staleGuard } from "./stale.js";

/** @type {[ChartOptions["scale"], string][]} */
const SCALES = [
  ["prob", "probability"],
  ["logit", "logit"],
  ["logprob", "log-prob"],
];

/**
 * `onOptions` fires when the visitor changes the scale or the number of rows. `onPick` fires when a candidate is
 * clicked, and `onPoint` when one is pointed at or focused. The caller places the returned `controls`, and gives
 * `draw` each answer of `candidates_view`. `waiting`, `failed` and `fresh` are those of `staleGuard`; `draw` calls `fresh`.
 * @param {object} options
 * @param {(options: ChartOptions) => unknown} options.onOptions
 * @param {(row: Api.ChartRow & {id: number}) => unknown} [options.onPick]
 * @param {(row: Api.ChartRow | null) => unknown} [options.onPoint]
 * @param {string} options.testid
 * @param {string} [options.hint]
 */
export function candidatesPanel({ onOptions, onPick, onPoint, testid, hint = "Candidates" }) {
  /** @type {ChartOptions} */
  const options = { top: 10, scale: "prob" };
  /** @param {Partial<ChartOptions>} changes */
  const change = (changes) => {
    setOptions(changes);
    onOptions({ ...options });
  };
  const scale = segmented("Show values as", SCALES, options.scale, (value) => change({ scale: value }));
  /** @type {HTMLInputElement} */
  const top = h("input.short", {
    type: "number",
    min: 1,
    max: config.limits.top,
    value: options.top,
    title: `How many candidates to show, up to ${config.limits.top}.`,
    oninput: () => top.value && top.validity.valid && change({ top: Number(top.value) }),
    onchange: () => change({ top: Math.min(Math.max(Math.round(top.valueAsNumber) || 10, 1), config.limits.top) }),
  });
  const rows = candidateRows({ testid, hint, onPick, onPoint });
  const tools = pictureButtons((format) => savePicture(rows.element, format));
  const summary = h("p.summary");
  const { element, ...guard } = staleGuard(h("figure.chart", rows.element, tools), summary);
  element.classList.add("candidates");

  /** @param {Partial<ChartOptions>} changes */
  function setOptions(changes) {
    Object.assign(options, changes);
    scale.set(options.scale);
    top.valueAsNumber = options.top;
  }

  /** @param {Api.CandidatesView} view */
  function draw(view) {
    rows.draw(view);
    write(summary, view.summary);
    tools.hidden = false;
    guard.fresh();
  }

  const controls = h(".row", scale.element, h("label.row", h("span.help", "top"), top));
  return { element, controls, options, setOptions, draw, ...guard };
}

/**
 * Makes an `onPoint` that shows in `element` why the sampler keeps or cuts the candidate. `ask` fetches that
 * sentence, and `resting()` is shown while no candidate is pointed at.
 * @param {HTMLElement} element
 * @param {(id: number, signal: AbortSignal) => Promise<string>} ask
 * @param {() => string} [resting]
 * @returns {(row: Api.ChartRow | null) => void}
 */
export function explainPointed(element, ask, resting = () => "") {
  const explain = restartable(
    async (signal, /** @type {number} */ id) => (element.textContent = await ask(id, signal)),
  );
  /** @type {number | null} */
  let pointed = null;
  return (row) => {
    if ((row?.id ?? null) === pointed) return;
    pointed = row?.id ?? null;
    explain.cancel();
    if (pointed !== null)
      explain(pointed).catch(() => {}); // The chart's own request reports whatever is wrong.
    else element.textContent = resting();
  };
}
