// A pitfall's lesson: the right and the wrong code, side by side on the same model.

import { call, stream } from "../../lib/api.js";
import { button, field, fill, h, select } from "../../lib/dom.js";
import { showError } from "../../lib/notices.js";
import { openTab } from "../../lib/shell.js";
import { controlMaker, dialSlider } from "../controls.js";
import { codeSection, prose } from "../lesson_text.js";
import { lessonUpdates } from "../updates.js";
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
  /** @type {ReturnType<typeof lessonUpdates>} */
  let updates;

  const [knobs, inputs] = [h(".card.stack.knobs"), h(".card.stack.inputs.after-question")];
  const shown = results(knobs, {
    onOffer: (name) => showOn(name).catch(showError),
    onChoices: choose,
    onStop: () => updates.stop(),
  });
  const [intro, words, why, code] = [h(".intro"), h(".after-question.words"), h("section.why"), h(".after-question")];
  const cover = h("p.cover", "The result appears when you answer, or when you move a slider.");
  const outcome = h(".stack.after-question", shown.element, h(".evidence", shown.table, why));
  const element = h(
    ".stack.pitfall",
    intro,
    h(".with-sidebar", h("aside.stack", knobs, inputs, words), cover, outcome),
    code,
  );

  function explore() {
    const { variant, prompt, settings, amount } = choices[lesson.id];
    const { bugs, settings: fixed } = /** @type {Sampler} */ (variantOf(variant).explore);
    // What the lesson adds to every logit goes along, since the bug may not show without it.
    const shifted = lesson.shifts && amount ? [`${lesson.id}:${variant}:${amount}`] : bugs;
    const sampler = { settings: { ...fixed, ...settings }, bugs: shifted, processors: {} };
    openTab("explore", { model: host.model(), prompt: { text: prompt }, ...sampler }).catch(showError);
  }

  /** @param {Api.LessonChoices} chosen */
  function choose(chosen) {
    choices[lesson.id] = structuredClone(chosen);
    layOut();
    updates.settle();
  }

  /** @param {string} [name] */
  const variantOf = (name) => lesson.variants.find((variant) => variant.name === name) ?? lesson.variants[0];

  /**
   * The choices that make the bug show.
   * @param {string} [name] The variant's.
   * @returns {Api.LessonChoices}
   */
  function defaults(name, prompt = lesson.prompt) {
    const { name: variant, settings } = variantOf(name);
    return { variant, prompt, settings: { ...settings }, amount: lesson.dial?.start ?? null };
  }

  /** The sliders go back too, since where they stand may hide the bug on any model. @param {string} model */
  function showOn(model) {
    const { variant, prompt } = choices[lesson.id];
    choose(defaults(variant, prompt));
    return host.borrow(model);
  }

  function layOut() {
    const chosen = (choices[lesson.id] ??= defaults());
    const [variant, control] = [variantOf(chosen.variant), controlMaker(lesson, chosen, chosen.settings, updates)];
    const [sliders, dial] = [lesson.sliders.map(control), lesson.dial && dialSlider(lesson.dial, chosen, updates)];
    fill(knobs, lesson.dial?.both_sides ? [sliders, dial] : [dial, sliders]);

    const names = lesson.variants.map(({ name }) => name);
    const variants = select(names, variant.name, (name) => choose(defaults(name, chosen.prompt)));
    const reset = () => choose(defaults(variant.name));
    const buttons = [
      button("Reset", reset, { small: true, title: "Go back to the lesson's own prompt and settings" }),
      variant.explore &&
        button("Open in Explore", explore, { small: true, title: "Go token by token, with this bug switched on" }),
    ];
    const variantField = names.length > 1 && field("variant", variants, variant.description);
    fill(inputs, variantField, control("prompt"), control("seed"), h(".row", buttons));
    fill(code, codeSection(lesson, variant));
  }

  /** @param {Api.PitfallLessonView} opened */
  const updatesOf = (opened) =>
    lessonUpdates(() => ({ lesson: opened.id, model: host.model(), ...choices[opened.id] }), {
      charts: {
        ask: (request, signal) => call("pitfalls/compare", request, { signal }),
        show: (answer, isLatest) => shown.show(answer, opened, isLatest),
        waiting() {
          host.reveal();
          shown.waiting();
        },
        failed: shown.failed,
      },
      texts: {
        write: (request, signal) => stream("pitfalls/texts", request, shown.showText, { signal }),
        waiting: shown.textsWaiting,
        failed: shown.textsFailed,
      },
      onSettle: host.save,
    });

  function close() {
    updates.close();
    shown.clear();
  }

  return (opened) => {
    [lesson, updates] = [opened, updatesOf(opened)];
    fill(intro, !lesson.question && prose(lesson.html.lesson));
    fill(words, lesson.question && prose(lesson.html.lesson));
    fill(why, lesson.html.why && [h("h3", "Why it happens"), prose(lesson.html.why)]);
    layOut();
    return { element, update: updates.settle, close };
  };
}
