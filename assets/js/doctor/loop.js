// "Check my decode loop": names a loop's bug from its prompt's ids, or from the logits that it saved.

import { stream } from "../lib/api.js";
import { modelPicker, prepareModel } from "../lib/controls/model_picker.js";
import { button, field, fill, h, select, table } from "../lib/dom.js";
import { outcomePanel } from "../lib/outcome.js";
import { config, listedModel } from "../lib/shell.js";
import { loadState, saveState } from "../lib/store.js";
import { logitsInput, withFiles } from "../uploads/logits_input.js";
import { findingView } from "./verdict.js";

const TEMPLATE = [
  ["", "go by the ids"],
  ["yes", "should be there"],
  ["no", "is not wanted"],
];

/** A folded section. It loads no model until the visitor asks for a check. */
export function loopPanel() {
  /** @type {LoopState} */
  const state = {
    ids: "",
    prompt: "",
    chat: "",
    logits: { text: "", file: null, key: null, hints: {} },
    ...loadState("doctor-loop"),
  };
  const model = () => listedModel(state.model)?.name ?? config.models[0].name;
  const result = h(".stack", { "data-testid": "loop-verdict" });

  const outcome = outcomePanel(async (signal) => {
    await prepareModel(model());
    async function ask() {
      const request = {
        model: model(),
        logits: logits.isEmpty() ? null : await logits.key(),
        name: state.logits.file ?? "the pasted text",
        ids: state.ids,
        prompt: state.prompt,
        chat: state.chat ? state.chat === "yes" : null,
      };
      return stream("doctor/loop", request, () => {}, { signal });
    }
    const view = await withFiles([logits], ask);
    saveState("doctor-loop", state);
    fill(result, verdictOf(view));
    outcome.fresh();
  }, result);

  /** A verdict on other inputs must not stay on show. @param {Partial<LoopState>} [changes] */
  function change(changes) {
    Object.assign(state, changes);
    saveState("doctor-loop", state);
    outcome.cancel();
    outcome.element.ariaBusy = "false";
    outcome.fresh();
    fill(result);
  }

  /** @param {"ids" | "prompt"} name @param {string} placeholder */
  function box(name, placeholder) {
    /** @param {Event} event */
    const oninput = (event) => change({ [name]: /** @type {HTMLTextAreaElement} */ (event.target).value });
    return h("textarea.mono", { rows: 2, placeholder, spellcheck: "false", oninput }, state[name]);
  }

  // Typing in the box is reported after a pause, which may end after the visitor has pressed Check.
  let seen = "";
  const signature = () => JSON.stringify([state.logits.text, state.logits.file, state.logits.hints]);
  const logits = logitsInput({
    label: "Saved steps",
    placeholder: "Optional: a row of logits for each step, with the token ids. Paste it, or drop a file here.",
    onChange: () => (state.logits.file || signature() !== seen) && change(),
  });
  logits.show(state.logits);
  const check = () => {
    seen = signature();
    outcome.run();
  };
  const picker = modelPicker({
    value: model(),
    label: "The loop's model",
    onChange: ({ name }) => change({ model: name }),
  });

  return h(
    "details.loop",
    h("summary", h("h2", "Check my decode loop")),
    h(
      ".stack",
      h(
        "p.help",
        "Give the ids to check your prompt. Add the logits that your loop saved, and the model is asked which text or which bug gives them.",
      ),
      h(
        ".loop-fields",
        h(".field", h("strong", "Model"), picker.element),
        field(
          "Chat template",
          select(TEMPLATE, state.chat, (chat) => change({ chat })),
        ),
        field("Token ids that you fed", box("ids", "1, 9690, 198")),
        field("Text that they should spell", box("prompt", "Optional")),
      ),
      logits.element,
      h(".row", button("Check the loop", check, { primary: true })),
      outcome.element,
    ),
  );
}

/** @param {Api.LoopView} view */
function verdictOf({ verdict, summary, findings, source, rows, notes }) {
  /** @param {number | null} id @param {string} label */
  const token = (id, label) => (id === null ? "–" : h("span.mono", `${id} ${label}`));
  /** @param {Api.TokenPair | null} row */
  function cells(row) {
    if (!row) return ["…", "", "", ""];
    const mark = row.fed === row.expected ? "" : h("strong", { title: "differs" }, "≠");
    return [String(row.place ?? ""), token(row.fed, row.fed_label), mark, token(row.expected, row.expected_label)];
  }
  return [
    h(`p.callout${verdict === "correct" ? "" : ".warning"}`, { role: "status" }, summary),
    ...findings.map(findingView),
    rows.length > 0 && table(["at", "yours", "", source], rows.map(cells)),
    ...notes.map((note) => h("p.help", note)),
  ];
}
