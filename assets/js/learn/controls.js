// What the visitor can change in a lesson.

import { integerBetween } from "../lib/controls/integer_sliders.js";
import { settingError, settingSlider, slider } from "../lib/controls/slider.js";
import { button, field, h, select } from "../lib/dom.js";
import { showError } from "../lib/notices.js";

const TYPING_PAUSE = 500;

/**
 * @param {Api.PitfallLessonView} lesson
 * @param {string} [name]
 */
export const variantOf = (lesson, name) =>
  lesson.variants.find((variant) => variant.name === name) ?? lesson.variants[0];

/**
 * The choices that make the bug show, in the shape of a request.
 * @param {Api.PitfallLessonView} lesson
 * @param {string} [name]
 * @returns {Api.LessonChoices}
 */
export function defaults(lesson, name) {
  const variant = variantOf(lesson, name);
  return {
    variant: variant.name,
    prompt: lesson.prompt,
    settings: { ...variant.settings },
    amount: lesson.dial?.start ?? null,
  };
}

/**
 * The controls write into `chosen`, and then call `preview` (while dragging), `outdate` (while typing) or `settle`.
 * @param {Api.PitfallLessonView} lesson
 * @param {Api.LessonChoices} chosen
 * @param {object} actions
 * @param {() => unknown} actions.outdate
 * @param {() => unknown} actions.preview
 * @param {() => unknown} actions.settle
 * @param {() => unknown} actions.reset
 * @param {(name: string) => unknown} actions.changeVariant
 * @param {() => unknown} actions.explore
 */
export function controls(lesson, chosen, { outdate, preview, settle, reset, changeVariant, explore }) {
  /** @param {object} target @param {string} key */
  const moving = (target, key) => ({
    value: Reflect.get(target, key),
    /** @param {number} value */
    onInput: (value) => {
      Reflect.set(target, key, value);
      preview();
    },
    onChange: settle,
  });
  const sliders = lesson.sliders.map((name) => settingSlider(name, moving(chosen.settings, name)).element);
  if (lesson.dial) sliders[lesson.dial.both_sides ? "push" : "unshift"](dial(lesson.dial, moving(chosen, "amount")));
  const variant = variantOf(lesson, chosen.variant);
  const names = lesson.variants.map(({ name }) => name);
  const inputs = [
    names.length > 1 && field("variant", select(names, variant.name, changeVariant), variant.description),
    field(lesson.chat ? "prompt, as a chat message" : "prompt", promptBox(chosen, { outdate, settle })),
    h(".row", seedBox(chosen.settings, settle)),
    h(
      ".row",
      button("Reset", reset, { small: true, title: "Go back to the lesson's own prompt and settings" }),
      variant.explore &&
        button("Open in Explore", explore, { small: true, title: "Go token by token, with this bug switched on" }),
    ),
  ];
  return { sliders, inputs };
}

/**
 * @param {Api.LessonSlider} dial
 * @param {Partial<SliderOptions> & {value: number}} options
 */
function dial({ label, help, low, high }, options) {
  const { element } = slider({
    label,
    help,
    min: low,
    max: high,
    step: 1,
    validate: integerBetween(low, high),
    ...options,
  });
  const stops = Array.from({ length: high - low + 1 }, (_, index) => h("span", low + index));
  if (stops.length <= 10) element.querySelector("[type=range]")?.after(h(".stops", { "aria-hidden": true }, stops));
  return element;
}

/**
 * @param {{prompt: string}} chosen
 * @param {{outdate: () => unknown, settle: () => unknown}} actions
 */
export function promptBox(chosen, { outdate, settle }) {
  /** @type {Timer} */
  let pause;
  /** @param {Event & {target: HTMLTextAreaElement}} event */
  function oninput(event) {
    chosen.prompt = event.target.value;
    outdate();
    clearTimeout(pause);
    pause = setTimeout(settle, TYPING_PAUSE);
  }
  return h("textarea", { rows: 2, spellcheck: "false", value: chosen.prompt, oninput });
}

/**
 * @param {Api.SettingValues} settings
 * @param {() => unknown} settle
 */
export function seedBox(settings, settle) {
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
  return [h("label.row", h("span.label", "seed"), box), another];
}
