// What the numbers alone do not say: the tokenizer, what kind of numbers they are, and the tokens so far.

import { debounced } from "../lib/api.js";
import { button, fileChooser, h, inlineField, select } from "../lib/dom.js";
import { config } from "../lib/shell.js";
import { idsIn, KINDS } from "../uploads/logits_input.js";

const OTHER = "\0other";

/**
 * The panel comes in two halves, `top` and `bottom`, which go either side of the sampler's controls.
 * @param {(changes: Partial<DoctorPlace>) => unknown} onChange
 * @param {() => unknown} onEdit Fires at each key, before the pause after which `onChange` does.
 */
export function contextPanel(onChange, onEdit) {
  const report = debounced(() => onChange({ history: history.value, prompt_length: readPromptLength() }));
  function oninput() {
    onEdit();
    report();
  }

  const names = config.models.map((model) => model.name).filter((name, _, all) => !isInt8Twin(name, all));
  const choices = [["", "none: show ids"], ...names, ...(config.hosted ? [] : [[OTHER, "another…"]])];
  const tokenizer = select(choices, "", (name) => {
    path.hidden = name !== OTHER;
    if (path.hidden) onChange({ tokenizer: name });
    else {
      usePath();
      path.focus();
    }
  });
  const usePath = () => onChange({ tokenizer: path.value.trim().replace(/^["']|["']$/g, "") });
  /** @type {HTMLInputElement} */
  const path = h("input", {
    type: "text",
    placeholder: "./tokenizer.json, a folder or owner/name",
    "aria-label": "Path or repo id of the tokenizer",
    onchange: usePath,
  });
  const kind = select(KINDS, "", (value) => onChange({ kind: value }));
  /** @type {HTMLInputElement} */
  const history = h("input.mono", {
    type: "text",
    placeholder: "none",
    oninput: () => {
      fileProblem.hidden = true;
      oninput();
    },
  });
  /** @type {HTMLInputElement} */
  const chooser = fileChooser(takeHistory);
  const fileProblem = h("p.callout.warning", { role: "alert", hidden: true });
  const choose = button("History from a file…", () => chooser.click(), { small: true });

  /** @param {File} file */
  async function takeHistory(file) {
    try {
      history.value = await idsIn(file);
      fileProblem.hidden = true;
      onChange({ history: history.value });
    } catch (error) {
      fileProblem.textContent = `${file.name} was not used. ${/** @type {Error} */ (error).message}`;
      fileProblem.hidden = false;
    }
  }

  const readPromptLength = () => Math.max(Math.round(Number(promptLength.value)), 0);
  /** @type {HTMLInputElement} */
  const promptLength = h("input", {
    type: "number",
    min: 0,
    oninput,
    onchange: () => (promptLength.value = String(readPromptLength())),
  });

  /** @param {DoctorPlace} place */
  function show(place) {
    fileProblem.hidden = true;
    path.hidden = !place.tokenizer || names.includes(place.tokenizer);
    [tokenizer.value, path.value] = path.hidden ? [place.tokenizer, ""] : [OTHER, place.tokenizer];
    [kind.value, history.value, promptLength.value] = [place.kind, place.history, String(place.prompt_length)];
  }

  return {
    top: h(".stack", inlineField("tokenizer", tokenizer), path),
    bottom: h(
      ".stack",
      inlineField("history", history, "The ids so far, for the penalties, such as 5, 17, 5."),
      h(".row", choose, chooser),
      fileProblem,
      inlineField("in prompt", promptLength, "How many of those ids are the prompt."),
      inlineField("input is", kind, "Set this if the guess is wrong."),
    ),
    show,
  };
}

/**
 * @param {string} name
 * @param {string[]} all
 */
const isInt8Twin = (name, all) => name.endsWith(" (int8)") && all.includes(name.slice(0, -" (int8)".length));
