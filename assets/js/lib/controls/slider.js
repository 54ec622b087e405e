// A slider with a box for typing an exact value.

import { h, write } from "../dom.js";
import { config } from "../shell.js";

/**
 * `onInput(value)` fires while dragging and `onChange(value)` on release. A typed value may go past the slider's
 * ends if `validate(value)` returns no message.
 * @param {SliderOptions} options
 */
export function slider({ label, name, help, min, max, step, value, validate, onInput, onChange }) {
  const title = name && name !== label ? `${label} (${name})` : label;
  validate ??= (typed) => (typed >= min && typed <= max ? null : `Type a number from ${min} to ${max}.`);
  const range = h("input", { type: "range", min, max, step, "aria-label": title });
  const box = h("input.short", { type: "number", step, "aria-label": `${title}, exact value` });
  const note = h("span.help", help);

  /** @param {number} next */
  function set(next) {
    value = next;
    range.value = box.value = String(next);
    range.style.setProperty("--filled", String((range.valueAsNumber - min) / (max - min || 1)));
    complain(null);
  }

  /** @param {string | null} message */
  function complain(message) {
    write(note, message ?? help ?? "");
    note.classList.toggle("problem", Boolean(message));
    note.role = message ? "alert" : null;
  }

  range.addEventListener("input", () => {
    set(Number(range.value));
    onInput?.(value);
  });
  range.addEventListener("change", () => onChange?.(value));
  box.addEventListener("change", () => {
    const message = validate(box.valueAsNumber);
    set(message ? value : box.valueAsNumber);
    if (message) return complain(message);
    onInput?.(value);
    onChange?.(value);
  });
  set(value);
  return { element: h(".slider", h("span.label", label), box, range, note), set };
}

/**
 * Why a value is not valid for a numeric setting, or null.
 * @param {string} name
 * @param {number} value
 */
export function settingError(name, value) {
  const { number, accepts, label } = config.specs[name];
  if (!number) throw new TypeError(`${name} is not a numeric setting.`);
  const inRange = (number.above ? value > number.low : value >= number.low) && value <= number.high;
  if (inRange && (!number.whole || Number.isInteger(value))) return null;
  return `${label} must be ${accepts}${Number.isNaN(value) ? "" : `, not ${value}`}.`;
}

/**
 * The slider of one of `Settings`' fields. `options` are those of `slider`, and override its declaration.
 * @param {string} name
 * @param {Partial<SliderOptions>} [options]
 */
export function settingSlider(name, options = {}) {
  const { label, help, off, slider: ends } = config.specs[name];
  if (!ends) throw new TypeError(`${name} has no slider.`);
  const [min, max, step] = ends;
  /** @param {number} value */
  const validate = (value) => settingError(name, value);
  return slider({ label, name, help, min, max, step, validate, ...options, value: options.value ?? off });
}
