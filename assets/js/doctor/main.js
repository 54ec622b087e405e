// The Doctor tab: its state, its layout, and when the server is asked.

import { call } from "../lib/api.js";
import { samplerPanel } from "../lib/controls/sampler_panel.js";
import { codeBlock, fill, h, segmented, select } from "../lib/dom.js";
import { notify, showError } from "../lib/notices.js";
import { loadState, saveState } from "../lib/store.js";
import { logitsInput, withFiles } from "../uploads/logits_input.js";
import { answerIn } from "./answer.js";
import { contextPanel } from "./context.js";
import { EXAMPLES } from "./examples.js";
import { explanationPanel } from "./explanation.js";
import { loopPanel } from "./loop.js";
import { verdictPanel } from "./verdict.js";

const VERSION = 1;
const OUTPUTS = [
  ["probs", "probabilities"],
  ["logits", "processed logits"],
  ["tokens", "drawn token ids"],
];
/** @type {[string, string][]} */
const LANGUAGES = [
  ["numpy", "numpy"],
  ["csharp", "C#"],
  ["js", "JavaScript"],
];

/**
 * @param {DoctorExample} example
 * @returns {DoctorState}
 */
function stateOf({ logits, output = "", outputIs = "probs", history = "", settings = {} }) {
  /** @param {string} text */
  const box = (text) => ({ text, file: null, key: null, hints: {} });
  return {
    version: VERSION,
    logits: box(logits),
    output: box(output),
    outputIs,
    place: { kind: "", tokenizer: "", batch: 0, position: null, settings, history, prompt_length: 0 },
    chart: { top: 10, scale: "prob" },
    language: "numpy",
  };
}

/** @param {DoctorState} state */
const exampleIn = ({ logits }) => EXAMPLES.find((example) => !logits.file && example.logits === logits.text);

