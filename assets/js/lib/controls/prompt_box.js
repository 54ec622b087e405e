// A prompt: plain text, a conversation or an encoder-decoder's source, with the model's examples.

import { debounced } from "../api.js";
import { actionMenu, fill, h, messageBox, segmented } from "../dom.js";
import { same } from "../same.js";
import { audioSource } from "./audio_source.js";
import { chatFields } from "./chat_fields.js";

const PAUSE_MS = 600;
/** @type {[boolean, string][]} */
const MODES = [
  [false, "text"],
  [true, "chat"],
];

/**
 * The prompt as `model` can read it, if it was typed for `previous`.
 * @param {Prompt} prompt
 * @param {Api.ModelDetails} previous
 * @param {Api.ModelDetails} model
 * @returns {Prompt}
 */
export function promptForModel(prompt, previous, model) {
  const isOtherKind = model.source_kind !== previous.source_kind;
  const isExample = previous.examples.some(({ text }) => text === prompt.text);
  if (isOtherKind && (isExample || [model, previous].some((each) => each.source_kind === "audio")))
    return model.first_example;
  if (model.ids_only !== previous.ids_only && model.source_kind !== "audio") return model.first_example;
  return model.chat ? prompt : { text: prompt.text, chat: false };
}

/**
 * A prompt as the fields of a request that extends `TypedPrompt`.
 * @param {Prompt} prompt
 */
export const promptFields = ({ text, ...fields }) => ({ prompt: text, ...fields });

/**
 * The prompt that `promptFields` put in a request.
 * @param {{prompt: string} & Partial<Omit<Prompt, "text">>} request
 * @returns {Prompt}
 */
export const promptOf = ({ prompt, chat = false, system, earlier, reply, options }) => ({
  text: prompt,
  chat,
  ...(chat && { system, reply, options, earlier }),
});

/**
 * `onChange` fires after a pause in typing, on leaving a changed box, and on Enter. `set` fires nothing.
 * @param {(prompt: Prompt) => unknown} onChange
 * @param {object} [options]
 * @param {() => unknown} [options.onEnter] Fires in place of `onChange` on Enter in the main box.
 * @param {boolean} [options.takesEarlier] Whether a chat has boxes for its earlier turns.
 * @param {HTMLElement} [options.beside] Goes at the end of the main box's row.
 */
export function promptBox(onChange, { onEnter, takesEarlier = true, beside } = {}) {
  /** @type {Prompt | null} */
  let applied = null;
  /** @type {Prompt[]} */
  let offered = [];
  const applySoon = debounced(apply, PAUSE_MS);
  const area = messageBox("Prompt", () => submit(onEnter), { placeholder: "Type a prompt" });
  const fields = chatFields(() => submit(), takesEarlier);
  const mode = segmented("Read the prompt as", MODES, false, showFields);
  const examples = actionMenu("Examples", (index) => {
    set(offered[Number(index)]);
    submit();
  });
  /** The model's name, if its source is audio. The text box is then hidden, and holds the reference to the audio. */
  let listener = "";
  const audio = audioSource((text) => {
    set({ text, chat: false });
    submit();
  });
  const row = h(".prompt-row", area, audio.element, mode.element, examples, beside);
  const element = h(".prompt-box", { onchange: apply }, fields.turns, row, fields.element);

  /** @returns {Prompt} */
  function get() {
    const chat = mode.inputs[1].checked;
    return { text: area.value, chat, ...(chat && fields.get()) };
  }

  /** Even an unchanged prompt is sent, in case the last attempt failed. @param {(prompt: Prompt) => unknown} [to] */
  function submit(to = onChange) {
    applySoon.cancel();
    applied = get();
    to(applied);
  }

  function apply() {
    if (!same(get(), applied)) submit();
  }

  /** Plain text hides the chat's boxes and keeps what they hold. */
  function showFields() {
    fields.element.hidden = fields.turns.hidden = !mode.inputs[1].checked;
    audio.element.hidden = !(area.hidden = Boolean(listener));
    if (listener) audio.show(listener, area.value);
  }

  area.addEventListener("input", applySoon);

  /** @param {Prompt} prompt */
  function set(prompt) {
    area.value = prompt.text;
    mode.set(prompt.chat);
    if (prompt.chat) fields.set(prompt);
    showFields();
    applied = get();
  }

  /** @param {Api.ModelDetails} model */
  function setModel(model) {
    offered = model.examples;
    listener = model.source_kind === "audio" ? model.name : "";
    area.placeholder = model.source_kind ? "Type the source: the text to translate or answer" : "Type a prompt";
    mode.element.hidden = Boolean(model.source_kind);
    showFields();
    mode.inputs[1].disabled = !model.chat;
    mode.element.title = model.missing.chat ?? "Chat sends it as a user's turn, in the model's template.";
    area.title = model.ids_only ? "This model has no tokenizer: type token ids." : "Shift+Enter starts a new line.";
    /** @param {Prompt} example @param {number} index */
    const option = ({ text, chat }, index) => h("option", { value: index }, `${chat ? "chat: " : ""}${text}`);
    fill(examples, h("option", { value: "" }, "Examples"), offered.map(option));
    examples.hidden = !offered.length;
  }

  showFields();
  return { element, get, set, setModel };
}
