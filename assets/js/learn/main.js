// The Learn tab: which lesson is open, on which model, and whether its question has been answered.

import { call, restartable } from "../lib/api.js";
import { modelPicker, prepareModel } from "../lib/controls/model_picker.js";
import { fill, h } from "../lib/dom.js";
import { showError } from "../lib/notices.js";
import { presenterButton } from "../lib/presenter.js";
import { config, listedModel } from "../lib/shell.js";
import { loadState, saveState } from "../lib/store.js";
import { addressedLesson, asksQuestions, showAddress } from "./address.js";
import { markdownLesson } from "./basics/lesson.js";
import { navigation } from "./navigation.js";
import { pitfallLessons } from "./pitfalls/lesson.js";
import { questionCard } from "./question.js";

/** @param {HTMLElement} root */
export async function start(root) {
  const contents = await call("pitfalls/contents");
  /** @type {LessonState} */
  const state = { borrowed: {}, choices: {}, values: {}, votes: {}, solved: {}, ...loadState("learn") };
  /** @param {string | undefined} name */
  const listed = (name) => listedModel(name)?.name;
  /** @type {Api.PitfallLessonView | Api.MarkdownLessonView} */
  let lesson;
  /** @type {LessonView | undefined} */
  let view;

  const nav = navigation(contents, state.solved, (id) => open(id, "push").catch(failedToOpen));
  const question = questionCard({ onVote: vote, onAskAgain: askAgain });
  const [title, body] = [h(".row"), h("div")];
  const picker = modelPicker({
    value: listed(state.model),
    onChange: ({ name }) => {
      [state.model, state.borrowed] = [name, {}];
      update();
    },
  });

  /** @type {LessonHost} */
  const host = {
    state,
    // A model that a lesson suggested is used for that lesson only. The others stay on the visitor's own model.
    model: () => listed(state.borrowed[lesson.id]) ?? listed(state.model) ?? config.models[0].name,
    async borrow(name) {
      const { id } = lesson;
      await prepareModel(name);
      state.borrowed[id] = name;
      if (id === lesson.id) update();
    },
    save() {
      saveState("learn", state);
      nav.markSolved();
    },
    reveal() {
      if (!isAsking()) return;
      state.votes[lesson.id] = null;
      showQuestion();
    },
  };
  const pitfallLesson = pitfallLessons(host);

  const isAsking = () => Boolean(lesson.question) && asksQuestions() && !Object.hasOwn(state.votes, lesson.id);

  function showQuestion() {
    root.classList.toggle("asking", isAsking());
    question.show(lesson, isAsking(), state.votes[lesson.id] ?? null);
  }

  /** The model does no work until the question has been answered or skipped. */
  function update() {
    host.save();
    picker.set(host.model());
    if (!isAsking()) view?.update();
  }

  /** @param {number | null} choice */
  function vote(choice) {
    state.votes[lesson.id] = choice;
    showQuestion();
    update();
  }

  function askAgain() {
    delete state.votes[lesson.id];
    showQuestion();
    update();
  }

  const open = restartable(async (signal, /** @type {string} */ id, /** @type {"push" | "replace"} */ entry) => {
    nav.set(id); // At once, so that two quick presses of Next go two lessons on.
    const opened = await call("pitfalls/lesson", { lesson: id }, { signal });
    view?.close();
    lesson = opened;
    showAddress(id, entry);
    fill(title, h("h2", lesson.title), h("span.badge", nav.place(id)));
    showQuestion();
    view = lesson.kind === "markdown" ? markdownLesson(lesson, host) : pitfallLesson(lesson);
    fill(body, view.element);
    update();
  });

  /** @param {Error} error */
  function failedToOpen(error) {
    nav.set(lesson.id);
    showError(error);
  }

  root.append(
    h(
      ".stack",
      h(".row.spread.lesson-bar", nav.element, h(".row.not-presented", picker.element, presenterButton())),
      h("header.stack", title, question.element),
      body,
      nav.onward,
    ),
  );

  const first = (contents.own[0] ?? contents.basics[0]).id;
  await open(addressedLesson() ?? first, "replace").catch(async (error) => {
    await open(first, "replace");
    body.prepend(h("p.callout.warning.unknown-lesson", { role: "alert" }, error.message));
  });
  window.addEventListener("popstate", () => {
    const id = addressedLesson();
    if (id) open(id, "replace").catch(failedToOpen);
  });
  return (/** @type {TabMessages["learn"]} */ message) => open(message.lesson, "replace");
}
