// One view's controls. Each writes to `values`, and a search starts when it is let go.

import { integerBetween, newTokensSlider, seedSlider } from "../lib/controls/integer_sliders.js";
import { settingSlider, slider } from "../lib/controls/slider.js";
import { h } from "../lib/dom.js";
import { config } from "../lib/shell.js";

const MAX_STEPS = 128; // As in playground/ui/tabs/search.py.

/** @type {<Values extends object>(values: Values) => (keyof Values)[]} */
export const keysOf = Object.keys;

/**
 * @template Values
 * @template {keyof Values} Name
 * @param {Values} values
 * @param {...Name} names
 */
export const pick = (values, ...names) => Object.fromEntries(names.map((name) => [name, values[name]]));

/**
 * `onChange(name)` may adjust other values before the search runs; every slider then shows its own.
 * @param {SearchState} state
 * @param {Record<string, unknown>} values
 * @param {() => Omit<SearchView, "element">} outcome
 * @param {(name: string) => unknown} [onChange]
 */
export function controlsFor(state, values, outcome, onChange) {
  /** @type {[name: string, control: ReturnType<typeof settingSlider>][]} */
  const sliders = [];

  /** @param {string} name @param {number | boolean} value @param {() => unknown} [then] */
  function change(name, value, then = outcome().run) {
    values[name] = value;
    onChange?.(name);
    then();
    sliders.forEach(([other, control]) => control.set(Number(values[other])));
    state.update({});
  }

  /**
   * @param {string} name
   * @param {(options: SliderRequest) => ReturnType<typeof settingSlider>} make
   * @param {Partial<SliderRequest>} [options]
   */
  function add(name, make, options) {
    const control = make({
      value: Number(values[name]),
      onInput: () => outcome().outdate(),
      onChange: (value) => change(name, value),
      ...options,
    });
    sliders.push([name, control]);
    return control.element;
  }

  /** @param {string} name @param {Partial<SliderOptions>} [options] */
  const setting = (name, options) => add(name, (all) => settingSlider(name, all), options);
  /**
   * Beams and candidates run as one batch, which the server limits.
   * @param {string} name
   * @param {number} min
   * @param {Partial<SliderOptions>} [options]
   */
  const batch = (name, min, options) =>
    setting(name, { min, max: 8, validate: integerBetween(min, config.limits.beams), ...options });

  return {
    setting,
    beams: (name = "num_beams") => batch(name, name === "num_beams" ? 2 : 1),
    candidates: () => batch("top_k", 1, { label: "candidates", help: "How many of the likeliest tokens are weighed." }),
    /** @param {Partial<SliderOptions>} [options] */
    seed: (options) => add("seed", seedSlider, options),
    /** @param {string} name @param {Omit<SliderOptions, "value">} options */
    count: (name, options) => add(name, (own) => slider({ ...options, ...own })),
    steps: () => add("steps", newTokensSlider, { help: "The most to write.", most: MAX_STEPS }),
    /**
     * A check box. `then` takes the place of a new search, for one that changes only what is shown.
     * @param {string} name
     * @param {string} text
     * @param {string} title
     * @param {() => unknown} [then]
     */
    toggle(name, text, title, then) {
      /** @param {InputChange} event */
      const onchange = (event) => change(name, event.target.checked, then);
      return h(
        "label.row",
        { title },
        h("input", { type: "checkbox", checked: Boolean(values[name]), onchange }),
        text,
      );
    },
  };
}
