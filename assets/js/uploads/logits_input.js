// A box for numbers: pasted, chosen as a file, or dropped on it.

import { call, debounced, retryIfForgotten } from "../lib/api.js";
import { button, field, fileChooser, h, select } from "../lib/dom.js";
import { config } from "../lib/shell.js";

/** @type {ReadingHints} */
const DEFAULTS = { dtype: "float32", transpose: false };
/** What the numbers may be, as the options of a `select`. */
export const KINDS = [
  ["", "work it out"],
  ["logits", "logits"],
  ["logprobs", "log-probabilities"],
  ["probs", "probabilities"],
];

/**
 * Call `show` first: the box writes into the state that it gets.
 * @param {object} options
 * @param {string} options.label
 * @param {string} options.placeholder
 * @param {Child} [options.controls]
 * @param {() => string} [options.tokenizer] The name of the one chosen, whose size tells the shape of raw bytes.
 * @param {() => unknown} [options.onEdit] Fires at each key, since what was read is then out of date.
 * @param {() => unknown} options.onChange Fires when there is something new to read.
 */
export function logitsInput({ label, placeholder, controls, tokenizer, onEdit, onChange }) {
  /** @type {LogitsInputState} */
  let saved;
  /** @type {File | null} */
  let file = null;
  const report = debounced(onChange);
  const area = h("textarea.mono", { rows: 3, placeholder, spellcheck: "false", "aria-label": label, oninput });
  /** @type {HTMLInputElement} */
  const chooser = fileChooser(take);
  const name = h("span.mono");
  const remove = button("Remove", () => take(null), { small: true, "aria-label": `Remove the file of ${label}` });
  const chosen = h(".chosen-file.row", name, remove);
  const options = readingOptions((hints) => {
    Object.assign(saved, { hints, key: null });
    onChange();
  });
  const choose = button("Choose a file…", () => chooser.click(), {
    small: true,
    "aria-label": `${label}: choose a file`,
  });

  /** @param {InputEvent} event */
  function oninput(event) {
    if (event.inputType === "insertFromPaste" && !options.isOpen()) clearHints();
    Object.assign(saved, { text: area.value, key: null });
    onEdit?.();
    report();
  }

  /** @param {File | null | undefined} next */
  function take(next) {
    // Options describe one input. They are kept only if they are in view and were set before any file was chosen.
    if (saved.file ? saved.file !== next?.name : !options.isOpen()) clearHints();
    file = next ?? null;
    Object.assign(saved, { file: file?.name ?? null, key: null });
    const hadFocus = document.activeElement === remove;
    render();
    if (hadFocus) area.focus();
    onChange();
  }

  function clearHints() {
    saved.hints = {};
    options.set(saved.hints);
  }

  /** @param {DragEvent} event */
  function ondrop(event) {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    take(event.dataTransfer.files[0]);
  }

  function render() {
    [area.hidden, chosen.hidden, name.textContent] = [Boolean(saved.file), !saved.file, saved.file];
  }

  function content() {
    if (saved.file && !file) throw new Error(`${saved.file} is no longer in memory. Choose it again.`);
    const blob = file ?? new Blob([saved.text]);
    const limit = config.limits.upload_bytes;
    if (blob.size > limit) throw new Error(`This page takes at most ${limit / 2 ** 20} MB. Save fewer positions.`);
    return blob;
  }

  /** The name under which the server keeps the numbers. They are sent only if it does not have them yet. */
  async function key() {
    if (saved.key) return saved.key;
    const [box, sent] = [saved, { ...saved, blob: file }];
    const request = { name: saved.file ?? "", tokenizer: tokenizer?.() ?? "", ...saved.hints };
    const answer = await call("doctor/read", request, { file: content() });
    if (box.text === sent.text && box.hints === sent.hints && file === sent.blob) box.key = answer.key;
    return answer.key;
  }

  /** @param {LogitsInputState} next */
  function show(next) {
    [saved, file, area.value] = [next, null, next.text];
    options.set(saved.hints);
    render();
  }

  const element = h(
    ".source",
    { role: "group", "aria-label": `${label} input`, ondrop, ondragover: (event) => event.preventDefault() },
    h(".row.spread", h("h3", label), h(".row", controls, choose, chooser)),
    area,
    chosen,
    options.element,
  );
  const isEmpty = () => !saved.file && !saved.text.trim();
  const ids = async () => (saved.file ? idsIn(content()) : saved.text);
  return { element, key, show, isEmpty, ids, forget: () => (saved.key = null) };
}