/** @param {HTMLElement} root */
export function start(root) {
  const stored = loadState("doctor");
  let state = stored?.version === VERSION ? stored : stateOf(EXAMPLES[0]);
  /** The example that the logits box holds. */
  let example = exampleIn(state);

  function save() {
    if (saveState("doctor", state)) return;
    // The text is too long for the browser's storage. Store only the server's key for it, as is done for a file.
    /** @param {LogitsInputState} box */
    const short = (box) =>
      box.text.length > 100_000 ? { ...box, text: "", file: box.file ?? "the pasted text" } : box;
    saveState("doctor", { ...state, logits: short(state.logits), output: short(state.output) });
  }

  let isExplained = false;

  async function drawExplanation() {
    if (logits.isEmpty()) return explanation.fail("Paste logits, or choose a file of them.", false);
    const ask = async () => call("doctor/view", { logits: await logits.key(), ...state.place, ...state.chart });
    try {
      explanation.draw(await withFiles([logits], ask));
      isExplained = true;
    } catch (error) {
      explanation.fail(/** @type {Error} */ (error).message);
      isExplained = false;
    }
  }

  async function drawVerdict() {
    if (logits.isEmpty() || output.isEmpty()) return verdict.say();
    if (!isExplained)
      return verdict.say("There is no verdict until the problem with the logits or settings is solved.");
    async function ask() {
      const given = await (state.outputIs === "tokens" ? output.ids() : output.key());
      return call("doctor/verdict", {
        logits: await logits.key(),
        ...state.place,
        output: given,
        output_is: state.outputIs,
      });
    }
    await withFiles([logits, output], ask).then(verdict.draw, (error) => verdict.say(error.message));
  }

  async function drawCode() {
    const request = { settings: state.place.settings, language: state.language };
    const problem = (/** @type {Error} */ error) => h("p.callout.warning", error.message);
    fill(code, await call("doctor/code", request).then(codeBlock, problem));
  }

  const outdate = () => {
    explained.outdate();
    judged.outdate();
  };
  const refresh = () => {
    save();
    outdate();
    explained.refresh().then(judged.refresh).then(save).catch(showError);
  };
  /** @param {Partial<DoctorPlace>} changes */
  const move = (changes) => {
    Object.assign(state.place, changes);
    refresh();
  };
  const rejudge = () => {
    save();
    judged.refresh().then(save).catch(showError);
  };
  const recode = () => {
    save();
    coded.refresh().catch(showError);
  };

  function newLogits() {
    if (example && !exampleIn(state)) {
      leave(example);
      example = undefined;
    }
    move({ batch: 0, position: null });
  }

  /**
   * An example's output, settings and history say nothing about the visitor's own logits. What they changed stays.
   * @param {DoctorExample} example
   */
  function leave({ output: text, history, settings = {} }) {
    const { place } = state;
    if (state.output.text === text && !state.output.file) {
      output.show(Object.assign(state.output, { text: "", key: null }));
    }
    if (place.history === history) place.history = "";
    const inherited = new Map(Object.entries(settings));
    const own = Object.entries(place.settings).filter(([name, value]) => inherited.get(name) !== value);
    place.settings = Object.fromEntries(own);
    context.show(place);
    sampler.set(place.settings);
    recode();
  }

  const examples = select(
    ["Examples…", ...EXAMPLES.map(({ title }) => title)],
    "Examples…",
    (title) => {
      examples.value = "Examples…";
      const before = state;
      /** @param {DoctorState} next */
      const open = (next) => {
        state = next;
        show();
      };
      open({
        ...stateOf(EXAMPLES.find((example) => example.title === title) ?? EXAMPLES[0]),
        language: state.language,
      });
      if (!exampleIn(before)) {
        notify("The example has replaced your numbers.", { action: ["Undo", () => open(before)], seconds: 20 });
      }
    },
    { "aria-label": "Examples" },
  );
  const outputIs = select(
    OUTPUTS,
    null,
    (value) => {
      state.outputIs = /** @type {OutputKind} */ (value);
      rejudge();
    },
    {
      "aria-label": "The output is",
    },
  );
  const logits = logitsInput({
    label: "Your logits",
    placeholder:
      "Paste numbers, CSV, JSON, a printed tensor or a server's response, or drop a .npy, .npz or raw float32 file here.",
    controls: examples,
    tokenizer: () => state.place.tokenizer,
    onEdit: outdate,
    onChange: newLogits,
  });
  const output = logitsInput({
    label: "Your sampler's output",
    placeholder: "Optional: one number for each token, or the ids that it drew.",
    controls: outputIs,
    onEdit: () => judged.outdate(),
    onChange: rejudge,
  });
  const context = contextPanel(move, outdate);
  const sampler = samplerPanel({
    groups: ["cuts", "penalties", "shape"],
    seed: false,
    onInput: (settings) => {
      state.place.settings = settings;
      judged.outdate();
      coded.outdate();
      explained.refresh().catch(showError);
    },
    onChange: () => {
      refresh();
      recode();
    },
  });
  const explanation = explanationPanel({
    place: () => ({ logits: state.logits.key, ...state.place }),
    onMove: move,
    onOptions: (chart) => {
      state.chart = chart;
      save();
      explained.refresh().catch(showError);
    },
  });
  const verdict = verdictPanel();
  const language = segmented("Language", LANGUAGES, state.language, (value) => {
    state.language = value;
    recode();
  });
  const code = h("div");
  const explained = answerIn([explanation.element], drawExplanation);
  const judged = answerIn([verdict.headline, verdict.element], drawVerdict);
  const coded = answerIn([code], drawCode);

  function show() {
    example = exampleIn(state);
    logits.show(state.logits);
    output.show(state.output);
    outputIs.value = state.outputIs;
    context.show(state.place);
    sampler.set(state.place.settings);
    explanation.setOptions(state.chart);
    refresh();
    recode();
  }

  output.element.append(verdict.headline);
  fill(
    root,
    h(".halves", logits.element, output.element),
    h(
      ".workbench",
      explanation.element,
      h("aside.card.stack", context.top, sampler.element, context.bottom),
      h(
        ".below.stack",
        verdict.element,
        loopPanel(),
        h(
          "section.stack",
          { "aria-label": "Code" },
          h(".row.spread", h("h2", "These settings as code"), language.element),
          code,
        ),
      ),
    ),
  );
  show();
}
