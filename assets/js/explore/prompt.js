// The model, the prompt and the examples.

import { modelPicker } from "../lib/controls/model_picker.js";
import { promptBox, promptForModel } from "../lib/controls/prompt_box.js";
import { button, h } from "../lib/dom.js";
import { same } from "../lib/same.js";
import { earlierRunsMenu } from "./earlier_runs.js";
import { begin } from "./opening.js";
import { firstMessages, promptInView } from "./turns.js";

/** @import { Session } from "./session.js" */

const PARTS = /** @type {const} */ (["text", "chat", "system", "reply", "options"]);
/** @param {Prompt} first @param {Prompt} second */
const isSamePrompt = (first, second) => PARTS.every((part) => (first[part] ?? "") === (second[part] ?? ""));

/** @param {Session} session */
export function promptBar(session) {
  /** What the box held when the text in view was made from it. @type {Prompt | null} */
  let inUse = null;
  /** The typed prompt that is being read. @type {Prompt | null} */
  let reading = null;
  const box = promptBox(() => session.act(retry), {
    onEnter,
    takesEarlier: false,
    beside: earlierRunsMenu(session),
  });
  const picker = modelPicker({ onChange: switchModel });
  const precision = h("span.badge", { title: "The precision that this model runs in." });
  const isEdited = () => !same(box.get(), inUse);

  /** Choosing a run's audio again changes no prompt, but gives the server what it lacked. */
  function retry() {
    if (session.stale instanceof Error) session.refresh();
  }

  /** @param {Prompt} prompt */
  function show(prompt) {
    box.set(prompt);
    inUse = box.get();
    session.setPromptUnused(false);
  }

  /** Start a run from the box, which keeps whatever is typed meanwhile. */
  async function read() {
    reading = box.get();
    try {
      await begin(session, session.model, reading);
    } finally {
      session.setPromptUnused(inUse !== reading);
      reading = null;
    }
  }
  session.typedInputs.push(() => (isEdited() ? read() : session.setPromptUnused(false)));

  /** The same prompt again goes back to its end and keeps the branches. The keys then step, as a click would. */
  function onEnter() {
    session.emit("submitted");
    session.act(() => {
      const { prompt, conversations } = session.run.saved;
      return isSamePrompt(prompt, box.get()) && (!prompt.chat || conversations) ? session.rewind() : read();
    });
  }

  /** A conversation goes with it, up to the user's last message. @param {Api.ModelDetails} model */
  async function switchModel(model) {
    await session.replace(async () => {
      const prompt = isEdited() ? box.get() : await promptInView(session);
      await begin(session, model, promptForModel(prompt, session.model, model));
    });
    picker.set(session.model.name);
  }

  session.on("run", () => {
    const { model, run } = session;
    box.setModel(model);
    if (reading) inUse = reading;
    else show(run.saved.prompt);
    picker.set(model.name);
    precision.textContent = model.precision;
  });
  // A branch or an edit may have rewritten the first message.
  session.on("decoded", () => {
    const turns = session.decoded?.turns;
    if (!turns || isEdited()) return;
    const prompt = firstMessages(session.run.saved.prompt, turns);
    if (!isSamePrompt(prompt, box.get())) show(prompt);
  });

  function removeSpace() {
    box.set({ text: box.get().text.replace(/ +$/, ""), chat: false });
    session.act(() => {});
  }
  const putBack = () => session.replace(() => inUse && show(inUse));
  return {
    elements: [h(".row.model", picker.element, precision), box.element],
    buttons: {
      removeSpace: button("Remove it", removeSpace, { small: true }),
      putBack: button("Restore the earlier prompt", putBack, { small: true }),
    },
  };
}
