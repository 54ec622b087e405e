// The Compare tab: what is compared on the left, and the result on the right.

import { call, stream } from "../lib/api.js";
import { modelAndPrompt } from "../lib/controls/model_and_prompt.js";
import { field, fill, h, segmented } from "../lib/dom.js";
import { withProgress } from "../lib/notices.js";
import { outcomePanel } from "../lib/outcome.js";
import { loadState, saveState } from "../lib/store.js";
import { withFiles } from "../uploads/logits_input.js";
import { fileMode } from "./file.js";
import { cacheMode, modelsMode, samplersMode } from "./modes.js";
import { resultPanel } from "./result.js";

// Each is named after its route, and gives `{element, request(), sources?}`. The request is null until it has a file.
/** @type {Record<CompareModeName, [title: string, make: (state: CompareState, change: CompareChange) => CompareMode]>} */
const MODES = {
  models: ["Two models", modelsMode],
  cache: ["With and without the cache", cacheMode],
  file: ["Model and logits file", fileMode],
  samplers: ["Two samplers", samplersMode],
};

/** @param {HTMLElement} root */
export async function start(root) {
  const state = /** @type {CompareState} */ ({ ...loadState("compare") });
  const subject = await modelAndPrompt(state, "Model A", change);
  // The worked example never waits for a second model to be downloaded or converted.
  state.mode ??= (await call("compare/partner", { model: subject.name })).ready ? "models" : "samplers";

  /** @type {Record<string, CompareMode>} */
  const modes = {};
  const options = h(".stack");
  const result = resultPanel();
  const outcome = outcomePanel(compare, result.element);

  /** @param {AbortSignal} signal */
  async function compare(signal) {
    const name = state.mode;
    await withFiles(modes[name].sources ?? [], async () => {
      const own = await modes[name].request();
      if (signal.aborted) return;
      if (!own) {
        outcome.fresh();
        return result.explainFiles();
      }
      saveState("compare", state); // It now has the key of a file that was just sent.
      const request = { model: state.model, prompt: state.prompt.text, chat: state.prompt.chat, ...own };
      const view = await withProgress("Comparing…", (update) =>
        stream(`compare/${name}`, request, (item) => "fraction" in item && update("Comparing…", item.fraction), {
          signal,
        }),
      );
      outcome.fresh(view.notes);
      await result.draw(view, request);
    });
  }

  /** @param {Partial<CompareState>} [changes] */
  function change(changes = {}) {
    saveState("compare", Object.assign(state, changes));
    const mode = (modes[state.mode] ??= MODES[state.mode][1](state, change));
    if (options.firstChild !== mode.element) fill(options, mode.element);
    outcome.run();
  }

  const names = /** @type {[CompareModeName, string][]} */ (Object.entries(MODES).map(([id, [title]]) => [id, title]));
  const switcher = segmented("Compare", names, state.mode, (mode) => change({ mode }));
  const side = h(".card.stack", field("Model", subject.picker), options);
  fill(
    root,
    h(".stack", h(".row.subject", switcher.element, subject.prompt), h(".with-sidebar", side, outcome.element)),
  );
  subject.begin();
}
