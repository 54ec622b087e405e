// A logits file, taken in as on the Doctor tab, and where in the text its rows belong.

import { field, h, select } from "../lib/dom.js";
import { KINDS, logitsInput } from "../uploads/logits_input.js";

/**
 * @param {CompareState} state
 * @param {CompareChange} change
 * @returns {CompareMode}
 */
export function fileMode(state, change) {
  const saved = (state.source ??= { text: "", file: null, key: null, hints: {} });
  const placing = (state.placing ??= {});
  const box = logitsInput({ label: "Logits", placeholder: "Paste numbers, or drop a file", onChange: () => change() });
  box.show(saved);
  const set = (name, value) => {
    placing[name] = value.trim() || undefined;
    change();
  };

  function typed(name, type, label, help) {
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
        typed("start", "number", "Start", "The position of the first row; -1 for a row for each new token."),
        typed("batch", "number", "Batch", "Which text or beam, from 0."),
        field(
          "Kind of numbers",
          select(KINDS, placing.kind ?? "", (kind) => set("kind", kind)),
        ),
      ),
    ),
  );
  const request = async () =>
    box.isEmpty() ? null : { ...placing, name: saved.file ?? "The pasted text", key: await box.key() };
  return { element, request, sources: [box] };
}