/**
 * The token ids in a .npy or text file, as they would be typed.
 * @param {Blob} file
 */
export function idsIn(file) {
  return call("doctor/ids", {}, { file });
}

/**
 * Controls for what a file may leave open. The server's advice names them: see `CONTROLS` in playground/medium.py.
 * @param {(hints: ReadingHints) => unknown} onChange
 */
function readingOptions(onChange) {
  /** @type {ReadingHints} */
  let hints = {};
  /** @type {(() => unknown)[]} */
  const setters = [];
  /** @type {Record<string, string>} */
  const labels = {};
  /** @param {string} name @param {ReadingHints[string]} value */
  function change(name, value) {
    hints = { ...hints, [name]: value };
    summarise();
    onChange(hints);
  }

  const summary = h("summary.help");
  /** The options that are set are named even while their controls are folded away. */
  function summarise() {
    const isSet = (/** @type {string} */ name) => ![undefined, null, "", DEFAULTS[name]].includes(hints[name]);
    const names = Object.keys(hints)
      .filter(isSet)
      .map((name) => labels[name].toLowerCase());
    summary.textContent = `How to read it${names.length ? ` (set: ${names.join(", ")})` : ""}`;
  }

  /** @param {string} name @param {string} label @param {string} placeholder */
  function typed(name, label, placeholder) {
    /** @type {HTMLInputElement} */
    const input = h("input", { type: "text", placeholder, onchange: () => change(name, input.value) });
    setters.push(() => (input.value = String(hints[name] ?? "")));
    labels[name] = label;
    return field(label, input);
  }

  /** @param {string} name @param {string} label @param {[value: ReadingHints[string], text: string][]} pairs */
  function chosen(name, label, pairs) {
    const texts = pairs.map(([, text]) => text);
    const list = select(texts, texts[0], (text) => change(name, pairs[texts.indexOf(text)][0]));
    setters.push(() => (list.value = pairs.find(([value]) => value === hints[name])?.[1] ?? texts[0]));
    labels[name] = label;
    return field(label, list);
  }

  /** @param {string} yes @param {string} no @returns {[boolean | null, string][]} */
  const either = (yes, no) => [
    [null, "work it out"],
    [true, yes],
    [false, no],
  ];
  /** @type {[string, string][]} */
  const dtypes = ["float32", "float16", "bfloat16", "float64"].map((dtype) => [dtype, dtype]);
  const fields = [
    typed("shape", "Shape", "1,1,32000"),
    chosen("dtype", "Raw bytes", dtypes),
    typed("key", "Name", "logits"),
    chosen("header", "First row", either("a header", "numbers")),
    chosen("index", "First column", either("token ids", "no token ids")),
    chosen("decimal_comma", "Decimals", either("after a comma", "after a point")),
    chosen("transpose", "Tokens run", [
      [false, "along the rows"],
      [true, "down the columns"],
    ]),
  ];
  /** @type {HTMLDetailsElement} */
  const element = h("details.reading", summary, h(".fields", fields));
  return {
    element,
    isOpen: () => element.open,
    /** @param {ReadingHints} next */
    set: (next) => {
      hints = next;
      summarise();
      setters.forEach((setter) => setter());
    },
  };
}

/**
 * Run `work()`. If the server has forgotten the files, run it once more and send them again.
 * @template T
 * @param {LogitsInput[]} inputs
 * @param {() => Promise<T>} work
 */
export function withFiles(inputs, work) {
  return retryIfForgotten(work, () => inputs.forEach((input) => input.forget()));
}
