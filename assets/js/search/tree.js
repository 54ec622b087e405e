// The beam tree in a box that scrolls, and the slider that moves through its steps.

import { chart } from "../lib/chart.js";
import { button, fill, h } from "../lib/dom.js";
import { keptInView } from "../lib/keep_in_view.js";

const REPLAY_MS = 700;
/** A step is in view if no more than this many pixels of its frame are not. */
const SLACK = 8;
const KEY = [
  ["best", "best text"],
  ["alive", "in another beam"],
  ["dead", "kept, then dropped"],
  ["pruned", "✕ pruned"],
  ["finished", "■ finished"],
];

/**
 * The tree, and the list that explains one of its steps. That step is framed, and is always one that is in view.
 * @param {...HTMLElement} controls The search's own, whose sliders keep the tree in view on a phone.
 */
export function treePanel(...controls) {
  const picture = chart("Beam search tree", { height: "214px", testid: "beam-tree", adapt });
  /** The tree's type and boxes grow together for a projector. @param {PlotlyJson} layout */
  function adapt({ width, height, font, ...layout }) {
    const scale = Number(getComputedStyle(box).getPropertyValue("--tree-scale"));
    const size = { ...(width && { width: width * scale }), height: height * scale };
    return { ...layout, ...size, font: { ...font, size: font.size * scale } };
  }
  const frame = h(".explained-step");
  picture.element.append(frame);
  /** @type {HTMLElement} */
  const box = h(
    ".scroll.tree.drawn",
    { tabindex: 0, role: "group", "aria-label": "The tree; it scrolls sideways", onscroll: explain },
    picture.element,
  );
  const key = h(
    "p.row.help.key",
    KEY.map(([look, text]) => h(`span.${look}`, text)),
    "Each box has a token and its text's running score. Click a step to read why texts were dropped there.",
  );
  const summary = h("p.step-summary");
  const reasons = h("ul.reasons.drawn", { "aria-label": "Why texts were dropped at this step" });
  /** @type {Api.ExplainedStep[]} */
  let steps = [];
  /** The step that was asked for, from 0. */
  let chosen = Infinity;
  /** @type {Api.ExplainedStep | undefined} */
  let explained;

  /** Explain the step that is nearest to the chosen one, among those in view. */
  function explain() {
    const whole = picture.element.offsetWidth;
    const [from, to] = [(box.scrollLeft - SLACK) / whole, (box.scrollLeft + box.clientWidth + SLACK) / whole];
    const first = steps.findIndex(({ left }) => left >= from);
    const last = steps.findLastIndex(({ left, width }) => left + width <= to);
    const step = steps[Math.max(first, Math.min(chosen, last))] ?? steps.at(-1);
    if (!step || step === explained) return;
    explained = step;
    frame.style.cssText = `left: ${100 * step.left}%; width: ${100 * step.width}%`;
    summary.textContent = step.summary;
    fill(
      reasons,
      step.reasons.map((reason) => h("li", reason)),
    );
    // It only grows, so that the table below does not jump at each step of a replay.
    reasons.style.minHeight = `${reasons.offsetHeight}px`;
  }

  /** @param {PointerEvent} event */
  function choose({ clientX }) {
    const { x, width } = picture.element.getBoundingClientRect();
    chosen = steps.findLastIndex(({ left }) => left * width <= clientX - x);
    explain();
  }
  picture.element.addEventListener("pointerdown", choose, { capture: true }); // Plotly would keep a click.
  new ResizeObserver(explain).observe(box);

  /**
   * @param {Api.TreeView} view
   * @param {boolean} [showsNewest] Scroll to its last step, and explain that one.
   */
  function draw({ tree, explained }, showsNewest = false) {
    const { width, height } = tree.layout;
    picture.element.style.width = width ? `calc(${width}px * var(--tree-scale))` : "";
    picture.plot.style.minHeight = `calc(${height}px * var(--tree-scale))`;
    steps = explained;
    if (showsNewest) [box.scrollLeft, chosen] = [box.scrollWidth, Infinity];
    explain();
    return picture.draw(tree);
  }

  function restart() {
    [box.scrollLeft, chosen, reasons.style.minHeight] = [0, Infinity, ""];
  }

  return { element: h("div", keptInView(box, ...controls), key, summary, reasons), draw, restart };
}

/**
 * The step slider and Replay. `show()` draws the step that `get()` gives, and `reach` extends the slider as the
 * tree grows.
 * @param {() => unknown} show
 */
export function timeline(show) {
  const range = h("input", { type: "range", min: 1, max: 1, value: 1, "aria-label": "Tree after this many tokens" });
  const count = h("span.count");
  const replay = button("Replay", () => (playing ? pause() : play()), { title: "Grow the tree again, slowly." });
  /** @type {symbol | null} */
  let playing = null;

  /** @param {number} step */
  function set(step) {
    range.value = String(step);
    count.textContent = `step ${range.value} of ${range.max}`;
  }

  function pause() {
    playing = null;
    replay.textContent = "Replay";
  }

  async function play() {
    const turn = (playing = Symbol());
    replay.textContent = "Pause";
    for (let step = (range.valueAsNumber % Number(range.max)) + 1; playing === turn; step++) {
      set(step);
      await show();
      if (step < Number(range.max)) await new Promise((resolve) => setTimeout(resolve, REPLAY_MS));
      else if (playing === turn) pause();
    }
  }

  function lock(isLocked = true) {
    pause();
    range.disabled = replay.disabled = isLocked;
  }

  /** @param {number} steps @param {boolean} isLast */
  function reach(steps, isLast) {
    range.max = String(steps);
    set(steps);
    lock(!isLast);
  }

  range.addEventListener("input", () => {
    pause();
    set(range.valueAsNumber);
    show();
  });
  return { element: h(".row.timeline", replay, range, count), get: () => range.valueAsNumber, reach, lock };
}
