// Every strategy on one prompt. They run one after another, so that their times can be compared.

import { stream } from "../lib/api.js";
import { fill, h, table } from "../lib/dom.js";
import { keptInView } from "../lib/keep_in_view.js";
import { outcomePanel } from "../lib/outcome.js";
import { anyTokenCover } from "../lib/presenter.js";
import { controlsFor, keysOf, pick } from "./controls.js";
import { exploreButton } from "./state.js";

const DEFAULTS = {
  steps: 20,
  temperature: 0.8,
  top_p: 0.9,
  seed: 7,
  repetition_penalty: 1,
  num_beams: 4,
  diversity_penalty: 1,
  penalty_alpha: 0.6,
  top_k: 4,
};
/** @type {(keyof typeof DEFAULTS)[]} */
const DRAW = ["temperature", "top_p", "seed"];
const MEASURES = { logprob: "log-probability", per_token: "per token", repetition: "repetition", seconds: "time" };
const KEY =
  "Log-probability is the model's own, for the new tokens, whatever the settings. Repetition is the share of pairs " +
  "of neighbouring tokens that have come before. Time runs from reading the prompt to the last token.";

/**
 * @param {typeof DEFAULTS} values
 * @returns {[name: string, about: string, settings: Api.SettingValues][]}
 */
function strategiesOf(values) {
  const beams = values.num_beams;
  const groups = beams % 2 || beams === 2 ? beams : beams / 2;
  /** @param {string} strategy @param {...(keyof typeof DEFAULTS)} names */
  const of = (strategy, ...names) => ({ strategy, ...pick(values, "repetition_penalty", ...names) });
  return [
    ["Greedy", "the likeliest token", of("greedy")],
    ["Sampling", "temperature, top-p, seed", of("sample", ...DRAW)],
    ["Beam search", `${beams} beams`, of("beam", "num_beams")],
    [
      "Diverse beams",
      `${beams} beams in ${groups} groups`,
      { ...of("beam", "num_beams", "diversity_penalty"), num_beam_groups: groups },
    ],
    ["Beam sampling", `${beams} beams, drawn`, of("beam-sample", "num_beams", ...DRAW)],
    ["Contrastive", "alpha, candidates", of("contrastive", "penalty_alpha", "top_k")],
  ];
}

/**
 * @param {string} name
 * @param {string} about
 * @param {Api.SearchRequest} search
 */
function resultRow(name, about, search) {
  const [text, notes, open] = [h("span.drawn", "…"), h("div.help"), h("td")];
  const element = h("tr");
  const cover = anyTokenCover(element);
  /** @type {[keyof typeof MEASURES, HTMLElement][]} */
  const cells = keysOf(MEASURES).map((key) => [key, h("td", { "data-label": MEASURES[key] })]);
  const title = h("th", { scope: "row" }, name, h("div.help", about), cover.element);

  /** @param {Api.GrowingText | Api.MeasuredText} view */
  function show(view) {
    cover.set(view.may_hold_any_token);
    text.textContent = view.text;
    notes.textContent = view.notes.join(" ");
    if (!("token_ids" in view)) return;
    for (const [key, cell] of cells) cell.textContent = view[key];
    fill(open, exploreButton(search, view.prompt_ids, view.token_ids));
  }

  /** @param {string} message */
  const refuse = (message) => fill(text, h("span.problem", message));
  element.append(title, h("td.written", text, notes), ...cells.map(([, cell]) => cell), open);
  return { element, search, show, refuse };
}

/** @type {MakeSearchView} */
export function sideBySideView(state, processors) {
  const values = state.valuesOf("all", DEFAULTS);
  const controls = controlsFor(state, values, () => outcome);
  const results = h(".strategies");

  /** @param {AbortSignal} signal */
  async function runAll(signal) {
    const rows = strategiesOf(values).map(([name, about, settings]) =>
      resultRow(name, about, state.search(values.steps, settings)),
    );
    fill(
      results,
      table(
        ["strategy", "text", ...Object.values(MEASURES), ""],
        rows.map((row) => row.element),
      ),
    );
    outcome.fresh();
    for (const row of rows) {
      await stream("search/result", row.search, row.show, { signal }).catch((error) => {
        // If greedy decoding fails, every strategy would. A later one can fail alone, as without hidden states.
        if (row === rows[0] || error.kind !== "invalid") throw error;
        row.refuse(error.message);
      });
    }
  }

  const panel = h(
    ".card.knobs",
    controls.steps(),
    ["repetition_penalty", "temperature", "top_p"].map((name) => controls.setting(name)),
    controls.seed(),
    controls.beams(),
    controls.setting("diversity_penalty", { help: "Keeps the groups of diverse beams apart." }),
    controls.setting("penalty_alpha", { help: "The weight of the degeneration penalty." }),
    controls.candidates(),
  );
  const outcome = outcomePanel(runAll, keptInView(results, panel, processors), h("p.help", KEY));
  return { ...outcome, element: h(".stack", panel, outcome.element) };
}
