// A lesson's opening question. It is asked alone, and shrinks once it has been answered or skipped.

import { fill, h } from "../lib/dom.js";
import { asksQuestions } from "./address.js";
import { prose } from "./lesson_text.js";

/**
 * `onVote` gets the place of the chosen answer, or null if the visitor goes on without one.
 * @param {{onVote: (choice: number | null) => unknown, onAskAgain: () => unknown}} actions
 */
export function questionCard({ onVote, onAskAgain }) {
  const element = h("section.callout.question", { tabindex: -1, "aria-label": "Question" });

  /**
   * The button that was pressed is about to go, so the card takes the focus.
   * @param {() => unknown} action
   */
  const keepingFocus = (action) => () => {
    action();
    element.focus({ preventScroll: true });
  };

  /** @param {Api.Question} question @param {string} skip */
  function asked({ text, choices }, skip) {
    const buttons = choices.map((choice, place) =>
      h(
        "button.btn.vote",
        { type: "button", onclick: keepingFocus(() => onVote(place)) },
        h("span.letter", String.fromCharCode(65 + place)),
        prose(choice, "span"),
      ),
    );
    const help = choices.length > 0 ? "Take a guess first: pick an answer." : "Think about it first.";
    const onward = keepingFocus(() => onVote(null));
    return [
      prose(text),
      h(".choices", buttons),
      h(".row", h("span.help", help), h("button.btn.small.show-result", { type: "button", onclick: onward }, skip)),
    ];
  }

  /** @param {Api.Question} question @param {number | null} vote */
  function answered({ text, answer, choices, right }, vote) {
    const again =
      asksQuestions() &&
      h("button.btn.small.ask-again", { type: "button", onclick: keepingFocus(onAskAgain) }, "Ask again");
    const top = h(".asked", prose(text), again);
    if (vote === null || !(vote in choices)) return [top, h("details", h("summary", "Show the answer"), prose(answer))];
    const verdict = right.includes(vote)
      ? h("strong", "✓ You were right.")
      : right.length > 0 && h("strong", "✗ You chose “", prose(choices[vote], "span"), "”.");
    return [top, h(".answer", { role: "status" }, verdict, " ", prose(answer))];
  }

  /**
   * @param {Api.PitfallLessonView | Api.MarkdownLessonView} lesson
   * @param {boolean} isAsking
   * @param {number | null} vote
   */
  function show({ question, kind }, isAsking, vote) {
    element.hidden = !question;
    const skip = kind === "markdown" ? "Skip the question" : "Show the result";
    fill(element, question && (isAsking ? asked(question, skip) : answered(question, vote)));
  }

  return { element, show };
}
