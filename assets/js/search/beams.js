// Beam search: its controls, the tree, and how the texts rank.

import { call, latest, retryIfForgotten, stream } from "../lib/api.js";
import { chart } from "../lib/chart.js";
import { fill, h, table } from "../lib/dom.js";
import { outcomePanel } from "../lib/outcome.js";
import { anyTokenCover } from "../lib/presenter.js";
import { config } from "../lib/shell.js";
import { controlsFor, keysOf, pick } from "./controls.js";
import { exploreButton } from "./state.js";
import { timeline, treePanel } from "./tree.js";

const SAMPLING = { temperature: 1, top_k: 50, top_p: 1, seed: 7 };
const PENALTIES = { repetition_penalty: 1, no_repeat_ngram_size: 0, min_new_tokens: 0 };
const SEARCH = { steps: 12, num_beams: 4, num_beam_groups: 1, diversity_penalty: 1, length_penalty: 1 };
const DEFAULTS = {
  ...SEARCH,
  ...SAMPLING,
  ...PENALTIES,
  sentence: true,
  sampled: false,
  pruned: true,
  overview: false,
};

/**
 * Groups are of equal size. While the beams do not fit them, the search runs without groups, and `groupNote` says so.
 * @param {typeof DEFAULTS} values
 */
const hasGroups = ({ num_beams, num_beam_groups }) => num_beam_groups > 1 && num_beams % num_beam_groups === 0;

/** @param {typeof DEFAULTS} values */
function settingsOf(values) {
  return {
    strategy: values.sampled ? "beam-sample" : "beam",
    stop: values.sentence ? ["."] : [],
    ...pick(values, "num_beams", "length_penalty", ...keysOf(PENALTIES)),
    ...(hasGroups(values) && pick(values, "num_beam_groups", "diversity_penalty")),
    ...(values.sampled && pick(values, ...keysOf(SAMPLING))),
  };
}

/**
 * The next number of beams that splits into these groups, within the server's limit.
 * @param {typeof DEFAULTS} values
 */
const beamsForGroups = ({ num_beams, num_beam_groups: groups }) =>
  groups * Math.min(Math.ceil(num_beams / groups), Math.floor(config.limits.beams / groups));

/** @param {typeof DEFAULTS} values @param {number} beamsBefore */
function groupNote(values, beamsBefore) {
  const { num_beams: beams, num_beam_groups: groups } = values;
  /** @param {number} count */
  const misfit = (count) => `${count} beams do not split into ${groups} equal groups`;
  if (beams !== beamsBefore) return `${misfit(beamsBefore)}, so there are now ${beams} beams.`;
  if (beams % groups === 0) return "";
  return `${misfit(beams)}, so this search has no groups. With ${beamsForGroups(values)} beams it has them again.`;
}

