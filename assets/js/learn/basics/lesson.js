// A lesson that is written as a Markdown file: one of the basics, or a teacher's own.

import { call, stream } from "../../lib/api.js";
import { button, fill, h } from "../../lib/dom.js";
import { showError } from "../../lib/notices.js";
import { listedModel } from "../../lib/shell.js";
import { staleGuard } from "../../lib/stale.js";
import { controlMaker } from "../controls.js";
import { prose } from "../lesson_text.js";
import { lessonUpdates } from "../updates.js";
import { challengeCard } from "./challenge.js";
import { lessonLinks } from "./links.js";
import { lessonPanels } from "./panels.js";

/**
 * @param {Api.MarkdownLessonView} lesson
 * @param {LessonHost} host
 * @returns {LessonView}
 */
export function markdownLesson(lesson, host) {
  const chosen = (host.state.values[lesson.id] = resumed(lesson, host.state.values[lesson.id]));
  let isSettled = true;
  /** @type {Api.GoalStatus[] | null} The goals as measured on the finished text. */
  let goalsOfText = null;

  const request = () => ({ lesson: lesson.id, model: host.model(), prompt: chosen.prompt, values: chosen.values });
  const [knobs, modelNote] = [h(".card.stack.knobs", { hidden: lesson.controls.length === 0 }), h("p.callout")];
  const panels = lessonPanels(lesson, knobs, () => updates.stop());
  const guard = staleGuard(panels.element);
  const challenge = challengeCard(lesson);
  const words = prose(lesson.html.text);
  const links = lessonLinks(lesson, request, [words, challenge.element]);

  /** @param {Api.WritingUpdate} update */
  function showText({ text, goals }) {
    panels.sample.show(text, goals !== null);
    if (goals) showGoals((goalsOfText = goals), true);
  }

  const updates = lessonUpdates(request, {
    charts: {
      ask: (asked, signal) => call("pitfalls/experiment", asked, { signal }),
      show(answer, isLatest) {
        panels.show(answer);
        guard.fresh();
        links.follow(answer.explore);
        showGoals(goalsOfText ?? answer.goals, isLatest);
      },
      waiting() {
        [isSettled, goalsOfText] = [false, null];
        guard.waiting();
        challenge.waiting();
      },
      failed(error, retry) {
        guard.failed(error, retry);
        challenge.failed();
      },
    },
    texts:
      lesson.panels.includes("text") && !lesson.has_steps
        ? {
            write: (asked, signal) => stream("pitfalls/writing", asked, showText, { signal }),
            waiting: panels.sample.waiting,
            failed: panels.sample.failed,
          }
        : undefined,
    onSettle() {
      isSettled = true;
      host.save();
      showModelNote();
    },
  });

  /**
   * A slider that only passes over the solution has not found it.
   * @param {Api.GoalStatus[]} goals
   * @param {boolean} isLatest
   */
  function showGoals(goals, isLatest) {
    if (!challenge.show(goals) || !isLatest || !isSettled) return;
    host.state.solved[lesson.id] = true;
    host.save();
  }

  function reset() {
    Object.assign(chosen, resumed(lesson));
    layOut();
    updates.settle();
  }

  function showModelNote() {
    const { model: wanted } = lesson;
    modelNote.hidden = !wanted || wanted === host.model();
    const offer = wanted && Boolean(listedModel(wanted));
    fill(
      modelNote,
      `This lesson was written for ${wanted}. Here its numbers differ, and its challenge may have no solution. `,
      offer && button(`Show it on ${wanted}`, () => host.borrow(wanted).catch(showError), { small: true }),
    );
  }

  const layOut = () => fill(knobs, lesson.controls.map(controlMaker(lesson, chosen, chosen.values, updates)));
  layOut();
  const tools = h(".row.tools", button("Reset", reset, { small: true, title: "Put the controls back" }), links.buttons);
  const sidebar = h("aside.stack", words, knobs, challenge.element, tools);
  const shown = h(".stack.shown", { "data-lesson": lesson.id }, modelNote, guard.element);
  const element = h(".markdown-lesson.with-sidebar.after-question", sidebar, shown);
  return { element, update: updates.settle, close: updates.close };
}

/**
 * What the visitor had set, unless the lesson's file has been changed since.
 * @param {Api.MarkdownLessonView} lesson
 * @param {ExperimentChoices} [kept]
 * @returns {ExperimentChoices}
 */
function resumed({ prompt, values }, kept) {
  const from = JSON.stringify([prompt, values]);
  return kept?.from === from ? kept : { from, prompt, values: { ...values } };
}
