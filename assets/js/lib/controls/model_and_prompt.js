// The model and the prompt that a tab works on.

import { showError } from "../notices.js";
import { config } from "../shell.js";
import { modelPicker, prepareModel } from "./model_picker.js";
import { promptBox, promptForModel } from "./prompt_box.js";

/**
 * Loads the model that was `kept` from before a reload, or else the first one. `onChange` fires on every change,
 * and once on `begin()`.
 * @param {{model?: string, prompt?: Prompt}} kept
 * @param {string} label
 * @param {(changes: {model?: string, prompt: Prompt}) => unknown} onChange
 */
export async function modelAndPrompt(kept, label, onChange) {
  const first = () => prepareModel(config.models[0].name);
  let model = await (kept.model
    ? prepareModel(kept.model).catch((error) => {
        showError(error);
        return first();
      })
    : first());
  const box = promptBox((prompt) => onChange({ prompt }));
  box.set(kept.prompt ?? model.first_example);

  /** @param {Api.ModelDetails} next */
  function useModel(next) {
    box.set(promptForModel(box.get(), model, next));
    box.setModel((model = next));
    onChange({ model: model.name, prompt: box.get() });
  }

  /** Take a model and a prompt from another tab. @param {{model: string, prompt: Prompt}} message */
  async function receive(message) {
    model = await prepareModel(message.model);
    picker.set(model.name);
    box.set(message.prompt);
    useModel(model);
  }

  const picker = modelPicker({ value: model.name, label, onChange: useModel });
  const begin = () => useModel(model);
  return { name: model.name, picker: picker.element, prompt: box.element, setPrompt: box.set, begin, receive };
}
