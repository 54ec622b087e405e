// Sliders for whole numbers. Their options are those of `slider`.

import { config } from "../shell.js";
import { settingError, slider } from "./slider.js";

/**
 * A slider's `validate` for whole numbers in this range.
 * @param {number} low
 * @param {number} high
 * @returns {(typed: number) => string | null}
 */
export const integerBetween = (low, high) => (typed) =>
  Number.isInteger(typed) && typed >= low && typed <= high ? null : `Type a whole number from ${low} to ${high}.`;

/** @param {Partial<SliderOptions> & {value: number}} options */
export function seedSlider(options) {
  const { label, help } = config.specs.seed;
  return slider({
    label,
    help,
    min: 0,
    max: 100,
    step: 1,
    validate: (typed) => settingError("seed", typed),
    ...options,
  });
}

/**
 * A typed value may go up to `most`, if the server allows as many.
 * @param {Partial<SliderOptions> & {value: number, most?: number}} options
 */
export function newTokensSlider({ min = 1, most = Infinity, ...options }) {
  const validate = integerBetween(min, Math.min(most, config.limits.new_tokens));
  return slider({ label: "new tokens", min, max: 64, step: 1, validate, ...options });
}
