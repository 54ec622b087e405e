// The result: the verdict, a measure along the text, and the paired candidates of one position.

import { chart } from "../lib/chart.js";
import { promptOf } from "../lib/controls/prompt_box.js";
import { button, codeBlock, fill, h, segmented, table, tableRow } from "../lib/dom.js";
import { showError } from "../lib/notices.js";
import { openTab } from "../lib/shell.js";

/** @type {[key: string, label: string, help: string][]} */
const MEASURES = [
  ["kl", "KL", "KL(A ‖ B) in nats: 0 when the two distributions are the same."],
  ["total_variation", "probability moved", "The share of the probability that B puts on other tokens than A."],
  ["logit_gap", "logit difference", "The largest, among tokens that both allow."],
  ["rank_changes", "rank changes", "How many of the first ten places hold a different token."],
];
const SAVING =
  "# ids: the prompt's tokens; logits: [positions, vocab]\nnumpy.savez('mine.npz', logits=logits, input_ids=ids)";

/**
 * @param {PlotlyJson} layout
 * @param {number} width
 */
function numberIfCrowded(layout, width) {
  if (layout.xaxis.tickvals?.length > width / 22) layout.xaxis = { title: { text: "position" }, fixedrange: true };
  return layout;
}

export function resultPanel() {
  /** @type {Api.ComparisonView} */
  let view;
  let measure = "kl";
  let selected = 0;
  const along = chart("Difference by position", {
    height: "13em",
    testid: "differences",
    adapt: numberIfCrowded,
    onClick: (point) => select(point.x),
  });
  const paired = chart("Paired candidates", { height: "324px", testid: "paired" });
  const measures = segmented("Measure", MEASURES, measure, (chosen) => {
    measure = chosen;
    drawAlong();
  });
  const [summary, meaning, heading] = [h(".stack.verdict"), h("span.help"), h("h3")];
  const [numbers, pairs, everywhere] = [h("p.numbers"), h(".pairs"), h(".everywhere")];
  /** @param {string} text @param {number} by */
  const move = (text, by) => button(text, () => select(selected + by), { small: true });
  const [earlier, later] = [move("◀ Earlier", -1), move("Later ▶", 1)];
  const all = h("details", { ontoggle: listAll }, h("summary", "All positions"), everywhere);

  function drawAlong() {
    const { data, layout } = view.measures[measure];
    const frame = {
      type: "rect",
      x0: selected - 0.5,
      x1: selected + 0.5,
      yref: "paper",
      y0: 0,
      y1: 1,
      line: { width: 1.5 },
    };
    const pale = view.first < (view.reply_from ?? 0) ? " The prompt's bars are pale." : "";
    meaning.textContent = `${MEASURES.find(([key]) => key === measure)?.[2]} ≠ marks another top token.${pale}`;
    return along.draw({ data, layout: { ...layout, shapes: [frame] } });
  }

  /** @param {number} position */
  function select(position) {
    const place = position - view.first;
    const { where, figure, table: candidates } = view.positions[place];
    const [headers, rows] = view.table;
    selected = position;
    heading.textContent = `Candidates at ${where}`;
    numbers.textContent = [2, 3, 4, 5].map((column) => `${headers[column]} ${rows[place][column]}`).join(" · ");
    [earlier.disabled, later.disabled] = [place === 0, place === rows.length - 1];
    fill(pairs, table(...candidates));
    everywhere.querySelectorAll("tbody tr").forEach((row, index) => row.classList.toggle("chosen", index === place));
    return Promise.all([drawAlong(), paired.draw(figure)]);
  }

  function listAll() {
    const [headers, rows] = view.table;
    /** @param {string[]} cells @param {number} place */
    const row = (cells, place) =>
      tableRow(cells, { chosen: view.first + place === selected, onclick: () => select(view.first + place) });
    fill(everywhere, all.open && table(headers, rows.map(row)));
  }

  const found = h(
    ".stack",
    { hidden: true },
    summary,
    h(".row", measures.element, meaning),
    along.element,
    h(".row.spread", h("div", heading, numbers), h(".row", earlier, later)),
    h(".paired", paired.element, pairs),
    all,
  );
  const waiting = h(
    ".stack",
    { hidden: true },
    h("h2", "Choose a file of logits"),
    h(
      "p",
      "Run your own program on the prompt above and save its logits, for every position, for the last alone, or for each step of its decode loop. The model runs on the same tokens here, and the first position where the two differ shows where to look.",
    ),
    codeBlock(SAVING),
    h("p", "A file that the generate command saved works too, and so do .npy, JSON, CSV, printed text and raw floats."),
  );

  /**
   * @param {Api.ComparisonView} next
   * @param {CompareRequest} request
   */
  function draw(next, request) {
    view = next;
    [found.hidden, waiting.hidden] = [false, true];
    const isInfinite = view.totals[0][1].endsWith("∞");
    if (isInfinite && measure === "kl") measures.set((measure = "total_variation"));
    fill(summary, verdict(view, request));
    listAll();
    return select(view.selected);
  }

  return {
    element: h("div", found, waiting),
    draw,
    explainFiles: () => ([found.hidden, waiting.hidden] = [true, false]),
  };
}

/**
 * @param {Api.ComparisonView} view
 * @param {CompareRequest} request
 */
function verdict(view, request) {
  /** @param {string} letter @param {number} place */
  const side = (letter, place) =>
    h(
      `.side.side-${place}`,
      h("strong", letter),
      request.settings ? written(view, request, place) : h("span", view.names[place]),
    );
  return [
    h(".halves", ["A", "B"].map(side)),
    h("p.headline", view.headline),
    view.findings.map((finding) => h("p", finding)),
    h(
      ".row.totals",
      view.reply_from !== null && h("span", "In the reply:"),
      view.totals.map(([name, value]) => h("span", h("strong", value), " ", name)),
    ),
  ];
}

/**
 * A sampler's settings, and the text that it writes by itself.
 * @param {Api.ComparisonView} view
 * @param {CompareRequest} request
 * @param {number} place
 */
function written({ prompt_ids, written }, request, place) {
  const { model, settings = [], processors, seed } = request;
  const { text, token_ids } = written[place];
  const message = {
    model,
    prompt: promptOf(request),
    prompt_ids,
    token_ids,
    settings: { ...settings[place], seed },
    processors: processors?.[place],
  };
  const values = Object.entries(settings[place]).map(([name, value]) => `${name} ${JSON.stringify(value)}`);
  values.push(...Object.keys(processors?.[place] ?? {}));
  return [
    h("span", values.join(", ") || "all off: the model's own distribution"),
    button("Open in Explore", () => openTab("explore", message).catch(showError), { small: true }),
    h("p.text", text),
  ];
}
