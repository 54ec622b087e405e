// A lesson that is written as a Markdown file: one of the basics, or a teacher's own.

import { call, latest, restartable, stream } from "../../lib/api.js";
import { button, fill, h } from "../../lib/dom.js";
import { showError } from "../../lib/notices.js";
import { config, openTab } from "../../lib/shell.js";
import { staleGuard } from "../../lib/stale.js";
import { prose } from "../lesson_text.js";
import { challengeCard } from "./challenge.js";
import { lessonControls } from "./controls.js";
import { lessonPanels } from "./panels.js";

/**
 * Returns the function that opens a lesson.
 * @param {LessonHost} host
 */
export const markdownLessons = (host) => (/** @type {Api.MarkdownLessonView} */ lesson) => markdownLesson(lesson, host);

/**
 * @param {Api.MarkdownLessonView} lesson
 * @param {LessonHost} host
 * @returns {LessonView}
 */
function markdownLesson(lesson, host) {
  const chosen = (host.state.values[lesson.id] = resumed(lesson, host.state.values[lesson.id]));
  const streamsText = lesson.panels.includes("text") && !lesson.has_steps;
  let [isOpen, isSettled] = [true, true];
  /** @type {Api.ExperimentResult | undefined} */
  let result;
  /** @type {Api.GoalStatus[] | null} The goals as measured on the finished text. */
  let goalsOfText = null;

  const request = () => ({ lesson: lesson.id, model: host.model(), prompt: chosen.prompt, values: chosen.values });
  const panels = lessonPanels(lesson);
  const guard = staleGuard(panels.element);
  const challenge = challengeCard(lesson);
  const [knobs, modelNote] = [h(".card.stack.knobs", { hidden: lesson.controls.length === 0 }), h("p.callout")];
  const toExplore = button("Open in Explore", explore, { small: true, title: "Go on from here with every setting" });

  const varied = lesson.controls.find((name) => config.specs[name]?.stage);
  const toGrid = h("a.btn.small", { hidden: true, title: "Several seeds, by several values" }, "Compare many samples");

  const ask = latest(async () => {
    if (!isOpen) return;
    const asked = structuredClone(request());
    // An answer for a slider's last value is still worth drawing. One for another prompt or model is not.
    const isCurrent = () => isOpen && asked.prompt === chosen.prompt && asked.model === host.model();
    try {
      const answer = await call("pitfalls/experiment", asked);
      if (!isCurrent()) return;
      result = answer;
      panels.show(answer);
      guard.fresh();
      if (varied) [toGrid.href, toGrid.hidden] = [gridAddress(varied, answer.explore), false];
      showGoals(goalsOfText ?? answer.goals, JSON.stringify(asked) === JSON.stringify(request()));
    } catch (error) {
      if (!isCurrent()) return;
      guard.failed(error, settle);
      challenge.waiting();
    }
  });

  const write = restartable(async (signal) => {
    /** @param {Api.WritingUpdate} update */
    function show({ text, goals }) {
      panels.sample.show(text, goals !== null);
      if (goals) showGoals((goalsOfText = goals), true);
    }
    await stream("pitfalls/writing", request(), show, { signal });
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

  function outdate() {
    [isSettled, goalsOfText] = [false, null];
    write.cancel();
    guard.waiting();
    if (streamsText) panels.sample.waiting();
  }

  /** While a slider moves, all but the text follows it. */
  function preview() {
    outdate();
    ask();
  }

  function settle() {
    if (!isOpen) return;
    outdate();
    isSettled = true;
    host.save();
    showModelNote();
    ask();
    if (streamsText) write().catch((error) => panels.sample.failed(error, settle));
  }

  function reset() {
    Object.assign(chosen, resumed(lesson));
    layOut();
    settle();
  }

  function explore() {
    if (result) openTab("explore", { model: host.model(), ...result.explore }).catch(showError);
  }

  function showModelNote() {
    const { model: wanted } = lesson;
    modelNote.hidden = !wanted || wanted === host.model();
    const offer = wanted && config.models.some((model) => model.name === wanted);
    fill(
      modelNote,
      `This lesson was written for ${wanted}. Here its numbers differ, and its challenge may have no solution. `,
      offer && button(`Show it on ${wanted}`, () => host.borrow(wanted).catch(showError), { small: true }),
    );
  }

  const layOut = () => fill(knobs, lessonControls(lesson, chosen, { outdate, preview, settle }));

  function close() {
    isOpen = false;
    write.cancel();
  }

  layOut();
  const tools = h(
    ".row.tools",
    button("Reset", reset, { small: true, title: "Put the controls back" }),
    toExplore,
    toGrid,
  );
  const sidebar = h("aside.stack", prose(lesson.html.text), knobs, challenge.element, tools);
  const shown = h(".stack.shown", { "data-lesson": lesson.id }, modelNote, guard.element);
  return { element: h(".markdown-lesson.with-sidebar.after-question", sidebar, shown), update: settle, close };
}

/**
 * The Search tab's grid of samples, with a column for each of a few values of `setting`.
 * @param {string} setting
 * @param {Api.ExperimentResult["explore"]} now
 */
function gridAddress(setting, { prompt, settings = {} }) {
  const query = new URLSearchParams({ tab: "search", view: "samples", setting, prompt: prompt.text });
  if (prompt.chat) query.set("chat", "1");
  for (const [name, value] of Object.entries(settings)) {
    if (name !== setting && typeof value === "number") query.set(name, String(value));
  }
  return `?${query}`;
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
