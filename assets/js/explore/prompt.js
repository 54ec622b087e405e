// The model, the prompt and the examples.

import { modelPicker } from "../lib/controls/model_picker.js";
import { promptBox, promptForModel } from "../lib/controls/prompt_box.js";
import { button, h } from "../lib/dom.js";
import { notify } from "../lib/notices.js";
import { earlierRunsMenu } from "./earlier_runs.js";

/** @import { Session } from "./session.js" */

const PARTS = /** @type {const} */ (["text", "chat", "system", "reply", "options"]);

/**
 * `flush()` applies what has been typed, so that no action uses the old prompt.
 * @param {Session} session
 */
export function promptBar(session) {
  let waiting = 0; // How many typed prompts are still in the action queue.
  const box = promptBox((prompt) => usePrompt(prompt), { takesEarlier: false, beside: earlierRunsMenu(session) });
  const picker = modelPicker({ onChange: switchModel });
  const precision = h("span.badge", { title: "The precision that this model runs in." });

  /**
   * @param {Api.ModelDetails} model
   * @param {RunPrompt} prompt
   */
  async function begin(model, prompt) {
    const { notes } = await session.begin(model, prompt);
    if (notes.length) notify(notes.join(" "), { id: "prompt", seconds: 10 });
  }

  /**
   * The same prompt again, as Enter sends it, goes back to its end and keeps the branches.
   * @param {RunPrompt} prompt
   */
  function usePrompt(prompt, { rewind = true } = {}) {
    waiting++;
    session.stop();
    session.act(() => {
      waiting--;
      const now = session.run.saved.prompt;
      const isUsable = !now.chat || session.run.saved.conversations;
      if (!isUsable || PARTS.some((part) => now[part] !== prompt[part])) return begin(session.model, prompt);
      return rewind && session.rewind();
    });
  }

  /** @param {Api.ModelDetails} model */
  function switchModel(model) {
    session.stop();
    const prompt = promptForModel(box.get(), session.model, model);
    return new Promise((resolve, reject) => session.act(() => begin(model, prompt).then(resolve, reject)));
  }

  session.on("run", () => {
    const { model, run } = session;
    box.setModel(model);
    if (!waiting) box.set(run.saved.prompt);
    picker.set(model.name);
    precision.textContent = model.precision;
  });

  const trim = () => usePrompt({ text: session.run.saved.prompt.text.replace(/ +$/, ""), chat: false });
  return {
    element: h(".prompt-bar", h(".row.model", picker.element, precision), box.element),
    flush: () => {},
    removeSpace: button("Remove it", trim, { small: true }),
  };
}
