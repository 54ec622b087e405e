// The folded control for a JSON schema, regex, list of choices or grammar. What is typed is checked before it is used.

import { call, restartable } from "../api.js";
import { button, h, inlineField, select } from "../dom.js";
import { config } from "../shell.js";
import { EXAMPLES } from "./constraint_examples.js";
import { constraintOf, KINDS } from "./constraint_settings.js";

const HINTS = { json_schema: "", regex: "Spaces count.", choices: "One a line. Spaces count.", grammar: "" };

/**
 * A constraint as it is typed. In a choice, a line break is written \n.
 * @param {unknown} value
 */
function textOf(value) {
  if (Array.isArray(value)) return value.map((one) => one.replaceAll("\\", "\\\\").replaceAll("\n", "\\n")).join("\n");
  return typeof value === "string" ? value : JSON.stringify(value, null, 2);
}

/** @param {string} kind @param {string} text */
function parse(kind, text) {
  if (kind === "regex") return text.replace(/\n+$/, "");
  if (kind !== "choices") return text;
  const lines = text.split("\n").filter(Boolean);
  return lines.map((line) => line.replace(/\\([n\\])/g, (_, letter) => (letter === "n" ? "\n" : letter)));
}

/**
 * `set` shows the constraint among some settings, and fires no event. While `isEdited()`, what is typed is not in
 * use, and `apply()` uses it or throws.
 * @param {object} options
 * @param {() => string} options.model
 * @param {(constraint: Constraint) => unknown} options.onChange
 * @param {(example: ConstraintExample) => unknown} options.onExample
 */
export function constraintControl({ model, onChange, onExample }) {
  /** @type {Record<string, string>} What was last typed for each kind, so that trying another loses nothing. */
  const drafts = {};
  let inUse = "{}";
  /** What the box held when that came into use. It may be spelt another way. */
  let applied = "{}";
  const badge = h("span.badge");
  const help = h("span.help");
  const problem = h("p.problem", { role: "alert" });
  /** @type {HTMLTextAreaElement} */
  const area = h("textarea.mono", { rows: 7, spellcheck: "false", "aria-label": "The constraint's text" });
  const editor = h(
    ".stack",
    area,
    h(
      ".row",
      button("Apply", () => tryToApply(), { small: true }),
      help,
    ),
  );
  const kinds = [["", "none"], ...KINDS.map((name) => [name, config.specs[name].label])];
  const kind = select(kinds, "", () => {
    showEditor();
    tryToApply();
  });
  area.addEventListener("input", () => (drafts[kind.value] = area.value));
  area.addEventListener("change", () => tryToApply());

  function showEditor() {
    editor.hidden = !kind.value;
    problem.textContent = "";
    area.value = drafts[kind.value] ?? "";
    const name = KINDS.find((known) => known === kind.value);
    help.textContent = name ? `${config.specs[name].help} ${HINTS[name]}` : "";
  }

  /** @param {Constraint} constraint */
  function use(constraint) {
    inUse = JSON.stringify(constraint);
    const [name] = Object.keys(constraint);
    badge.textContent = name ? config.specs[name].label : "";
  }

  /** @returns {Constraint} */
  const typed = () => (kind.value && area.value ? { [kind.value]: parse(kind.value, area.value) } : {});

  /** Throws if what is typed cannot be used. */
  const apply = restartable(async (signal) => {
    const constraint = typed();
    try {
      if (area.value) await call("explore/check_constraint", { model: model(), settings: constraint }, { signal });
    } catch (error) {
      const standing = inUse === "{}" ? "" : " The earlier constraint is still in use.";
      if (!signal.aborted) problem.textContent = error.message + standing;
      throw error;
    }
    if (signal.aborted) return;
    problem.textContent = "";
    const isNew = inUse !== JSON.stringify(constraint);
    use(constraint);
    applied = JSON.stringify(constraint);
    if (isNew) onChange(constraint);
  });
  const tryToApply = () => apply().catch(() => {}); // The control shows what is wrong.

  /** @param {Constraint} constraint */
  function show(constraint) {
    apply.cancel();
    use(constraint);
    const [[name, value] = ["", ""]] = Object.entries(constraint);
    kind.value = name;
    drafts[name] = textOf(value);
    showEditor();
    applied = JSON.stringify(typed());
  }

  /** @param {ConstraintExample} example */
  const exampleButton = (example) => {
    const load = () => {
      show(example.constraint);
      onExample(example);
    };
    return button(example.title, load, { small: true });
  };
  const kindField = inlineField("kind of constraint", kind);
  const examples = h(".row", h("span.help", "Examples:"), EXAMPLES.map(exampleButton));
  showEditor();
  return {
    element: h(
      "details.constraint",
      h("summary", "Constraint ", badge),
      h(".stack", examples, kindField, editor, problem),
    ),
    isEdited: () => applied !== JSON.stringify(typed()),
    apply: () => apply(),
    /** @param {Api.SettingValues} settings */
    set(settings) {
      if (inUse !== JSON.stringify(constraintOf(settings))) show(constraintOf(settings));
    },
  };
}
