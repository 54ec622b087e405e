// Right and wrong side by side: the headline, the charts, the texts and a table.

import { chart } from "../../lib/chart.js";
import { fill, h, table } from "../../lib/dom.js";
import { keptInView } from "../../lib/keep_in_view.js";
import { staleGuard } from "../../lib/stale.js";
import { textSample } from "../sample.js";
import { verdictBar } from "./verdict.js";

/**
 * The second side's chart is the one that a phone keeps in view.
 * @param {number} index
 * @param {HTMLElement} controls
 * @param {() => unknown} onStop
 */
function side(index, controls, onStop) {
  const [title, facts, sample] = [h("h3"), h("p.facts"), textSample(onStop)];
  const bars = chart(index ? "Second side" : "First side", {
    height: "16.5em",
    inert: true,
    adapt,
    testid: "lesson-chart",
  });
  const charted = h(".charted", title, facts, bars.element);
  const element = h("section.side", index ? keptInView(charted, controls) : charted, sample.element);
  /** @type {string | undefined} */
  let drawn;

  /**
   * Bars are animated only if the axes have not changed.
   * @param {Api.Figure} figure
   */
  function draw({ data, layout }) {
    const glides = drawn === JSON.stringify(layout) && !matchMedia("(prefers-reduced-motion)").matches;
    drawn = JSON.stringify(layout);
    const { transition, ...still } = layout;
    bars.draw({ data, layout: glides ? layout : still });
  }

  return { element, title, facts, sample, plot: bars.plot, draw };
}

/**
 * Margins are given for 14 px type.
 * @param {PlotlyJson} layout
 * @param {number} _
 * @param {number} fontSize
 */
function adapt(layout, _, fontSize) {
  const margin = Object.fromEntries(
    Object.entries(layout.margin).map(([edge, size]) => [edge, (size * fontSize) / 14]),
  );
  return { ...layout, margin };
}

/**
 * @param {HTMLElement} controls
 * @param {Parameters<typeof verdictBar>[0] & {onStop: () => unknown}} actions
 */
export function results(controls, actions) {
  const sides = [0, 1].map((index) => side(index, controls, actions.onStop));
  const samples = sides.map(({ sample }) => sample);
  const verdict = verdictBar(actions);
  const pair = h(
    ".halves",
    sides.map(({ element }) => element),
  );
  const guard = staleGuard(h(".stack", verdict.element, pair));
  const element = h(".results", guard.element);
  const evidence = h("section.lesson-table");
  /** @type {Api.LessonResult} */
  let charted = { hidden: null };
  let areChartsLatest = false;
  /** @type {Api.TextComparison["relation"]} */
  let texts = "unwritten";

  /** It speaks of the texts only when they and the charts are for the same choices. */
  const showHeadline = () => verdict.show(charted, areChartsLatest ? texts : "unwritten");

  /**
   * @param {Api.LessonResult} result
   * @param {Api.PitfallLessonView} lesson
   * @param {boolean} isLatest
   */
  function show(result, lesson, isLatest) {
    [charted, areChartsLatest] = [result, isLatest];
    guard.fresh();
    evidence.ariaBusy = "false";
    element.dataset.lesson = lesson.id;
    pair.hidden = !result.sides;
    showHeadline();
    result.sides?.forEach((answer, index) => {
      const { element, title, facts, plot, draw } = sides[index];
      element.classList.toggle("wrong", !answer.is_right);
      fill(title, answer.title, h("span.help", ` ${answer.axis}`));
      facts.textContent = answer.facts;
      plot.ariaLabel = `${answer.title}: ${answer.spoken}`;
      draw(answer.figure);
    });
    const { scrollLeft = 0, scrollTop = 0 } = evidence.querySelector(".scroll") ?? {};
    fill(evidence, result.table && result.table.rows.length > 0 && tableOf(result.table));
    evidence.querySelector(".scroll")?.scrollTo(scrollLeft, scrollTop);
  }

  /** @param {Api.SideText} text */
  function showText({ side: index, written, done, comparison, ...text }) {
    samples[index].show({ ...text, parts: [{ text: written, is_repeat: false }] }, done);
    if (!comparison) return;
    texts = comparison.relation;
    if (texts === "different") for (const sample of samples) sample.markParting(comparison.shared);
    showHeadline();
  }

  /** The controls have changed, so everything is dimmed until its new version arrives. */
  function waiting() {
    [areChartsLatest, texts, evidence.ariaBusy] = [false, "unwritten", "true"];
    guard.waiting();
  }

  /** Take the results away, so that they never stand under another lesson's title. */
  function clear() {
    guard.fresh();
    delete element.dataset.lesson;
    [charted, pair.hidden] = [{ hidden: null }, false];
    showHeadline();
    fill(evidence);
    for (const sample of samples) sample.clear();
  }

  const textsWaiting = () => samples.forEach((sample) => sample.waiting());
  /** @param {Error} error @param {() => unknown} retry */
  const textsFailed = (error, retry) => samples.forEach((sample) => sample.failed(error, retry));
  return { element, table: evidence, show, showText, waiting, failed: guard.failed, textsWaiting, textsFailed, clear };
}

/** @param {Api.EvidenceTable} table */
function tableOf({ title, header, rows, marked_column: marked }) {
  const element = table(header, rows);
  header.forEach((_, column) => {
    const isText = !rows.every((row) => /^-?\d/.test(row[column]));
    for (const { cells } of element.querySelectorAll("tr")) {
      cells[column].classList.toggle("left", isText);
      cells[column].classList.toggle("marked", column === marked);
    }
  });
  return [h("h3", title), element];
}
