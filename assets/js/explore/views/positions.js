// Views of the whole text: every position's best tokens, and its surprisal.

import { chart } from "../../lib/chart.js";
import { button, fill, h, segmented, table, tableRow } from "../../lib/dom.js";
import { count } from "../../lib/format.js";

const PAGE = 50;
const RANK_WIDTH = 105;

/** @param {ViewContext} context */
export function positionsView({ session, ask, refresh }) {
  let first = 1;
  /** @type {number | null} */
  let followed = null;
  /** @param {number} position */
  const go = (position) => session.act(() => session.select(position), "local");
  const heat = chart("All positions", { onClick: (point) => go(first + point.pointIndex[0]) });
  const list = h(".positions-table", { hidden: true });
  const form = segmented(
    "Show as",
    [
      ["map", "heat map"],
      ["table", "table"],
    ],
    "map",
    (value) => {
      [heat.element.hidden, list.hidden] = [value !== "map", value === "map"];
    },
  );
  /** @param {number} by */
  const turn = (by) => () => {
    first += by * PAGE;
    refresh();
  };
  const [earlier, later] = [
    button("‹ Earlier", turn(-1), { small: true }),
    button("Later ›", turn(1), { small: true }),
  ];
  const range = h("span.help");
  const pager = h(".row", earlier, range, later);
  const help = h(
    "p.help",
    "The model's best tokens after each token, shaded by raw probability. ✓ is the one in the text.",
  );
  const element = h(".stack", h(".row.spread", form.element, pager), help, heat.element, list);

  async function update() {
    const { run } = session;
    const total = run.path.length;
    if (followed !== run.selected || first > total) first = Math.floor(Math.max(run.selected - 1, 0) / PAGE) * PAGE + 1;
    followed = run.selected;
    const ranks = Math.min(Math.max(Math.floor((element.clientWidth - 190) / RANK_WIDTH), 2), 10);
    const answer = await ask("positions", { ...run.text(), first, count: PAGE, ranks });
    if (!answer) return;
    heat.draw(answer.figure);
    const rows = answer.rows.map((cells) => tableRow(cells, { onclick: () => go(Number(cells[0])) }));
    fill(list, table(answer.headers, rows));
    range.textContent = `${count(first)} to ${count(first + rows.length - 1)} of ${count(total)}`;
    pager.hidden = total <= PAGE;
    [earlier.disabled, later.disabled] = [first === 1, first + PAGE > total];
  }

  return { element, update };
}

/** @param {ViewContext} context */
export function surprisalView({ session, ask }) {
  const picture = chart("Entropy and surprisal", {
    onClick: (point) => session.act(() => session.select(point.x), "local"),
  });
  const summary = h("p");

  async function update() {
    const answer = await ask("along", session.run.text());
    if (!answer) return;
    picture.draw(answer.figure);
    summary.textContent = answer.summary;
  }

  const help = h(
    "p.help",
    "Entropy is the surprisal that the model expected. The dotted line is where the prompt ends.",
  );
  return { element: h(".stack", summary, picture.element, help), update };
}
