// A prompt with its text-or-chat switch and the model's examples.

import { fill, h, segmented } from "../dom.js";

const PAUSE_MS = 600;
/** @type {[boolean, string][]} */
const MODES = [
  [false, "text"],
  [true, "chat"],
];

/**
 * @param {Api.ModelDetails} model
 * @returns {Prompt}
 */
export const firstExample = (model) =>
  model.ids_only ? { text: "1 2 3", chat: false } : (model.examples[0] ?? { text: "Once upon a time", chat: false });

/**
 * The prompt as `model` can read it, if it was typed for `previous`.
 * @param {Prompt} prompt
 * @param {Api.ModelDetails} previous
 * @param {Api.ModelDetails} model
 * @returns {Prompt}
 */
export const promptForModel = (prompt, previous, model) =>
  model.ids_only === previous.ids_only ? { text: prompt.text, chat: prompt.chat && model.chat } : firstExample(model);

/**
 * `onChange` fires on Enter and after a pause in typing. `set` never overwrites what is still being typed, and
 * `flush` applies it at once.
 * @param {(prompt: Prompt) => unknown} onChange
 */
export function promptBox(onChange) {
  /** @type {Prompt | null} */
  let applied = null;
  /** @type {Api.ModelDetails} */
  let model;
  /** @type {Timer} */
  let timer;
  const area = h("textarea", { rows: 1, spellcheck: "false", "aria-label": "Prompt", placeholder: "Type a prompt" });
  const mode = segmented("Read the prompt as", MODES, false, apply);
  const examples = h("select", { "aria-label": "Examples", onchange: useExample });

  const get = () => ({ text: area.value, chat: mode.inputs[1].checked });

  function apply() {
    clearTimeout(timer);
    timer = undefined;
    const prompt = get();
    if (prompt.text !== applied?.text || prompt.chat !== applied.chat) onChange((applied = prompt));
  }

  /** @param {Prompt} prompt */
  function show({ text, chat }) {
    area.value = text;
    mode.set(chat);
  }

  function useExample() {
    show(model.examples[Number(examples.value)]);
    examples.value = "";
    apply();
  }

  area.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(apply, PAUSE_MS);
  });
  area.addEventListener("change", apply);
  area.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    applied = null; // Enter tries again, in case the last attempt failed.
    apply();
  });

  /**
   * @param {Prompt} prompt
   * @param {Api.ModelDetails} info
   */
  function set(prompt, info) {
    [applied, model] = [prompt, info];
    if (timer === undefined) show(prompt);
    mode.inputs[1].disabled = !model.chat;
    mode.element.title = model.missing.chat ?? "Chat sends it as a user's turn, in the model's template.";
    area.title = model.ids_only ? "This model has no tokenizer: type token ids." : "Shift+Enter starts a new line.";
    /** @param {Prompt} example @param {number} index */
    const option = ({ text, chat }, index) => h("option", { value: index }, `${chat ? "chat: " : ""}${text}`);
    fill(examples, h("option", { value: "" }, "Examples"), model.examples.map(option));
    examples.hidden = !model.examples.length;
  }

  return {
    element: h(".prompt-box", area, mode.element, examples),
    get,
    set,
    flush: () => timer !== undefined && apply(),
  };
}
