// Right and wrong side by side: the damage, the charts, the texts and a table.

import { chart } from "../lib/chart.js";
import { button, fill, h, table } from "../lib/dom.js";

const MARKS = ["✓", "✗"];

function side(index) {
  const [title, facts, text, note] = [h("h3"), h("span.facts"), h("p.text.written"), h("p.help.note")];
  const bars = chart(index ? "Second side" : "First side", { height: "17.5em", inert: true, adapt, testid: "lesson-chart" });
  const sample = h(".sample", text, note);
  return { title, facts, text, note, bars, sample, element: h(`section.side.side-${index}`, h(".row.spread", title, facts), bars.element, sample) };
}

/** Margins are given for 14 px type. */
function adapt(layout, _, fontSize) {
  const margin = Object.fromEntries(Object.entries(layout.margin).map(([edge, size]) => [edge, (size * fontSize) / 14]));
  return { ...layout, margin };
}

/** `onOffer(model)` and `onReset()` are the ways out when there is nothing to see. */
export function results({ onOffer, onReset }) {
  const sides = [side(0), side(1)];
  const verdict = h(".verdict", { "data-testid": "damage", role: "status" });
  const pair = h(".halves", sides.map(({ element }) => element));
  const element = h(".stack.results", verdict, pair);
  const evidence = h("section.lesson-table");

  function show({ sides: answers, damage, hidden, table: rows }, lesson) {
    element.classList.remove("stale");
    element.dataset.lesson = lesson.id;
    pair.hidden = !answers;
    verdict.classList.toggle("hides", hidden?.by === "model");
    fill(
      verdict,
      damage && h("strong", damage.share),
      h("p", damage && `${damage.meaning}. `, hidden && h("b", hidden.why)),
      hidden?.offer && button(`Show it on ${hidden.offer}`, () => onOffer(hidden.offer), { primary: true }),
      hidden?.by === "settings" && button("Reset the lesson", onReset, { small: true }),
    );
    answers?.forEach((answer, index) => {
      const { title, facts, bars } = sides[index];
      fill(title, lesson.kind !== "surprise" && `${MARKS[answer.is_right ? 0 : 1]} `, answer.title, h("span.help", ` ${answer.axis}`));
      facts.textContent = answer.facts;
      bars.plot.ariaLabel = `${answer.title}: ${answer.spoken}`;
      bars.draw(answer.figure);
    });
    const scrolled = evidence.querySelector(".scroll")?.scrollTop ?? 0;
    fill(evidence, rows?.rows.length > 0 && tableOf(rows));
    evidence.querySelector(".scroll")?.scrollTo({ top: scrolled });
  }

  function showText({ side: index, prompt, written, note }) {
    fill(sides[index].text, h("span.given", prompt), written);
    sides[index].note.textContent = note;
    sides[index].sample.ariaBusy = false;
  }

  function awaitTexts() {
    for (const { sample, note } of sides) [sample.ariaBusy, note.textContent] = [true, "Writing…"];
  }

  /** What is shown no longer belongs to the controls. */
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

function tableOf({ title, header, rows, marked_column: marked }) {
  const cells = (row) => row.map((text, column) => h(column === marked ? "td.marked" : "td", text));
  return [h("h3", title), table(header, rows.map(cells))];
}
