// The server's own processors: a switch and sliders for each. The page only names them; their code stays on the server.

import { h } from "../dom.js";
import { config } from "../shell.js";
import { slider } from "./slider.js";

/** @param {string} name */
export function defaultsOf(name) {
  return Object.fromEntries(
    Object.entries(config.processors[name].arguments).map(([key, each]) => [key, each.default]),
  );
}

/**
 * Why a value is not valid for an argument, or null.
 * @param {Api.ProcessorArgument} argument
 * @param {number} value
 */
export function argumentError({ number, accepts }, value) {
  const isValid = value >= number.low && value <= number.high && (!number.whole || Number.isInteger(value));
  return isValid ? null : `It must be ${accepts}.`;
}

/**
 * All are on at first, with their defaults. `onInput` fires at every move and `onChange` on release, each with what
 * `Services.processor_stages` takes. `set` fires neither. The element is hidden if the server has no processors.
 * @param {Partial<Record<"onInput" | "onChange", (running: ProcessorValues) => unknown>>} listeners
 */
export function processorPanel({ onInput, onChange }) {
  const offered = Object.entries(config.processors);
  /** @type {ProcessorValues} */
  let running = Object.fromEntries(offered.map(([name]) => [name, defaultsOf(name)]));
  /** @type {(() => unknown)[]} */
  const setters = [];

  /** @param {ProcessorValues} next */
  function set(next) {
    running = next;
    setters.forEach((setter) => setter());
  }

  /** @param {ProcessorValues} next */
  function move(next) {
    set(next);
    onInput?.(running);
  }

  /** @param {[string, Api.OfferedProcessor]} entry */
  function controls([name, { help, arguments: numeric }]) {
    let values = defaultsOf(name);
    const onchange = () => {
      const { [name]: _, ...others } = running;
      move(box.checked ? { ...others, [name]: values } : others);
      onChange?.(running);
    };
    /** @type {HTMLInputElement} */
    const box = h("input", { type: "checkbox", checked: true, onchange });
    const sliders = Object.entries(numeric).map(([key, argument]) => {
      const [min, max, step] = argument.slider;
      const control = slider({
        ...{ label: key, name, min, max, step, value: argument.default },
        validate: (value) => argumentError(argument, value),
        onInput: (value) => move({ ...running, [name]: { ...values, [key]: value } }),
        onChange: () => onChange?.(running),
      });
      return { key, ...control };
    });
    setters.push(() => {
      box.checked = Object.hasOwn(running, name);
      if (box.checked) values = running[name];
      for (const { key, set } of sliders) set(values[key]);
    });
    const title = h("label.row", box, h("strong.mono", name));
    const elements = sliders.map(({ element }) => element);
    return h(".stack.processor", title, help && h("span.help", help), elements);
  }

  const title = h("span.eyebrow", "Processors");
  const element = h(".stack.processors", { hidden: !offered.length }, title, offered.map(controls));
  return { element, get: () => running, set };
}
