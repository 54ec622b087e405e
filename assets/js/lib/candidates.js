// The candidates panel: the chart from `views.candidates`, with its scale, its length and its summary.

import { restartable } from "./api.js";
import { chart } from "./chart.js";
import { fill, h, segmented, targetOf } from "./dom.js";
import { config } from "./shell.js";

/** @type {[string, string][]} */
const SCALES = [
  ["prob", "probability"],
  ["logit", "logit"],
  ["logprob", "log-prob"],
];
const MARGINS = { top: 26, bottom: 4 };
const MIN_ROW_EM = 1.55;

export const NARROW = 560;

/**
 * @param {PlotlyJson} layout
 * @param {number} width
 * @param {number} fontSize
 */
function fit(layout, width, fontSize) {
  const narrow = width < NARROW;
  layout.margin = { ...layout.margin, l: narrow ? 92 : fontSize * 9.5, t: MARGINS.top, b: MARGINS.bottom };
  if (!narrow) return layout;
  layout.font = { size: 11 };
  for (const axis of [layout.xaxis, layout.xaxis2]) axis.range[1] += (axis.range[1] - axis.range[0]) * 0.25;
  for (const heading of layout.annotations)
    heading.text = `<b>${heading.name}</b> ${heading.name === "Model" ? "raw" : "processed"}`;
  return layout;
}

/**
 * On a phone, keep the arrow at the chosen token but drop the words after it, and shorten those on a clipped bar.
 * @param {Figure} figure
 */
function withBareMark({ data, layout }) {
  /** @param {string} text */
  const bare = (text) => text.replace(/◀[^<]*/, "◀").replace("(off the scale)", "→");
  return {
    layout,
    data: data.map((trace) => ({ ...trace, text: trace.text.map(bare) })),
  };
}

/**
 * `onOptions` fires when the visitor changes the scale or the number of rows. `onPick` fires when a candidate is
 * clicked, and `onPoint` when one is pointed at or focused. The caller places the returned `controls`.
 * @param {object} options
 * @param {(options: ChartOptions) => unknown} options.onOptions
 * @param {(row: CandidateRow & {id: number}) => unknown} [options.onPick]
 * @param {(row: CandidateRow | null) => unknown} [options.onPoint]
 * @param {string} options.testid
 * @param {string} [options.hint]
 */
export function candidatesPanel({ onOptions, onPick, onPoint, testid, hint = "Candidates" }) {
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
  const picture = chart("Top candidates", { height: "100%", testid, adapt: fit, inert: true });
  // Rows are picked on a layer of their own, so that a cut token with no bar is as easy to hit as any other.
  /** @type {HTMLElement} */
  const list = h(".candidate-rows", {
    role: "listbox",
    "aria-label": hint,
    style: `inset: ${MARGINS.top}px 0 ${MARGINS.bottom}px`,
    onmouseleave: () => onPoint?.(null),
    onfocusout: (event) => list.contains(/** @type {Node | null} */ (event.relatedTarget)) || onPoint?.(null),
    onkeydown,
  });
  picture.element.append(list);
  const summary = h("p.summary");
  /** @type {CandidateRow[]} */
  let rows = [];

  /** @param {Partial<ChartOptions>} changes */
  function setOptions(changes) {
    Object.assign(options, changes);
    scale.set(options.scale);
    top.valueAsNumber = options.top;
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const row = targetOf(event);
    const next = { ArrowDown: row.nextSibling, ArrowUp: row.previousSibling }[event.key];
    if (next instanceof HTMLElement) next.focus();
    else if (["Enter", " "].includes(event.key)) row.click();
    else return;
    event.preventDefault();
    event.stopPropagation();
  }

  /** @param {number} index */
  function rowElement(index) {
    const pick = () => {
      const { id, text } = rows[index];
      if (id !== null) onPick?.({ id, text });
    };
    const point = () => onPoint?.(rows[index].id === null ? null : rows[index]);
    const tabindex = index ? -1 : 0;
    return h("div", { role: "option", tabindex, onclick: pick, onmousemove: point, onfocus: point });
  }

  /** @param {CandidatesView} view */
  function draw(view) {
    rows = view.rows;
    if (list.children.length !== rows.length) {
      fill(
        list,
        rows.map((_, index) => rowElement(index)),
      );
      picture.element.style.minHeight = `${rows.length * MIN_ROW_EM + 2}em`;
    }
    const drawn = picture.draw(innerWidth < NARROW ? withBareMark(view.figure) : view.figure);
    rows.forEach((row, index) => {
      list.children[index].ariaLabel = row.text;
      list.children[index].className = row.id !== null && onPick ? "pickable" : "";
    });
    summary.textContent = view.summary;
    return drawn;
  }

  const controls = h(".row", scale.element, h("label.row", h("span.help", "top"), top));
  return { element: h(".candidates", picture.element, summary), controls, options, setOptions, draw };
}

/**
 * Makes an `onPoint` that shows in `element` why the sampler keeps or cuts the candidate. `ask` fetches that
 * sentence, and `resting()` is shown while no candidate is pointed at.
 * @param {HTMLElement} element
 * @param {(id: number, signal: AbortSignal) => Promise<string>} ask
 * @param {() => string} [resting]
 * @returns {(row: CandidateRow | null) => void}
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
