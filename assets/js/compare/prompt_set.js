// Two models on a set of prompts. It is long work, so it starts from a button, and not at every change.

import { call, stream } from "../lib/api.js";
import { prepareModel } from "../lib/controls/model_picker.js";
import { button, field, fileChooser, fill, h, segmented } from "../lib/dom.js";
import { outcomePanel } from "../lib/outcome.js";
import { listedModel } from "../lib/shell.js";
import { newTokens, otherModel } from "./modes.js";
import { repliesPanel } from "./replies.js";

const EXAMPLE = [
  { prompt: "What is the capital of Australia?", expect: "Canberra" },
  { prompt: "What is 12 times 12?", expect: "144" },
  { prompt: "Write a haiku about rain." },
  { prompt: "Explain what a token is, in one sentence." },
];
const FORMATS =
  "A prompt on each line, or JSON Lines or CSV with prompt or messages. A case may have expect: a regular " +
  "expression that its reply should hold.";
/** @type {[boolean, string][]} */
const READINGS = [
  [false, "text"],
  [true, "chat"],
];

/**
 * @param {CompareState} state
 * @param {CompareListeners} listeners
 * @returns {ComparePanel}
 */
export function promptSetMode(state, listeners) {
  const typed = (state.set ??= {
    prompts: EXAMPLE.map((each) => JSON.stringify(each)).join("\n"),
    chat: listedModel(state.model)?.chat ?? false,
    system: "",
  });
  const other = otherModel(state, listeners, "It may have another tokenizer, or run on a server.");
  const replies = repliesPanel();
  const outcome = outcomePanel(compare, replies.element);
  const status = h("span.help", { role: "status" });
  outcome.element.ariaBusy = "false";
  /** The request that the result below answers. */
  let answered = "";

  const request = () => ({ model: state.model, other: other.get(), new_tokens: state.promptsTokens, ...typed });

  /** @param {AbortSignal} signal @param {(text: string, fraction?: number) => void} update */
  async function compare(signal, update) {
    status.textContent = "";
    await other.sync();
    const sent = request();
    answered = JSON.stringify(sent);
    await prepareModel(sent.other, { signal });
    let isFirst = true;
    /** @param {Api.FractionDone | Api.ComparedSet} item */
    function onItem(item) {
      if ("fraction" in item) return update("Comparing…", item.fraction);
      outcome.fresh(item.notes);
      replies.draw(item, isFirst);
      isFirst = false;
    }
    await stream("compare/prompts", sent, onItem, { signal });
  }

  /** Work on controls that have moved since is stopped, and its result is dimmed. */
  function outdate() {
    if (!answered || answered === JSON.stringify(request())) return;
    outcome.cancel();
    outcome.outdate();
    outcome.element.ariaBusy = "false";
    status.textContent = "What is below is out of date. Compare again.";
  }

  /** @param {Partial<CompareState["set"]>} changes */
  function edit(changes) {
    Object.assign(typed, changes);
    system.hidden = !typed.chat;
    listeners.change();
  }

  /** @param {File} file */
  async function take(file) {
    try {
      area.value = (await call("compare/read_prompts", {}, { file })).text;
    } catch (error) {
      return fill(status, h("span.problem", `${file.name} was not read. ${error.message}`));
    }
    status.textContent = "";
    edit({ prompts: area.value });
  }

  /** @param {DragEvent} event */
  function ondrop(event) {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    take(event.dataTransfer.files[0]);
  }

  /** @type {HTMLTextAreaElement} */
  const area = h("textarea.mono", {
    ...{ rows: 4, wrap: "off", spellcheck: "false", value: typed.prompts, ondrop },
    oninput: () => edit({ prompts: area.value }),
  });
  /** @type {HTMLTextAreaElement} */
  const systemBox = h("textarea", { rows: 1, value: typed.system, oninput: () => edit({ system: systemBox.value }) });
  const system = field("System prompt", systemBox, "For each case that has none of its own.");
  system.hidden = !typed.chat;
  /** @type {HTMLInputElement} */
  const chooser = fileChooser(take);
  const actions = h(
    ".row",
    button("Compare", () => outcome.run(), { primary: true }),
    button("Choose a file…", () => chooser.click()),
    segmented("Read the prompts as", READINGS, typed.chat, (chat) => edit({ chat })).element,
    chooser,
    status,
  );
  const length = newTokens(state, listeners, "promptsTokens", 1, "Each model writes at most this many, greedily.", 32);
  return {
    options: h(".stack", other.element, length, system),
    element: h(".stack", h(".stack.prompt-set", field("Prompts", area, FORMATS), actions), outcome.element),
    outdate,
    update: () => other.sync().then(outdate, outcome.fail),
  };
}
