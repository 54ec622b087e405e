// Comparing a model with a logits file: the box for the file, and fields that say which tokens its rows belong to.

import { field, h, select } from "../lib/dom.js";
import { KINDS, logitsInput } from "../uploads/logits_input.js";

/**
 * @param {CompareState} state
 * @param {CompareListeners} listeners
 * @returns {CompareMode<"file">}
 */
export function fileMode(state, { change, outdate }) {
  const saved = (state.source ??= { text: "", file: null, key: null, hints: {} });
  const placing = (state.placing ??= {});
  const box = logitsInput({
    label: "Logits",
    placeholder: "Paste numbers, or drop a file",
    onEdit: outdate,
    onChange: () => change(),
  });
  box.show(saved);
  /** @param {keyof CompareState["placing"]} name @param {string} value */
  const set = (name, value) => {
    placing[name] = value.trim() || undefined;
    change();
  };

  /** @param {keyof CompareState["placing"]} name @param {string} type @param {string} label @param {string} help */
  function typed(name, type, label, help) {
    /** @param {InputChange} event */
    const onchange = (event) => set(name, event.target.value);
    return field(label, h("input", { type, value: placing[name], spellcheck: "false", onchange }), help);
  }

  const element = h(
    ".stack",
    box.element,
    h(
      "details.more",
      { open: Object.values(placing).some(Boolean) },
      h("summary.help", "Which text it belongs to"),
      h(
        ".stack",
        typed("ids", "text", "Token ids", "In place of the prompt, such as 5,17,5."),
        typed(
          "start",
          "number",
          "Start",
          "The position of the first row. Leave it empty, and the usual ones are tried.",
        ),
        typed("batch", "number", "Batch", "Which text or beam, from 0."),
        field(
          "Input is",
          select(KINDS, placing.kind ?? "", (kind) => set("kind", kind)),
        ),
      ),
    ),
  );
  const request = async () =>
    box.isEmpty() ? null : { ...placing, name: saved.file ?? "The pasted text", key: await box.key() };
  return { element, request, sources: [box] };
}
