// Samples side by side: a row for each seed, and a column for each value of one setting.

import { stream } from "../lib/api.js";
import { integerBetween } from "../lib/controls/integer_sliders.js";
import { settingError } from "../lib/controls/slider.js";
import { field, fill, h, select } from "../lib/dom.js";
import { outcomePanel } from "../lib/outcome.js";
import { config } from "../lib/shell.js";
import { controlsFor, keysOf, pick } from "./controls.js";
import { exploreButton } from "./state.js";

// As in playground/ui/tabs/search.py.
const [MAX_SEEDS, MAX_VALUES] = [8, 6];
const OTHERS = { temperature: 1, top_k: 0, top_p: 1, min_p: 0, repetition_penalty: 1 };
const DEFAULTS = { ...OTHERS, steps: 20, seeds: 4, seed: 1, setting: "temperature", values: "0, 0.7, 1.5" };
/** @type {Record<string, string>} */
const SUGGESTED = {
  temperature: DEFAULTS.values,
  top_k: "1, 5, 50",
  top_p: "0.3, 0.9, 1",
  min_p: "0, 0.05, 0.4",
  repetition_penalty: "1, 1.2, 2",
};
const KEY =
  "A row shares its random numbers, so its texts part only where the setting changes a draw. Log-prob per token is " +
  "the raw model's mean log-probability of the tokens: the lower it is, the more a text rambles. Repetition is the share " +
  "of pairs of neighbouring tokens that have come before in the same text. Diversity compares the texts of a column " +
  "two at a time: 0% if they are the same, and 100% if they share no such pair.";

/** The settings that can be varied: the stages that have a slider. */
const variable = () =>
  Object.keys(config.specs).filter((name) => config.specs[name].stage && config.specs[name].slider);

/** @param {string} name */
function suggestedValues(name) {
  const { off, slider } = config.specs[name];
  const [low, high, step] = slider ?? [0, 1, 1];
  const far = high - off >= off - low ? high : low;
  const towards = [0, 0.25, 0.5].map((share) => off + Math.round(((far - off) * share) / step) * step);
  return SUGGESTED[name] ?? towards.map((value) => Number(value.toPrecision(6))).join(", ");
}

/**
 * The numbers that were typed, or an error that says what is wrong with them.
 * @param {typeof DEFAULTS} typed
 */
function columnValues({ setting, values }) {
  /** @param {string} message */
  const mistake = (message) => Object.assign(new Error(message), { kind: "invalid" });
  if (!variable().includes(setting)) throw mistake(`“${setting}” is not a setting that can be varied. Choose one.`);
  const words = values.split(/[\s,]+/).filter(Boolean);
  if (!words.length || words.length > MAX_VALUES) throw mistake(`Type 1 to ${MAX_VALUES} values, with commas between.`);
  return words.map((word) => {
    const error = Number.isNaN(Number(word)) ? `“${word}” is not a number.` : settingError(setting, Number(word));
    if (error) throw mistake(error);
    return Number(word);
  });
}

/**
 * The controls' values that a link gives, as in `?tab=search&view=samples&setting=top_p&values=0.5,1`.
 * @param {URLSearchParams} query
 */
export function linkedSamples(query) {
  const setting = query.get("setting") ?? DEFAULTS.setting;
  const values = query.get("values") ?? (variable().includes(setting) ? suggestedValues(setting) : "");
  const numbers = [...keysOf(OTHERS), "steps", "seeds", "seed"].filter((name) => query.has(name));
  return { ...Object.fromEntries(numbers.map((name) => [name, Number(query.get(name))])), setting, values };
}

/** @param {string} seed @param {Api.SearchRequest} search */
function cellView(seed, search) {
  const [text, note, open] = [h("p.written", "…"), h("span"), h("span")];
  /** @param {Api.SampleCell} cell @param {number[]} promptIds */
  function show(cell, promptIds) {
    if (cell.token_ids.length || cell.done) text.textContent = cell.text;
    if (!cell.done || open.firstChild) return;
    const ending = cell.problem ? h("span.problem", cell.problem) : cell.ended && "end of text";
    fill(note, cell.logprob && `· ${cell.logprob} per token `, ending && ["· ", ending]);
    fill(open, exploreButton(search, promptIds, cell.token_ids, cell.numbers));
  }
  return { element: h(".sample", text, h(".row.spread", h("span.help", `seed ${seed} `, note), open)), show };
}

/** @param {string} title @param {Api.SearchRequest[]} searches */
function columnView(title, searches) {
  const cells = searches.map((search) => cellView(String(search.settings.seed), search));
  const [logprob, repetition, diversity] = [h("strong", "…"), h("strong", "…"), h("strong", "…")];
  const head = h(
    "header",
    h("h3", title),
    h("span", "log-prob per token ", logprob),
    h("span", "repetition ", repetition),
    h("span", "diversity ", diversity),
  );
  /** @param {Api.SampleColumn} column @param {number[]} promptIds */
  function show(column, promptIds) {
    cells.forEach((cell, row) => cell.show(column.cells[row], promptIds));
    if (column.repetition === null) return;
    logprob.textContent = column.logprob ?? "unknown";
    repetition.textContent = column.repetition;
    diversity.textContent = column.diversity ?? "needs two texts";
  }
  const elements = cells.map((cell) => cell.element);
  return { element: h("section", { "aria-label": title }, head, elements), show };
}

/** @param {SearchState} state */
export function samplesView(state) {
  const values = state.valuesOf("samples", DEFAULTS);
  const controls = controlsFor(state, values, () => outcome.run());
  const grid = h(".sample-grid");

  /** @param {AbortSignal} signal */
  async function write(signal) {
    const { setting, steps, seed } = values;
    const numbers = columnValues(values);
    const others = pick(values, ...keysOf(OTHERS).filter((name) => name !== setting));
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
      columns.forEach((column, place) => column.show(view.columns[place], view.prompt_ids));
    };
    await stream("search/samples", request, onItem, { signal });
  }

  /** @param {Partial<typeof DEFAULTS>} changes */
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
  const others = keysOf(OTHERS).map((name) => ({ name, element: controls.setting(name) }));
  function showRelevant() {
    typed.value = values.values;
    for (const { name, element } of others) element.hidden = name === values.setting;
  }
  showRelevant();

  const outcome = outcomePanel(write, h(".scroll", grid), h("p.help", KEY));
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
      { open: keysOf(OTHERS).some((name) => values[name] !== OTHERS[name]) },
      h("summary", "Settings for every column"),
      h(
        ".knobs",
        others.map(({ element }) => element),
        controls.seed({ label: "first seed" }),
      ),
    ),
  );
  return { element: h(".stack", panel, outcome.element), run: outcome.run, stop: outcome.cancel };
}
