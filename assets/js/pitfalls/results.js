// Right and wrong side by side: the damage, the charts, the texts and a table.

import { chart } from "../lib/chart.js";
import { button, fill, h, table } from "../lib/dom.js";

const MARKS = ["✓", "✗"];

/**
 * A text of nothing but white space would look like no text at all.
 * @param {string} blank
 */
const spelt = (blank) => blank.replaceAll(" ", "·").replaceAll("\n", "↵").replaceAll("\t", "⇥");

/** @param {number} index */
function side(index) {
  const [title, facts, text, note] = [h("h3"), h("p.facts"), h("p.text.written", { tabindex: 0 }), h("p.help.note")];
  const bars = chart(index ? "Second side" : "First side", {
    height: "16.5em",
    inert: true,
    adapt,
    testid: "lesson-chart",
  });
  const sample = h(".sample", text, note);
  const element = h("section.side", title, facts, bars.element, sample);
  /** @type {string | undefined} */
  let drawn;

  /**
   * Bars are animated only if the axes have not changed.
   * @param {Figure} figure
   */
  function draw({ data, layout }) {
    const glides = drawn === JSON.stringify(layout) && !matchMedia("(prefers-reduced-motion)").matches;
    drawn = JSON.stringify(layout);
    const { transition, ...still } = layout;
    bars.draw({ data, layout: glides ? layout : still });
  }

  return { element, title, facts, text, note, sample, plot: bars.plot, draw };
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
 * When the bug does not show, the panel offers another model (`onOffer`) or the lesson's own settings
 * (`onReset`).
 * @param {{onOffer: (model: string) => unknown, onReset: () => unknown}} options
 */
export function results({ onOffer, onReset }) {
  const sides = [side(0), side(1)];
  const verdict = h(".verdict", { "data-testid": "damage", role: "status" });
  const pair = h(
    ".halves",
    sides.map(({ element }) => element),
  );
  const element = h(".stack.results", verdict, pair);
  const evidence = h("section.lesson-table");

  /**
   * @param {LessonResult} result
   * @param {Lesson} lesson
   */
  function show({ sides: answers, damage, hidden, table: rows }, lesson) {
    element.classList.remove("stale");
    element.dataset.lesson = lesson.id;
    pair.hidden = !answers;
    const offer = hidden?.offer;
    verdict.classList.toggle("hides", hidden?.by === "model");
    fill(
      verdict,
      damage && h("strong", damage.share),
      h("p", damage && hidden?.by !== "model" && `${damage.meaning}. `, hidden?.why),
      offer && button(`Show it on ${offer}`, () => onOffer(offer), { primary: true }),
      hidden?.by === "settings" && button("Reset the lesson", onReset, { small: true }),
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

  /** @param {LessonText} text */
  function showText({ side: index, prompt, written, note }) {
    const { text, note: footer, sample } = sides[index];
    const added = h("span.new", written.trim() ? written : spelt(written));
    fill(text, h("span.given", prompt), added);
    // After a long prompt, start one line above the new text.
    const line = parseFloat(getComputedStyle(text).lineHeight);
    text.scrollTop = (Math.round(added.offsetTop / line) - 1) * line;
    [footer.textContent, sample.ariaBusy] = [note, "false"];
  }

  function awaitTexts() {
    for (const { sample, note } of sides) [sample.ariaBusy, note.textContent] = ["true", "Writing…"];
  }

  /** Dim the results, since a request failed and they no longer match the controls. */
  function fail() {
    element.classList.add("stale");
    for (const { note } of sides) note.textContent = "";
  }

  function clear() {
    element.querySelector(".unknown-lesson")?.remove();
    element.classList.add("stale");
    fill(evidence);
    for (const { text } of sides) fill(text);
  }

  return { element, table: evidence, show, showText, awaitTexts, fail, clear };
}

/** @param {LessonTable} table */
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
