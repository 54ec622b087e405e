// A lesson's challenge, and how each of its goals stands.

import { fill, h } from "../../lib/dom.js";
import { prose } from "../lesson_text.js";

/** @param {Api.GoalStatus} goal */
const goalLine = ({ label, value, wanted, is_met: isMet }) =>
  h(
    "li",
    h("span.tick", { "aria-label": isMet ? "met" : "not met", role: "img" }, isMet ? "✓" : "○"),
    h("span", `${label}: `, h("strong", value ?? "…"), " ", h("span.help", `(goal: ${wanted})`)),
  );

/** @param {Api.MarkdownLessonView} lesson */
export function challengeCard({ html }) {
  const [status, goals] = [h("strong.verdict-word", { role: "status" }), h("ul.goals")];
  const element = h(
    "section.card.challenge",
    { hidden: !html.challenge, "data-testid": "challenge" },
    h(".row.spread", h("h3", "Challenge"), status),
    prose(html.challenge),
    goals,
    html.hint && h("details", h("summary", "Hint"), prose(html.hint)),
  );

  /** @param {boolean} isSolved */
  function mark(isSolved) {
    if (isSolved !== element.classList.contains("is-solved")) status.textContent = isSolved ? "✓ Solved" : "";
    element.classList.toggle("is-solved", isSolved);
    return isSolved;
  }

  /**
   * Returns whether the challenge is solved.
   * @param {Api.GoalStatus[]} statuses
   */
  function show(statuses) {
    fill(goals, statuses.map(goalLine));
    goals.ariaBusy = "false";
    return mark(statuses.length > 0 && statuses.every((goal) => goal.is_met));
  }

  function waiting() {
    goals.ariaBusy = "true";
  }

  return { element, show, waiting, failed: () => mark(false) };
}
