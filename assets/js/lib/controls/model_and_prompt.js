// The model and the prompt that a tab works on.

import { showError } from "../notices.js";
import { config } from "../shell.js";
import { modelPicker, prepareModel } from "./model_picker.js";
import { firstExample, promptBox, promptForModel } from "./prompt_box.js";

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
  let prompt = kept.prompt ?? firstExample(model);
  const box = promptBox((typed) => onChange({ prompt: (prompt = typed) }));

  /** @param {Api.ModelDetails} next */
  function useModel(next) {
    [prompt, model] = [promptForModel(prompt, model, next), next];
    box.set(prompt, model);
    onChange({ model: model.name, prompt });
  }

  /** Show another prompt. It fires no event. @param {Prompt} next */
  function setPrompt(next) {
    prompt = next;
    box.set(prompt, model);
  }

  const picker = modelPicker({ value: model.name, label, onChange: useModel });
  return { name: model.name, picker: picker.element, prompt: box.element, setPrompt, begin: () => useModel(model) };
}
