// The headline above a lesson's charts and texts, with a way to the bug when neither shows it.

import { button, h, write } from "../../lib/dom.js";

/**
 * `onOffer` gets another model that shows the bug, and `onChoices` the smallest change that shows it on this one.
 * @param {{onOffer: (model: string) => unknown, onChoices: (choices: Api.LessonChoices) => unknown}} actions
 */
export function verdictBar({ onOffer, onChoices }) {
  const [figure, sentences] = [h("strong"), h("p")];
  /** @type {Api.WhyHidden | null} */
  let hidden = null;
  const remedy = button("", followRemedy, { hidden: true });
  const props = /** @type {const} */ ({ "data-testid": "damage", role: "status", tabindex: -1 });
  const element = h(".verdict", props, figure, sentences, remedy);

  function followRemedy() {
    if (hidden?.offer) onOffer(hidden.offer);
    else if (hidden?.choices) onChoices(hidden.choices);
  }

  /**
   * @param {Api.LessonResult} result
   * @param {Api.TextComparison["relation"]} texts
   */
  function show(result, texts) {
    hidden = result.hidden;
    const headline = result.headlines?.[texts] ?? { figure: "", sentences: hidden?.why ?? "" };
    write(figure, headline.figure);
    write(sentences, headline.sentences);
    element.classList.toggle("hides", hidden?.by === "model" && texts !== "different");
    // Where a stage is off, the agreement is itself the lesson, and there is nothing to put right.
    const toShow = texts === "different" ? "Show it in the charts" : "Show the difference";
    const change = hidden?.choices && hidden.by !== "off" ? toShow : "";
    const label = hidden?.offer ? `Show it on ${hidden.offer}` : change;
    if (!label && remedy.matches(":focus")) element.focus({ preventScroll: true });
    write(remedy, label);
    remedy.hidden = !label;
    remedy.classList.toggle("primary", Boolean(hidden?.offer));
  }

  return { element, show };
}
