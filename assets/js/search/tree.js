// The beam tree in a box that scrolls, and the slider that moves through its steps.

import { chart } from "../lib/chart.js";
import { button, h } from "../lib/dom.js";

const REPLAY_MS = 700;
const KEY = [
  ["best", "best text"],
  ["alive", "in another beam"],
  ["dead", "kept, then dropped"],
  ["pruned", "✕ pruned"],
  ["finished", "■ finished"],
];

export function treePanel() {
  const picture = chart("Beam search tree", { height: "214px", testid: "beam-tree" });
  const box = h(
    ".scroll.tree",
    { tabindex: 0, role: "group", "aria-label": "The tree; it scrolls sideways" },
    picture.element,
  );
  const key = h(
    "p.row.help.key",
    KEY.map(([look, text]) => h(`span.${look}`, text)),
    "Each box has a token and its text's running score. Point at a dropped one to see why.",
  );

  /** @param {Api.Figure} figure */
  function draw(figure) {
    picture.element.style.width = figure.layout.width ? `${figure.layout.width}px` : "";
    return picture.draw(figure);
  }

  return {
    element: h("div", box, key),
    draw,
    showFirstStep: () => (box.scrollLeft = 0),
    showLastStep: () => (box.scrollLeft = box.scrollWidth),
  };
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
