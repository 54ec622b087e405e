// What a Markdown lesson shows: the prompt's tokens, the chart, the draw, the formulas and the text.

import { candidateRows } from "../../lib/candidates/rows.js";
import { fill, h } from "../../lib/dom.js";
import { keptInView } from "../../lib/keep_in_view.js";
import { textSample } from "../sample.js";

/**
 * @param {Api.MarkdownLessonView} lesson
 * @param {HTMLElement} controls
 * @param {() => unknown} onStop
 */
export function lessonPanels(lesson, controls, onStop) {
  const tokens = h("ol.token-tiles", { "aria-label": "The prompt's tokens, each above its number" });
  const rows = candidateRows({ testid: "lesson-candidates", hint: "Candidates for the next token" });
  const [lead, summary] = [h("p.lead"), h("p.summary")];
  const chart = h(".candidates", lead, rows.element, summary);
  const [draw, formulas, sample] = [h("figure.draw-line"), h(".formulas"), textSample(onStop)];
  /** @type {Record<string, HTMLElement>} */
  const byName = { tokens, softmax: chart, candidates: chart, draw, text: sample.element };
  const moved = lesson.panels.includes("draw") ? draw : chart;
  const parts = lesson.panels.map((name) => (byName[name] === moved ? keptInView(moved, controls) : byName[name]));
  // The formulas work on the chart's numbers, so they come before a text that ends the lesson.
  parts.splice(lesson.panels.at(-1) === "text" ? -1 : parts.length, 0, formulas);

  /** @param {Api.ExperimentResult} result */
  function show(result) {
    if (result.tokens) fill(tokens, result.tokens.map(tokenTile));
    if (result.chart) {
      fill(lead, "What comes after ", h("q.text", result.chart.after), "?");
      rows.draw(result.chart);
      summary.textContent = result.chart.summary;
    }
    if (result.draw) fill(draw, drawLine(result.draw));
    if (result.text) sample.show(result.text, true);
    fill(formulas, result.formulas.map(formulaCard));
  }

  return { element: h(".stack.panels", parts), show, sample };
}

/** @param {{id: number, label: string}} token */
const tokenTile = ({ id, label }) => h("li", h("span.mono", label), h("span.help", id));

/** @param {Api.Formula} formula */
function formulaCard({ title, lines, note }) {
  const rows = lines.map(({ name, rule, numbers, result }) =>
    h(
      "p.formula-line",
      h("span.name", name),
      h("span.rule", ` = ${rule}`),
      h("span.numbers", numbers && ` = ${numbers}`, " = ", h("strong", result)),
    ),
  );
  return h("section.formula", h("h3", title), h(".formula-lines", rows), note && h("p", note));
}

/** @param {Api.DrawPanel} panel */
function drawLine({ stretches, number, picked }) {
  const parts = stretches.map(({ label, size, is_picked: isPicked }) =>
    h(isPicked ? "span.picked" : "span", { style: `width: ${100 * size}%`, title: label }, h("span", label)),
  );
  const at = `left: ${100 * number}%`;
  return [
    h(".needle", h("strong", { style: `${at}; translate: ${-100 * number}%` }, `${number.toFixed(3)} picks ${picked}`)),
    h(".needle", { "aria-hidden": true }, h("span", { style: `${at}; translate: -50%` }, "▼")),
    h(".stretches", { "aria-hidden": true }, parts),
    h(".row.spread.help", { "aria-hidden": true }, h("span", 0), h("span", 0.5), h("span", 1)),
  ];
}
