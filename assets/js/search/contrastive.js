// Contrastive search: the text, how one step's candidates were weighed, and how alike the tokens are.

import { call, latest, retryIfForgotten, stream } from "../lib/api.js";
import { chart } from "../lib/chart.js";
import { settingSlider } from "../lib/controls/slider.js";
import { fill, h, table, tableRow } from "../lib/dom.js";
import { keptInView } from "../lib/keep_in_view.js";
import { outcomePanel } from "../lib/outcome.js";
import { controlsFor, pick } from "./controls.js";
import { exploreButton } from "./state.js";
import { tokenList } from "./tokens.js";

const DEFAULTS = { steps: 24, penalty_alpha: 0.6, top_k: 4, repetition_penalty: 1 };
const HEADERS = ["candidate", "confidence", "penalty", "most like", "score", "wins at alpha"];

/** @type {MakeSearchView} */
export function contrastiveView(state, processors) {
  const values = state.valuesOf("contrastive", DEFAULTS);
  const controls = controlsFor(state, values, () => outcome);
  const weights = chart("Confidence against penalty", { height: "190px", testid: "contrast" });
  const similarity = chart("Similarity of tokens", { height: "min(88vw, 40em)", testid: "similarity" });
  const [heading, summary, rows, likeness, open] = [h("h3"), h("p.verdict"), h(".weighed"), h("p.help"), h("span")];
  const tokens = tokenList("The text; choose a written token", (position) => select(position - promptLength));
  /** @type {Api.SearchRequest} */
  let search;
  let promptLength = 0;
  /** @type {number | null} */
  let step = null;
  let alpha = values.penalty_alpha;

  const showStep = latest(async () => {
    if (step === null) return;
    const asked = { search, step, alpha };
    const isCurrent = () => asked.search === search;
    const view = await retryIfForgotten(
      async () => isCurrent() && call("search/contrastive_step", asked),
      () => isCurrent() && call("search/contrastive", search),
    );
    if (!view || !isCurrent()) return;
    heading.textContent = `The choice of new token ${asked.step + 1}`;
    summary.textContent = view.summary;
    fill(
      rows,
      table(
        HEADERS,
        view.rows.map((row, place) => candidateRow(row, place === view.winner)),
      ),
    );
    tokens.mark("resembled", view.rows[view.winner].resembles);
    await weights.draw(view.figure);
  });

  /** @param {number} chosen */
  function select(chosen) {
    step = chosen;
    tokens.select(promptLength + chosen);
    return showStep().catch(outcome.fail);
  }

  const whatIf = settingSlider("penalty_alpha", {
    label: "alpha for this token",
    help: "Weighs these candidates again, without running the model.",
    value: alpha,
    onInput: (value) => {
      alpha = value;
      showStep().catch(outcome.fail);
    },
  });
  const details = h(
    ".halves",
    h(
      ".stack",
      heading,
      whatIf.element,
      keptInView(weights.element, whatIf.element),
      summary,
      rows,
      h("p.help", FORMULA),
    ),
    h(".stack", h("h3", "How alike the tokens' hidden states are"), likeness, similarity.element),
  );

  /** @param {AbortSignal} signal */
  async function write(signal) {
    const settings = pick(values, "penalty_alpha", "top_k", "repetition_penalty");
    [search, step] = [state.search(values.steps, { strategy: "contrastive", ...settings }), null];
    details.inert = true;
    fill(open);
    /** @param {Api.ContrastiveText} view */
    const onItem = (view) => {
      promptLength = view.prompt_ids.length;
      outcome.fresh(view.notes);
      tokens.set(view.labels.map((label, position) => tokenOf(view, label, position - promptLength)));
    };
    const last = await stream("search/contrastive", search, onItem, { signal });
    fill(open, exploreButton(search, last.prompt_ids, last.token_ids));
    const median =
      last.likeness === null ? "" : `The median cosine between different tokens is ${last.likeness.toFixed(2)}.`;
    likeness.textContent = `${median} Dotted lines mark the prompt's end.`;
    similarity.draw(last.similarity);
    whatIf.set((alpha = values.penalty_alpha));
    await select(Math.max(last.overruled.indexOf(true), 0));
    if (!signal.aborted) details.inert = false;
  }

  const key = h(
    "p.help",
    "Shaded and bold: the penalty overruled the likeliest candidate. Dashed: what the winner is most like.",
  );
  const panel = h(
    ".card.knobs",
    controls.setting("penalty_alpha", { help: "The weight of the degeneration penalty." }),
    controls.candidates(),
    controls.steps(),
    controls.setting("repetition_penalty"),
  );
  const outcome = outcomePanel(
    write,
    keptInView(tokens.element, panel, processors),
    h(".row.spread", key, open),
    details,
  );
  return { ...outcome, element: h(".stack", panel, outcome.element) };
}

const FORMULA =
  "score = (1 − alpha) × confidence − alpha × penalty. Confidence is the candidate's probability; " +
  "the penalty is the largest cosine between its hidden state and an earlier token's.";

/**
 * @param {Api.ContrastiveText} view
 * @param {string} label
 * @param {number} step
 */
function tokenOf(view, label, step) {
  return { label, given: step < 0, pickable: view.done && step >= 0, strong: view.overruled[step] };
}

/**
 * @param {Api.ContrastRow} row
 * @param {boolean} wins
 */
function candidateRow(row, wins) {
  const cells = [
    row.label,
    row.confidence,
    row.penalty,
    `${row.resembles_label} at ${row.resembles}`,
    row.score,
    row.wins,
  ];
  return tableRow(cells, { chosen: wins });
}
