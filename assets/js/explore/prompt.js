// The model, the prompt and the examples.

import { modelPicker } from "../lib/controls/model_picker.js";
import { promptBox, promptForModel } from "../lib/controls/prompt_box.js";
import { button, h } from "../lib/dom.js";
import { notify } from "../lib/notices.js";

/** @import { Session } from "./session.js" */

/**
 * `flush()` applies what has been typed, so that no action uses the old prompt.
 * @param {Session} session
 */
export function promptBar(session) {
  let waiting = 0; // How many typed prompts are still in the action queue.
  const box = promptBox(usePrompt);
  const picker = modelPicker({ onChange: switchModel });
  const precision = h("span.badge", { title: "The precision that this model runs in." });

  /**
   * @param {ModelInfo} model
   * @param {Prompt} prompt
   */
  async function begin(model, prompt) {
    const { notes } = await session.begin(model, prompt);
    if (notes.length) notify(notes.join(" "), { id: "prompt", seconds: 10 });
  }

  /** @param {Prompt} prompt */
  function usePrompt(prompt) {
    waiting++;
    session.stop();
    session.act(() => {
      waiting--;
      const now = session.run.saved.prompt;
      return now.text === prompt.text && now.chat === prompt.chat ? null : begin(session.model, prompt);
    });
  }

  /** @param {ModelInfo} model */
  function switchModel(model) {
    session.stop();
    const prompt = promptForModel(box.get(), session.model, model);
    return new Promise((resolve, reject) => session.act(() => begin(model, prompt).then(resolve, reject)));
  }

  session.on("run", () => {
    const { model, run } = session;
    box.set(waiting ? box.get() : run.saved.prompt, model);
    picker.set(model.name);
    precision.textContent = model.precision;
  });

  const trim = () => usePrompt({ text: session.run.saved.prompt.text.replace(/ +$/, ""), chat: false });
  return {
    element: h(".prompt-bar", h(".row.model", picker.element, precision), box.element),
    flush: box.flush,
    removeSpace: button("Remove it", trim, { small: true }),
  };
}
