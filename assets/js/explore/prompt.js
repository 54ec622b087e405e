// The model, the prompt and the examples.

import { button, fill, h, segmented } from "../lib/dom.js";
import { notify } from "../lib/notices.js";
import { modelPicker } from "../lib/picker.js";

const PAUSE_MS = 600;
const FALLBACK = { text: "Once upon a time", chat: false };

export const firstExample = (model) =>
  model.ids_only ? { text: "1 2 3", chat: false } : (model.examples[0] ?? FALLBACK);

/** Returns `{element, flush}`. `flush()` applies what has been typed, so that an action never acts on the old prompt. */
export function promptBar(session) {
  let chat = false;
  let timer = null;
  const area = h("textarea", { rows: 1, spellcheck: "false", "aria-label": "Prompt", placeholder: "Type a prompt" });
  const mode = segmented(
    "Read the prompt as",
    [
      [false, "text"],
      [true, "chat"],
    ],
    false,
    (value) => ((chat = value), apply()),
  );
  const examples = h("select", { "aria-label": "Examples", onchange: useExample });
  const picker = modelPicker({ onChange: switchModel });
  const precision = h("span.badge", { title: "The precision that this model runs in." });

  async function begin(model, prompt) {
    const { notes } = await session.begin(model, prompt);
    if (notes.length) notify(notes.join(" "), { id: "prompt", seconds: 10 });
  }

  function apply() {
    clearTimeout(timer);
    timer = null;
    session.stop();
    const prompt = { text: area.value, chat };
    return session.act(() => {
      const now = session.run.saved.prompt;
      return now.text === prompt.text && now.chat === prompt.chat ? null : begin(session.model, prompt);
    });
  }

  function setPrompt(prompt) {
    [area.value, chat] = [prompt.text, prompt.chat];
    mode.set(chat);
  }

  function useExample() {
    setPrompt(session.model.examples[examples.value]);
    examples.value = "";
    apply();
  }

  function switchModel(model) {
    session.stop();
    const keeps = model.ids_only === session.model.ids_only;
    const prompt = keeps ? { text: area.value, chat: chat && model.chat } : firstExample(model);
    return new Promise((resolve, reject) => session.act(() => begin(model, prompt).then(resolve, reject)));
  }

  area.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(apply, PAUSE_MS);
  });
  area.addEventListener("change", apply);
  area.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    apply();
  });

  session.on("run", () => {
    const { model, run } = session;
    if (timer === null) setPrompt(run.saved.prompt); // Otherwise the visitor has typed on.
    picker.set(model.name);
    precision.textContent = model.precision;
    mode.inputs[1].disabled = !model.chat;
    mode.element.title = model.chat
      ? "Chat sends it as a user's turn, in the model's template."
      : (model.missing.chat ?? "");
    area.title = model.ids_only ? "This model has no tokenizer: type token ids." : "Shift+Enter starts a new line.";
    const options = model.examples.map(({ text, chat }, index) =>
      h("option", { value: index }, `${chat ? "chat: " : ""}${text}`),
    );
    fill(examples, h("option", { value: "" }, "Examples"), options);
    examples.hidden = !options.length;
  });

  const trim = () => ((area.value = area.value.replace(/ +$/, "")), apply());
  return {
    element: h(
      ".prompt-bar",
      h(".row.model", picker.element, precision),
      h(".row.prompt", area, mode.element, examples),
    ),
    flush: () => timer !== null && apply(),
    removeSpace: button("Remove it", trim, { small: true }),
  };
}