/** @type {MakeSearchView} */
export function beamView(state, processors) {
  const values = state.valuesOf("beams", DEFAULTS);
  const controls = controlsFor(state, values, () => outcome, onChange);
  /** @param {string} name */
  function onChange(name) {
    const before = values.num_beams;
    if (name === "num_beam_groups") values.num_beams = beamsForGroups(values);
    showRelevant(before);
  }
  const panel = h(".card.stack");
  const tree = treePanel(panel, processors);
  const ranks = chart("Rank by length penalty", { height: "170px" });
  const [verdict, texts, result] = [h("p.verdict"), h(".beams.drawn"), h(".stack")];
  const cover = anyTokenCover(result);
  /** @type {Api.SearchRequest} */
  let search;
  /** @type {number[]} */
  let promptIds;
  let isDone = false;

  /** @param {Api.TreeView} view @param {boolean} [showsNewest] */
  function draw(view, showsNewest) {
    verdict.textContent = view.verdict;
    fill(texts, beamTable(view.beams, search, promptIds));
    return Promise.all([tree.draw(view, showsNewest), ranks.draw(view.ranks)]);
  }

  const request = () => ({ search, ...pick(values, "pruned", "overview") });

  /** @param {AbortSignal} signal */
  async function grow(signal) {
    [search, isDone] = [state.search(values.steps, settingsOf(values)), false];
    steps.lock();
    tree.restart();
    cover.reset();
    /** @type {Api.TreeView} */
    let newest;
    const drawNewest = latest(() => draw(newest));
    /** @param {Api.GrowingTree} view */
    const onItem = (view) => {
      [newest, promptIds] = [view, view.prompt_ids];
      outcome.fresh(view.notes);
      cover.set(view.may_hold_any_token);
      steps.reach(view.steps, view.done);
      drawNewest();
    };
    await stream("search/beams", request(), onItem, { signal });
    await drawNewest();
    isDone = !signal.aborted;
  }

  const showStep = latest(async () => {
    const asked = { ...request(), step: steps.get() };
    const isCurrent = () => asked.search === search;
    const view = await retryIfForgotten(
      async () => isCurrent() && call("search/beam_step", asked),
      () => isCurrent() && call("search/beams", request()),
    );
    if (view && isCurrent()) await draw(view, true);
  });
  const redraw = () => (isDone ? showStep().catch(outcome.fail) : outcome.run());
  const steps = timeline(redraw);

  const outcome = outcomePanel(grow, result);
  result.append(
    h(
      ".row.spread",
      steps.element,
      cover.element,
      h(
        ".row.toggles",
        controls.toggle("pruned", "show pruned", "Also draw the continuations that were weighed and dropped.", redraw),
        controls.toggle("overview", "fit to width", "The whole tree's shape. Point at a box to read it.", redraw),
      ),
    ),
    tree.element,
    h(".ranking", texts, h(".stack", h("h3", "The length penalty"), verdict, ranks.element)),
  );

  const diversity = controls.setting("diversity_penalty");
  const sampling = h(
    ".knobs",
    ["temperature", "top_k", "top_p"].map((name) => controls.setting(name)),
    controls.seed(),
  );
  const note = h("p.callout.group-note", { role: "status" });
  function showRelevant(beamsBefore = values.num_beams) {
    note.textContent = groupNote(values, beamsBefore);
    note.hidden = !note.textContent;
    diversity.inert = !hasGroups(values);
    sampling.hidden = !values.sampled;
  }
  showRelevant();
  panel.append(
    h(
      ".knobs",
      controls.beams(),
      controls.steps(),
      controls.setting("length_penalty"),
      controls.beams("num_beam_groups"),
      diversity,
    ),
    h(
      ".row.toggles",
      controls.toggle("sentence", "end a text at its first full stop", "Texts then finish at different lengths."),
      controls.toggle("sampled", "sample the beams", "Draw the continuations at random, and not the best ones."),
      h(
        "details",
        { open: keysOf(PENALTIES).some((name) => values[name] !== PENALTIES[name]) },
        h("summary", "Penalties"),
        h(
          ".knobs",
          Object.keys(PENALTIES).map((name) => controls.setting(name)),
        ),
      ),
    ),
    sampling,
  );
  return {
    ...outcome,
    element: h(".stack", panel, note, outcome.element),
    cancel() {
      outcome.cancel();
      steps.lock();
    },
  };
}

/**
 * @param {Api.BeamRow[]} beams
 * @param {Api.SearchRequest} search
 * @param {number[]} promptIds
 */
function beamTable(beams, search, promptIds) {
  /** @param {string} cell */
  const ifGroups = (cell) => (search.settings.num_beam_groups ? [cell] : []);
  const rows = beams.map((beam, place) => [
    `${place + 1}`,
    h("td.written", beam.text),
    ...ifGroups(`${beam.group}`),
    beam.state,
    beam.running_score,
    `${beam.length}`,
    beam.score,
    exploreButton(search, promptIds, beam.token_ids),
  ]);
  const power = search.settings.length_penalty ?? 1;
  return [
    table(["", "text", ...ifGroups("group"), "state", "running score", "tokens", "score", ""], rows),
    h(
      "p.help",
      "The running score adds up the tokens' log-probabilities, after any penalty or temperature. ",
      "Texts are ranked by score = running score ÷ tokens",
      h("sup", `${power}`),
      ".",
    ),
  ];
}
