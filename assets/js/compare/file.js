// A logits file, and the answers to what it may leave open. The file stays in the browser and is sent each time.

import { ApiError } from "../lib/api.js";
import { field, h, select } from "../lib/dom.js";
import { config } from "../lib/shell.js";

const either = (yes, no) => [
  ["null", "work it out"],
  ["true", yes],
  ["false", no],
];

export function fileMode(state, change) {
  const hints = (state.hints ??= {});
  const set = (name, value) => ((hints[name] = value ?? undefined), change());

  function typed(name, label, help, type = "text") {
    const read = ({ value }) => (value.trim() === "" ? null : type === "number" ? Number(value) : value);
    const onchange = (event) => set(name, read(event.target));
    return field(label, h("input", { type, value: hints[name], spellcheck: "false", onchange }), help);
  }

  /** The options' values are JSON. */
  function chosen(name, label, options) {
    const value = name in hints && hints[name] !== undefined ? JSON.stringify(hints[name]) : options[0][0];
    return field(
      label,
      select(options, value, (json) => set(name, JSON.parse(json))),
    );
  }

  const strings = (...values) => values.map((value) => [JSON.stringify(value), value]);
  const chooser = h("input", { type: "file", onchange: () => change() });
  const layout = h(
    "details.more",
    { open: Object.values(hints).some((value) => value !== undefined) },
    h("summary", "How to read it"),
    h(
      ".stack",
      typed("ids", "token ids", "In place of the prompt, such as 5,17,5."),
      typed("start", "start", "The position of the first row; -1 for a row for each new token.", "number"),
      typed("batch", "batch", "Which text or beam, from 0.", "number"),
      typed("shape", "shape", "Of raw or flat data, such as -1,32000."),
      typed("key", "key", "The array or column that holds the logits."),
      chosen("dtype", "dtype of raw data", strings("float32", "float16", "bfloat16", "float64")),
      chosen("kind", "kind", [["null", "work it out"], ...strings("logits", "logprobs", "probs")]),
      chosen("header", "header", either("the first row names the columns", "none")),
      chosen("index", "index", either("the first column numbers the rows", "none")),
      chosen("decimal_comma", "decimal mark", either("comma", "point")),
      chosen("transpose", "transpose", [
        ["false", "no"],
        ["true", "the vocabulary runs down the rows"],
      ]),
    ),
  );

  async function request() {
    const [picked] = chooser.files;
    if (!picked) return null;
    const refuse = (error) => Promise.reject(new ApiError({ error, kind: "invalid" }));
    const limit = config.limits.upload_bytes;
    if (picked.size > limit)
      return refuse(`That file is over the ${limit / 2 ** 20} MB that this server takes. Save fewer positions.`);
    // A browser will not read a file that was written again after it was chosen.
    const file = await picked
      .arrayBuffer()
      .catch(() => refuse(`${picked.name} has changed or moved. Choose it again.`));
    return { file, body: { ...hints, name: picked.name } };
  }

  chooser.addEventListener("click", () => (chooser.value = "")); // Or choosing the same file again would do nothing.
  const help = ".npy, .npz, JSON, CSV, printed text or raw floats.";
  return { element: h(".stack", field("Logits file", chooser, help), layout), request };
}
