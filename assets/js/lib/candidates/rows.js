// The candidates chart itself, in plain elements. A redraw changes only the texts and lengths that differ, which
// takes a fraction of a frame and lets CSS move the bars.

import { fill, h, targetOf, write } from "../dom.js";
import { count } from "../format.js";

// Redraws closer together than this follow a drag or a run. Gliding bars would lag behind, and slow the next redraw.
const FOLLOWING_MS = 200;

/**
 * The row that the cut lies above, or -1 if none is cut or a kept token lies below a cut one.
 * @param {Api.ChartRow[]} rows
 */
function firstCutRow(rows) {
  const first = rows.findIndex((row) => row.cut_by);
  return first > 0 && rows.slice(first).every((row) => row.cut_by) ? first : -1;
}

/** @param {Api.CandidateColumn} column */
function cellElement({ name, shape }) {
  const [value, mark] = [h("span.value"), h(`span.mark.${shape}`)];
  const track = h("span.track", mark);
  const element = h(`span.cell.${name}`, value, track);
  /** @param {Api.CandidateCell} cell */
  function set(cell) {
    write(value, cell.text);
    element.dataset.value = String(cell.value);
    element.classList.toggle("unmarked", cell.size === null);
    mark.style.setProperty("--size", String(cell.size ?? 0));
  }
  return { element, track, set };
}

/**
 * `onPick` fires when a token's row is clicked or chosen by keyboard, and `onPoint` when one is pointed at or focused.
 * @param {object} options
 * @param {string} options.testid
 * @param {string} options.hint The list's accessible name.
 * @param {(row: Api.ChartRow & {id: number}) => unknown} [options.onPick]
 * @param {(row: Api.ChartRow | null) => unknown} [options.onPoint]
 */
export function candidateRows({ testid, hint, onPick, onPoint }) {
  /** @type {Api.ChartRow[]} */
  let rows = [];
  /** @type {ReturnType<typeof rowElement>[]} */
  let lines = [];
  /** @type {HTMLElement[]} */
  let notes = [];
  let layout = "";
  let drawnAt = -Infinity;
  const head = h(".candidate-head");
  /** @type {HTMLElement} */
  const list = h(".candidate-rows", {
    role: "listbox",
    "aria-label": hint,
    onmouseleave: () => onPoint?.(null),
    onfocusout: (event) => list.contains(/** @type {Node | null} */ (event.relatedTarget)) || onPoint?.(null),
    onkeydown,
  });
  const cutLine = h(".cut-line", { hidden: true });
  const pointer = h("span.pointer");
  const element = h(".candidate-chart", { "data-testid": testid }, head, h(".candidate-body", list, cutLine));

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

  /** @param {number} index @param {Api.CandidateColumn[]} columns */
  function rowElement(index, columns) {
    const onclick = () => {
      const { id } = rows[index];
      if (id !== null) onPick?.({ ...rows[index], id });
    };
    const point = () => onPoint?.(rows[index].id === null ? null : rows[index]);
    const props = { role: "option", tabindex: index ? -1 : 0, onclick, onmousemove: point, onfocus: point };
    const [rank, label, cells] = [h("span.rank"), h("span.name"), columns.map(cellElement)];
    const parts = cells.map((cell) => cell.element);
    return { element: h(".candidate", props, h("span.token-name", rank, label), parts), rank, label, cells };
  }

  /** @param {Api.CandidateColumn[]} columns */
  function build(columns) {
    const focused = lines.findIndex((line) => line.element === document.activeElement);
    notes = columns.map(() => h("span.note"));
    const headings = columns.map(({ name, title }, place) => h(`.heading.${name}`, h("strong", title), notes[place]));
    fill(head, h(".heading.names", h("strong", "Token")), headings);
    lines = rows.map((_, index) => rowElement(index, columns));
    fill(
      list,
      lines.map((line) => line.element),
    );
    // Rows from further down come and go as a slider moves. They share the others' room, so nothing below moves.
    element.style.setProperty("--rows", String(rows.filter((row) => !row.rank).length));
    element.dataset.columns = String(columns.length);
    lines[Math.min(focused, lines.length - 1)]?.element.focus();
  }

  /** @param {Api.CandidatesView} view */
  function draw({ rows: next, columns, chosen, mark }) {
    rows = next;
    element.classList.toggle("following", performance.now() - drawnAt < FOLLOWING_MS);
    drawnAt = performance.now();
    const needed = String([rows.length, columns.map((column) => column.title)]);
    if (needed !== layout) build(columns);
    layout = needed;
    columns.forEach(({ note }, place) => {
      write(notes[place], note);
      notes[place].title = note;
    });
    const marked = mark ? rows.findIndex((row) => row.id !== null && row.id === chosen) : -1;
    rows.forEach((row, index) => {
      const line = lines[index];
      write(line.label, row.label);
      const gapTo = row.rank && row.rank > (rows[index - 1]?.rank ?? index) + 1 ? row.rank : 0;
      write(line.rank, gapTo ? `#${count(gapTo)}` : "");
      line.label.title = row.label;
      line.element.ariaLabel = row.text;
      const logit =
        row.id === null ? "" : `${row.rank ? `rank ${row.rank}, ` : ""}logit ${columns[0].cells[index].text}`;
      line.element.ariaDescription = index === marked ? `${logit}, ${mark}` : logit;
      const { classList } = line.element;
      classList.toggle("pickable", row.id !== null && Boolean(onPick));
      classList.toggle("after-gap", gapTo > 0);
      classList.toggle("many", row.id === null);
      classList.toggle("cut", Boolean(row.cut_by));
      classList.toggle("chosen", index === marked);
      line.cells.forEach((cell, place) => cell.set(columns[place].cells[index]));
    });
    write(pointer, ` ◀ ${mark}`);
    const track = lines[marked]?.cells.at(-1)?.track;
    if (!track) pointer.remove();
    else if (pointer.parentNode !== track) track.append(pointer);
    const cut = firstCutRow(rows);
    cutLine.hidden = cut < 0;
    if (cut > 0) cutLine.style.top = `${(100 * cut) / rows.length}%`;
  }

  return { element, draw };
}
