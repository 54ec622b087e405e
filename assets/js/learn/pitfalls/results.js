// Right and wrong side by side: the damage, the charts, the texts and a table.

import { chart } from "../../lib/chart.js";
import { button, fill, h, table } from "../../lib/dom.js";
import { staleGuard } from "../../lib/stale.js";
import { textSample } from "../sample.js";

const MARKS = ["✓", "✗"];

/** @param {number} index */
function side(index) {
  const [title, facts, sample] = [h("h3"), h("p.facts"), textSample()];
  const bars = chart(index ? "Second side" : "First side", {
    height: "16.5em",
    inert: true,
    adapt,
    testid: "lesson-chart",
  });
  const element = h("section.side", title, facts, bars.element, sample.element);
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
 * When the bug does not show, the panel offers another model (`onOffer`) or the smallest change that shows
 * it (`onChoices`).
 * @param {{onOffer: (model: string) => unknown, onChoices: (choices: Api.LessonChoices) => unknown}} options
 */
export function results({ onOffer, onChoices }) {
  const sides = [side(0), side(1)];
  const verdict = h(".verdict", { "data-testid": "damage", role: "status" });
  const pair = h(
    ".halves",
    sides.map(({ element }) => element),
  );
  const guard = staleGuard(h(".stack", verdict, pair));
  const element = h(".results", guard.element);
  const evidence = h("section.lesson-table");

  /**
   * @param {Api.LessonResult} result
   * @param {Api.PitfallLessonView} lesson
   */
  function show({ sides: answers, damage, hidden, table: rows }, lesson) {
    guard.fresh();
    evidence.ariaBusy = "false";
    element.dataset.lesson = lesson.id;
    pair.hidden = !answers;
    const { offer, choices, by } = hidden ?? {};
    verdict.classList.toggle("hides", by === "model");
    fill(
      verdict,
      damage && h("strong", damage.share),
      h("p", damage && by !== "model" && `${damage.meaning}. `, hidden?.why),
      offer && button(`Show it on ${offer}`, () => onOffer(offer), { primary: true }),
      // Where a stage is off, the agreement is itself the lesson, and there is nothing to put right.
      choices && by !== "off" && button("Show the difference", () => onChoices(choices), { small: true }),
    );
    answers?.forEach((answer, index) => {
      const { element, title, facts, plot, draw } = sides[index];
      element.classList.toggle("wrong", !answer.is_right);
      fill(
        title,
        lesson.kind !== "surprise" && `${MARKS[answer.is_right ? 0 : 1]} `,
        answer.title,
        h("span.help", ` ${answer.axis}`),
      );
      facts.textContent = answer.facts;
      plot.ariaLabel = `${answer.title}: ${answer.spoken}`;
      draw(answer.figure);
    });
    const { scrollLeft = 0, scrollTop = 0 } = evidence.querySelector(".scroll") ?? {};
    fill(evidence, rows && rows.rows.length > 0 && tableOf(rows));
    evidence.querySelector(".scroll")?.scrollTo(scrollLeft, scrollTop);
  }

  /** @param {Api.SideText} text */
  function showText({ side: index, prompt, written, note, done }) {
    sides[index].sample.show({ prompt, parts: [{ text: written, is_repeat: false }], note }, done);
  }

  /** The controls have changed, so everything is dimmed until its new version arrives. */
  function waiting() {
    guard.waiting();
    evidence.ariaBusy = "true";
    for (const { sample } of sides) sample.waiting();
  }

  /** @param {Error} error @param {() => unknown} retry */
  function textsFailed(error, retry) {
    for (const { sample } of sides) sample.failed(error, retry);
  }

  /** Take the results away, so that they never stand under another lesson's title. */
  function clear() {
    guard.fresh();
    delete element.dataset.lesson;
    verdict.classList.remove("hides");
    fill(verdict);
    fill(evidence);
    for (const { sample } of sides) sample.clear();
  }

  return { element, table: evidence, show, showText, waiting, failed: guard.failed, textsFailed, clear };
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
