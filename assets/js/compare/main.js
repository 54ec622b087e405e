// The Compare tab: what is compared on the left, and the result on the right.

import { call, stream } from "../lib/api.js";
import { modelAndPrompt } from "../lib/controls/model_and_prompt.js";
import { promptFields } from "../lib/controls/prompt_box.js";
import { field, fill, h, segmented } from "../lib/dom.js";
import { outcomePanel } from "../lib/outcome.js";
import { loadState, saveState } from "../lib/store.js";
import { withFiles } from "../uploads/logits_input.js";
import { fileMode } from "./file.js";
import { cacheMode, modelsMode, samplersMode } from "./modes.js";
import { promptSetMode } from "./prompt_set.js";
import { resultPanel } from "./result.js";

/** @type {[CompareState["mode"], string][]} */
const TITLES = [
  ["models", "Two models"],
  ["prompts", "Many prompts"],
  ["cache", "With and without the cache"],
  ["file", "Model and logits file"],
  ["samplers", "Two samplers"],
];
/** Those on one prompt. Each is named after its route. */
const ONE_PROMPT = { models: modelsMode, cache: cacheMode, file: fileMode, samplers: samplersMode };

/**
 * A comparison on one prompt, which runs again at every change.
 * @param {CompareModeName} name
 * @param {CompareState} state
 * @param {CompareListeners} listeners
 * @returns {ComparePanel}
 */
function onePrompt(name, state, listeners) {
  /** @type {CompareMode} */
  const mode = ONE_PROMPT[name](state, listeners);
  const result = resultPanel();
  const outcome = outcomePanel(
    (signal, update) =>
      withFiles(mode.sources ?? [], async () => {
        const own = await mode.request(signal);
        if (signal.aborted) return;
        if (!own) {
          outcome.fresh();
          return result.explainFiles();
        }
        saveState("compare", state); // It now has the key of a file that was just sent.
        const request = { model: state.model, ...promptFields(state.prompt), ...own };
        /** @param {Api.FractionDone | Api.ComparisonView} item */
        const onItem = (item) => "fraction" in item && update("Comparing…", item.fraction);
        const view = await stream(`compare/${name}`, request, onItem, { signal });
        outcome.fresh(view.notes);
        await result.draw(view, request);
      }),
    result.element,
  );
  return { ...outcome, options: mode.element, update: outcome.run };
}

/** @param {HTMLElement} root */
export async function start(root) {
  const state = /** @type {CompareState} */ ({ ...loadState("compare") });
  const subject = await modelAndPrompt(state, "Model A", change);
  // The worked example never waits for a second model to be downloaded or converted.
  state.mode ??= (await call("compare/partner", { model: subject.name })).ready ? "models" : "samplers";

  /** @type {Partial<Record<CompareState["mode"], ComparePanel>>} */
  const panels = {};
  const [options, shown] = [h(".stack"), h(".stack")];
  const listeners = { change, outdate: () => panels[state.mode]?.outdate() };

  /** @param {Partial<CompareState>} [changes] */
  function change(changes = {}) {
    panels[state.mode]?.cancel?.();
    const { mode } = Object.assign(state, changes);
    const panel = (panels[mode] ??=
      mode === "prompts" ? promptSetMode(state, listeners) : onePrompt(mode, state, listeners));
    saveState("compare", state);
    if (shown.firstChild !== panel.element) {
      fill(options, panel.options);
      fill(shown, panel.element);
    }
    subject.prompt.classList.toggle("unused", mode === "prompts");
    panel.update();
  }

  const switcher = segmented("Compare", TITLES, state.mode, (mode) => change({ mode }));
  const side = h(".card.stack", field("Model", subject.picker), options);
  fill(root, h(".stack", h(".row.subject", switcher.element, subject.prompt), h(".with-sidebar", side, shown)));
  subject.begin();

  /** @param {Parameters<typeof subject.receive>[0]} message */
  return (message) => {
    if (state.mode === "prompts") switcher.set((state.mode = "models"));
    return subject.receive(message);
  };
}
