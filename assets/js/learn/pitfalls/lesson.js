// A pitfall's lesson: its controls, when the server is asked, and its results, prose and code.

import { call, latest, restartable, stream } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { showError } from "../../lib/notices.js";
import { openTab } from "../../lib/shell.js";
import { controls, defaults, variantOf } from "../controls.js";
import { codeSection, prose } from "../lesson_text.js";
import { results } from "./results.js";

/**
 * Returns the function that opens a lesson. All lessons share one pair of charts.
 * @param {LessonHost} host
 * @returns {(lesson: Api.PitfallLessonView) => LessonView}
 */
export function pitfallLessons(host) {
  const { choices } = host.state;
  /** @type {Api.PitfallLessonView} */
  let lesson;
  let isOpen = false;

  const request = () => ({ lesson: lesson.id, model: host.model(), ...choices[lesson.id] });
  const shown = results({ onOffer: (name) => host.borrow(name).catch(showError), onChoices: choose });
  const [intro, sidebar, why, code] = [h(".intro"), h("aside.stack"), h("section.why"), h(".after-question")];
  const cover = h("p.cover", "The result appears when you answer, or when you move a slider.");
  const outcome = h(".stack.after-question", shown.element, h(".evidence", shown.table, why));
  const element = h(".stack.pitfall", intro, h(".with-sidebar", sidebar, cover, outcome), code);

  const compare = latest(async () => {
    if (!isOpen) return;
    const asked = request();
    // An answer for a slider's last value is still worth drawing. One for another prompt or lesson is not.
    const isCurrent = () => isOpen && subject(asked) === subject(request());
    try {
      const answer = await call("pitfalls/compare", asked);
      if (isCurrent()) shown.show(answer, lesson);
    } catch (error) {
      if (isCurrent()) shown.failed(error, settle);
    }
  });

  const write = restartable((signal) => stream("pitfalls/texts", request(), shown.showText, { signal }));

  /** Dim the results, which no longer match the controls. */
  function outdate() {
    host.reveal();
    write.cancel();
    shown.waiting();
  }

  /** While a slider moves, only the charts are redrawn. */
  function preview() {
    outdate();
    compare();
  }

  /** When it is released, the texts are written again too. */
  function settle() {
    if (!isOpen) return;
    preview();
    host.save();
    write().catch((error) => shown.textsFailed(error, settle));
  }

  function explore() {
    const { variant, prompt, settings, amount } = choices[lesson.id];
    const { bugs, settings: fixed } = /** @type {Sampler} */ (variantOf(lesson, variant).explore);
    // What the lesson adds to every logit goes along, since the bug may not show without it.
    const shifted = lesson.shifts && amount ? [`${lesson.id}:${variant}:${amount}`] : bugs;
    const sampler = { settings: { ...fixed, ...settings }, bugs: shifted };
    openTab("explore", { model: host.model(), prompt: { text: prompt }, ...sampler }).catch(showError);
  }

  /** @param {Api.LessonChoices} chosen */
  function choose(chosen) {
    choices[lesson.id] = chosen;
    layOut();
    settle();
  }

  /** @param {string} name */
  function changeVariant(name) {
    choose({ ...defaults(lesson, name), prompt: choices[lesson.id].prompt });
    sidebar.querySelector("select")?.focus();
  }

  function layOut() {
    const [chosen, { id }] = [(choices[lesson.id] ??= defaults(lesson)), lesson];
    const reset = () => choose(defaults(lesson, chosen.variant));
    // The prompt box settles after a pause, by when another lesson may be open.
    const actions = { outdate, preview, settle: () => id === lesson.id && settle(), reset, changeVariant, explore };
    const words = prose(lesson.html.lesson);
    fill(intro, !lesson.question && words);
    fill(sidebar, controls(lesson, chosen, actions), lesson.question && h(".after-question.words", words));
    fill(code, codeSection(lesson, chosen.variant));
  }

  function close() {
    isOpen = false;
    write.cancel();
    shown.clear();
  }

  return (opened) => {
    [lesson, isOpen] = [opened, true];
    fill(why, lesson.html.why && [h("h3", "Why it happens"), prose(lesson.html.why)]);
    layOut();
    return { element, update: settle, close };
  };
}

/** @param {Api.SetupRequest} request */
const subject = ({ lesson, model, variant, prompt }) => JSON.stringify([lesson, model, variant, prompt]);
