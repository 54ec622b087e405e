// The controls of the comparisons that need only models. `change(values)` stores values and compares again.

import { call } from "../lib/api.js";
import { newTokensSlider, seedSlider } from "../lib/controls/integer_sliders.js";
import { modelPicker, prepareModel } from "../lib/controls/model_picker.js";
import { samplerPanel } from "../lib/controls/sampler_panel.js";
import { field, fill, h, segmented } from "../lib/dom.js";

/** @type {Api.SettingValues[]} */
const FIRST_SAMPLERS = [{}, { temperature: 0.6 }];

/**
 * @param {CompareState} state
 * @param {CompareChange} change
 * @param {"modelsTokens" | "cacheTokens" | "samplersTokens"} key
 * @param {number} min
 * @param {string} help
 */
function newTokens(state, change, key, min, help) {
  const value = (state[key] ??= 16);
  return newTokensSlider({ help, min, value, onChange: (next) => change({ [key]: next }) }).element;
}

const GREEDY = "A writes this many greedily; both read them.";

/**
 * @param {CompareState} state
 * @param {CompareChange} change
 * @returns {CompareMode<"models">}
 */
export function modelsMode(state, change) {
  const picker = modelPicker({
    value: state.other ?? state.model,
    label: "Model B",
    onChange: ({ name }) => change({ other: name }),
  });
  const help = "Such as the first in 8 bits, with a LoRA adapter, or as you exported it. They must share a tokenizer.";
  return {
    element: h(".stack", field("Against", picker.element, help), newTokens(state, change, "modelsTokens", 0, GREEDY)),
    async request() {
      const { name } = await prepareModel(state.other ?? (await call("compare/partner", { model: state.model })).name);
      picker.set(state.other ?? name);
      return { new_tokens: state.modelsTokens, other: name };
    },
  };
}

/**
 * @param {CompareState} state
 * @param {CompareChange} change
 * @returns {CompareMode<"cache">}
 */
export function cacheMode(state, change) {
  const help =
    "A cache saves work and should change nothing but rounding. A wrong mask or position id shows from position 1 on.";
  return {
    element: h(".stack", h("p.help", help), newTokens(state, change, "cacheTokens", 0, GREEDY)),
    request: () => ({ new_tokens: state.cacheTokens }),
  };
}

/**
 * @param {CompareState} state
 * @param {CompareChange} change
 * @returns {CompareMode<"samplers">}
 */
export function samplersMode(state, change) {
  state.samplers ??= FIRST_SAMPLERS;
  state.seed ??= 7;
  const panels = state.samplers.map((settings, side) =>
    samplerPanel({ settings, seed: false, onChange: (next) => change({ samplers: state.samplers.with(side, next) }) }),
  );
  const shown = h("div", panels[1].element);
  /** @type {[number, string][]} */
  const sides = ["Sampler A", "Sampler B"].map((text, side) => [side, text]);
  const which = segmented("Sampler to set", sides, 1, (side) => fill(shown, panels[side].element));
  const help = "Both get the same random number at each position.";
  const seed = seedSlider({ help, value: state.seed, onChange: (value) => change({ seed: value }) });
  const length = newTokens(state, change, "samplersTokens", 1, "Both are compared along A's text.");
  return {
    element: h(".stack", length, seed.element, h(".row", which.element), shown),
    request: () => ({
      new_tokens: state.samplersTokens,
      settings: [state.samplers[0], state.samplers[1]],
      seed: state.seed,
    }),
  };
}
