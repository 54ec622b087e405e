// Samples side by side: a row for each seed, and a column for each value of one setting.

import { stream } from "../lib/api.js";
import { chart } from "../lib/chart.js";
import { integerBetween } from "../lib/controls/integer_sliders.js";
import { withChanges } from "../lib/controls/sampler_panel.js";
import { button, field, fill, h, select } from "../lib/dom.js";
import { keptInView } from "../lib/keep_in_view.js";
import { outcomePanel } from "../lib/outcome.js";
import { anyTokenCover } from "../lib/presenter.js";
import { config } from "../lib/shell.js";
import { controlsFor } from "./controls.js";
import { columnValues, DEFAULTS, MAX_SEEDS, sharedSettings, suggestedValues, variable } from "./grid_values.js";
import { exploreButton } from "./state.js";

const KEY =
  "A row shares its random numbers, so its texts part only where the setting changes a draw. Log-prob per token is " +
  "the raw model's mean log-probability of the tokens: the lower it is, the more a text rambles. Repetition is the share " +
  "of pairs of neighbouring tokens that have come before in the same text. Diversity compares the texts of a column " +
  "two at a time: 0% if they are the same, and 100% if they share no such pair.";

/** @param {string} seed @param {Api.SearchRequest} search */
function cellView(seed, search) {
  const [text, note, open] = [h("p.written.drawn", "…"), h("span"), h("span")];
  /**
   * The button waits for the whole grid, since the other texts would move it as they grow.
   * @param {Api.SampleCell} cell
   * @param {Api.SampleGrid} grid
   */
  function show(cell, grid) {
    if (cell.token_ids.length || cell.done) text.textContent = cell.text;
    if (!cell.done) return;
    const ending = cell.problem ? h("span.problem", cell.problem) : cell.ended && "end of text";
    fill(note, cell.logprob && `· ${cell.logprob} per token `, ending && ["· ", ending]);
    if (grid.columns.every((column) => column.cells.every(({ done }) => done)))
      fill(open, exploreButton(search, grid.prompt_ids, cell.token_ids, cell.numbers));
  }
  return { element: h(".sample", text, h(".row.spread", h("span.help", `seed ${seed} `, note), open)), show };
}

/** @param {string} title @param {Api.SearchRequest[]} searches */
function columnView(title, searches) {
  const cells = searches.map((search) => cellView(String(search.settings.seed), search));
  const [logprob, repetition, diversity] = [h("strong", "…"), h("strong", "…"), h("strong", "…")];
  const element = h("section", { "aria-label": title });
  const cover = anyTokenCover(element);
  const head = h(
    "header",
    h(".row.spread", h("h3", title), cover.element),
    h("span", "log-prob per token ", logprob),
    h("span", "repetition ", repetition),
    h("span", "diversity ", diversity),
  );
  /** @param {Api.SampleGrid} grid @param {number} place */
  function show(grid, place) {
    const column = grid.columns[place];
    cover.set(grid.may_hold_any_token[place]);
    cells.forEach((cell, row) => cell.show(column.cells[row], grid));
    if (column.repetition === null) return;
    logprob.textContent = column.logprob ?? "unknown";
    repetition.textContent = column.repetition;
    diversity.textContent = column.diversity ?? "needs two texts";
  }
  element.append(head, ...cells.map((cell) => cell.element));
  return { element, show };
}

/** @type {MakeSearchView} */
export function samplesView(state, processors) {
  const values = state.valuesOf("samples", DEFAULTS);
  const controls = controlsFor(state, values, () => outcome, showRelevant);
  const grid = h(".sample-grid");
  const tradeOff = chart("Log-probability against diversity", { testid: "trade-off" });
  tradeOff.element.hidden = true;

  /** @param {AbortSignal} signal */
  async function write(signal) {
    const { setting, steps, seed } = values;
    const numbers = columnValues(values);
    const others = sharedSettings(values);
    const seeds = Array.from({ length: Math.min(values.seeds, MAX_SEEDS) }, (_, row) => seed + row);
    const columns = numbers.map((value) =>
      columnView(
        `${config.specs[setting].label} ${value}`,
        seeds.map((own) => state.search(steps, { ...others, [setting]: value, seed: own })),
      ),
    );
    const request = { search: state.search(steps, others), setting, values: numbers, seeds };
    /** @param {Api.SampleGrid} view */
    const onItem = (view) => {
      if (grid.firstChild !== columns[0].element) {
        grid.style.cssText = `--columns: ${columns.length}; --rows: ${seeds.length + 1}`;
        grid.replaceChildren(...columns.map((column) => column.element));
      }
      outcome.fresh(view.notes);
      columns.forEach((column, place) => column.show(view, place));
      tradeOff.element.hidden = !view.trade_off;
      if (view.trade_off) tradeOff.draw(view.trade_off);
    };
    await stream("search/samples", request, onItem, { signal });
  }

  /** @param {Partial<GridValues>} changes */
  function change(changes) {
    Object.assign(values, changes);
    state.update({});
    showRelevant();
    outcome.run();
  }
  /** @type {HTMLInputElement} */
  const typed = h("input", { type: "text", onchange: () => change({ values: typed.value }) });
  const names = variable().map((name) => [name, config.specs[name].label]);
  const varied = select(names, values.setting, (setting) => change({ setting, values: suggestedValues(setting) }));
  // A link may bring more settings than the usual ones. One that has no slider can only be removed.
  const sliders = Object.keys(values)
    .filter((name) => config.specs[name]?.slider && name !== "seed")
    .map((name) => ({ name, element: controls.setting(name) }));
  const [switchedOn, others] = [h("span.help"), h(".row")];

  /** @param {[string, unknown]} setting */
  const spelt = ([name, value]) =>
    `${config.specs[name].label} ${typeof value === "object" ? JSON.stringify(value) : value}`;
  /** @param {[string, unknown]} setting */
  const removable = (setting) =>
    button(`${spelt(setting)} ✕`, () => change({ [setting[0]]: config.specs[setting[0]].off }), {
      small: true,
      title: "Remove",
    });

  function showRelevant() {
    typed.value = values.values;
    for (const { name, element } of sliders) element.hidden = name === values.setting;
    const on = Object.entries(withChanges({}, sharedSettings(values)));
    switchedOn.textContent = on.map(spelt).join(", ");
    fill(others, on.filter(([name]) => !config.specs[name].slider).map(removable));
  }
  showRelevant();

  const rows = { label: "seeds", help: "One row for each.", min: 1, max: MAX_SEEDS, step: 1 };
  const panel = h(
    ".card.stack",
    h(
      ".knobs",
      field("setting to vary", varied),
      field("its values", typed, "One column for each."),
      controls.count("seeds", { ...rows, validate: integerBetween(1, MAX_SEEDS) }),
      controls.steps(),
    ),
    h(
      "details",
      h("summary", "Settings for every column ", switchedOn),
      h(
        ".knobs",
        sliders.map(({ element }) => element),
        controls.seed({ label: "first seed" }),
      ),
      others,
    ),
  );
  const outcome = outcomePanel(
    write,
    keptInView(h(".scroll", grid), panel, processors),
    tradeOff.element,
    h("p.help", KEY),
  );
  return { ...outcome, element: h(".stack", panel, outcome.element) };
}
