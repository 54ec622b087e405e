// The controls of the comparisons that need only models.

import { call } from "../lib/api.js";
import { newTokensSlider, seedSlider } from "../lib/controls/integer_sliders.js";
import { modelPicker, prepareModel } from "../lib/controls/model_picker.js";
import { processorPanel } from "../lib/controls/processors.js";
import { samplerPanel } from "../lib/controls/sampler_panel.js";
import { field, fill, h, segmented } from "../lib/dom.js";
import { config } from "../lib/shell.js";

/** @type {Api.SettingValues[]} */
const FIRST_SAMPLERS = [{}, { temperature: 0.6 }];
const GREEDY = "A writes this many greedily; both read them.";
const ONE_MODEL = "This page has one model. To compare two, install Logit Playground on your own machine.";

/**
 * @param {CompareState} state
 * @param {CompareListeners} listeners
 * @param {`${"models" | "prompts" | "cache" | "samplers"}Tokens`} key
 * @param {number} min
 * @param {string} help
 */
export function newTokens(state, { change, outdate }, key, min, help, first = 16) {
  const value = (state[key] ??= first);
  return newTokensSlider({ help, min, value, onInput: outdate, onChange: (next) => change({ [key]: next }) }).element;
}

/**
 * The picker of model B. `sync()` makes it show the user's choice, or until there is one, a model that fits A.
 * @param {CompareState} state
 * @param {CompareListeners} listeners
 * @param {string} help
 */
export function otherModel(state, { change }, help) {
  const onChange = (/** @type {Api.ModelDetails} */ { name }) => change({ other: name });
  const picker = modelPicker({ value: state.other ?? state.model, label: "Model B", onChange });
  /** @type {{model: string, name: string} | undefined} */
  let offered;
  async function sync() {
    const { model } = state;
    if (!state.other && offered?.model !== model) {
      const { name } = await call("compare/partner", { model });
      if (model === state.model) offered = { model, name };
    }
    const name = state.other ?? offered?.name ?? model;
    if (name !== picker.get()) picker.set(name);
  }
  const isOnlyModel = config.hosted && config.models.length === 1;
  return { element: field("Against", picker.element, isOnlyModel ? ONE_MODEL : help), get: picker.get, sync };
}

/**
 * @param {CompareState} state
 * @param {CompareListeners} listeners
 * @returns {CompareMode<"models">}
 */
export function modelsMode(state, listeners) {
  const help = "Such as the first in 8 bits, with a LoRA adapter, or as you exported it. They must share a tokenizer.";
  const other = otherModel(state, listeners, help);
  return {
    element: h(".stack", other.element, newTokens(state, listeners, "modelsTokens", 0, GREEDY)),
    async request(signal) {
      await other.sync();
      return { new_tokens: state.modelsTokens, other: (await prepareModel(other.get(), { signal })).name };
    },
  };
}

/**
 * @param {CompareState} state
 * @param {CompareListeners} listeners
 * @returns {CompareMode<"cache">}
 */
export function cacheMode(state, listeners) {
  const help =
    "A cache saves work and should change nothing but rounding. A wrong mask or position id shows from position 1 on.";
  return {
    element: h(".stack", h("p.help", help), newTokens(state, listeners, "cacheTokens", 0, GREEDY)),
    request: () => ({ new_tokens: state.cacheTokens }),
  };
}

/**
 * @param {CompareState} state
 * @param {CompareListeners} listeners
 * @returns {CompareMode<"samplers">}
 */
export function samplersMode(state, listeners) {
  const { change, outdate } = listeners;
  state.samplers ??= FIRST_SAMPLERS;
  state.seed ??= 7;
  const processors = state.samplers.map((_, side) => {
    const panel = processorPanel({ onInput: outdate, onChange: () => change({ processors: running() }) });
    if (state.processors) panel.set(state.processors[side]);
    return panel;
  });
  /** @returns {[ProcessorValues, ProcessorValues]} */
  const running = () => [processors[0].get(), processors[1].get()];
  const panels = state.samplers.map((settings, side) => {
    const sampler = samplerPanel({
      settings,
      seed: false,
      processors: () => Object.keys(processors[side].get()),
      onAllOff() {
        processors[side].set({});
        state.processors = running();
      },
      onInput: outdate,
      onChange: (next) => change({ samplers: state.samplers.with(side, next) }),
    });
    return h(".stack", processors[side].element, sampler.element);
  });
  const shown = h("div", panels[1]);
  /** @type {[number, string][]} */
  const sides = ["Sampler A", "Sampler B"].map((text, side) => [side, text]);
  const which = segmented("Sampler to set", sides, 1, (side) => fill(shown, panels[side]));
  const help = "Both get the same random number at each position.";
  const seed = seedSlider({ help, value: state.seed, onInput: outdate, onChange: (value) => change({ seed: value }) });
  const length = newTokens(state, listeners, "samplersTokens", 1, "Both are compared along A's text.");
  return {
    element: h(".stack", length, seed.element, h(".row", which.element), shown),
    request: () => ({
      new_tokens: state.samplersTokens,
      settings: [state.samplers[0], state.samplers[1]],
      processors: running(),
      seed: state.seed,
    }),
  };
}
