// What the visitor can change in a lesson.

import { debounced } from "../lib/api.js";
import { integerBetween } from "../lib/controls/integer_sliders.js";
import { settingError, settingSlider, slider } from "../lib/controls/slider.js";
import { button, field, h } from "../lib/dom.js";
import { showError } from "../lib/notices.js";

const TYPING_PAUSE = 500;

/**
 * Returns the function that makes a control by its name: "prompt", "seed", a setting, or a slider of the lesson's own.
 * @param {{chat: boolean, own_sliders?: Record<string, Api.OwnSlider>}} lesson
 * @param {{prompt: string}} chosen
 * @param {Api.SettingValues} values The seed and the sliders are written here.
 * @param {LessonActions} actions
 * @returns {(name: string) => HTMLElement}
 */
export const controlMaker = (lesson, chosen, values, actions) => (name) => {
  if (name === "prompt") return field(lesson.chat ? "prompt, as a chat message" : "prompt", promptBox(chosen, actions));
  if (name === "seed") return seedBox(values, actions.settle);
  const [own, options] = [lesson.own_sliders?.[name], bound(values, name, actions)];
  if (!own) return settingSlider(name, options).element;
  const { low: min, high: max, whole } = own.range;
  const validate = whole ? integerBetween(min, max) : undefined;
  const { element, set } = slider({ ...own, min, max, validate, ...options });
  function roll() {
    const rolled = Math.floor(Math.random() * 1000) / 1000;
    Reflect.set(values, name, rolled);
    set(rolled);
    actions.settle();
  }
  return name === "random_number" ? h(".stack", element, h(".row", button("Roll", roll, { small: true }))) : element;
};

/**
 * A pitfall's own slider.
 * @param {Api.LessonSlider} dial
 * @param {Api.LessonChoices} chosen
 * @param {LessonActions} actions
 */
export function dialSlider({ label, help, low: min, high: max }, chosen, actions) {
  const validate = integerBetween(min, max);
  const { element } = slider({ label, help, min, max, step: 1, validate, ...bound(chosen, "amount", actions) });
  const stops = Array.from({ length: max - min + 1 }, (_, index) => h("span", min + index));
  if (stops.length <= 10) element.querySelector("[type=range]")?.after(h(".stops", { "aria-hidden": true }, stops));
  return element;
}

/**
 * The options of a slider that reads and writes `target[key]`.
 * @param {object} target
 * @param {string} key
 * @param {LessonActions} actions
 */
const bound = (target, key, { preview, settle }) => ({
  value: Reflect.get(target, key),
  /** @param {number} value */
  onInput(value) {
    Reflect.set(target, key, value);
    preview();
  },
  onChange: settle,
});

/**
 * @param {{prompt: string}} chosen
 * @param {LessonActions} actions
 */
function promptBox(chosen, { outdate, settle }) {
  const settleSoon = debounced(settle, TYPING_PAUSE);
  /** @param {Event & {target: HTMLTextAreaElement}} event */
  function oninput(event) {
    chosen.prompt = event.target.value;
    outdate();
    settleSoon();
  }
  return h("textarea", { rows: 2, spellcheck: "false", value: chosen.prompt, oninput });
}

/**
 * @param {Api.SettingValues} settings
 * @param {() => unknown} settle
 */
function seedBox(settings, settle) {
  /** @type {HTMLInputElement} */
  const box = h("input.short", {
    type: "number",
    min: 0,
    value: settings.seed,
    onchange: () => use(box.valueAsNumber),
  });
  /** @param {number} seed */
  function use(seed) {
    const problem = settingError("seed", seed);
    if (!problem) settings.seed = seed;
    box.value = String(settings.seed);
    if (problem) showError({ message: problem, kind: "invalid" });
    else settle();
  }
  const another = button("New seed", () => use(Math.floor(Math.random() * 10_000)), { small: true });
  return h(".row", h("label.row", h("span.label", "seed"), box), another);
}
