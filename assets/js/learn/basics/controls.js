// The controls that a Markdown lesson lists.

import { settingSlider, slider } from "../../lib/controls/slider.js";
import { button, field, h } from "../../lib/dom.js";
import { promptBox, seedBox } from "../controls.js";

/**
 * The controls write into `chosen`, and then call `preview` (while dragging), `outdate` (while typing) or `settle`.
 * @param {Api.MarkdownLessonView} lesson
 * @param {ExperimentChoices} chosen
 * @param {{outdate: () => unknown, preview: () => unknown, settle: () => unknown}} actions
 */
export function lessonControls(lesson, chosen, actions) {
  const { values } = chosen;
  /** @param {string} name */
  const moving = (name) => ({
    value: values[name],
    /** @param {number} value */
    onInput: (value) => {
      values[name] = value;
      actions.preview();
    },
    onChange: actions.settle,
  });

  /** @param {string} name */
  function ownSlider(name) {
    const { label, help, range, step } = lesson.own_sliders[name];
    const accepts = `Type a ${range.whole ? "whole " : ""}number from ${range.low} to ${range.high}.`;
    /** @param {number} value */
    const validate = (value) =>
      value >= range.low && value <= range.high && (!range.whole || Number.isInteger(value)) ? null : accepts;
    const { element, set } = slider({ label, help, min: range.low, max: range.high, step, validate, ...moving(name) });
    function roll() {
      values[name] = Math.floor(Math.random() * 1000) / 1000;
      set(values[name]);
      actions.settle();
    }
    return name === "random_number" ? h(".stack", element, h(".row", button("Roll", roll, { small: true }))) : element;
  }

  return lesson.controls.map((name) => {
    if (name === "prompt")
      return field(lesson.chat ? "prompt, as a chat message" : "prompt", promptBox(chosen, actions));
    if (name === "seed") return h(".row", seedBox(values, actions.settle));
    return name in lesson.own_sliders ? ownSlider(name) : settingSlider(name, moving(name)).element;
  });
}
