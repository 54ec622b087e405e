// The Pitfalls tab: which lesson is open, on which model, and when the server is asked.

import { call, latest, restartable, stream } from "../lib/api.js";
import { modelPicker, prepareModel } from "../lib/controls/model_picker.js";
import { fill, h } from "../lib/dom.js";
import { dismiss, showError } from "../lib/notices.js";
import { activeTab, config, openTab, setQuery } from "../lib/shell.js";
import { loadState, saveState } from "../lib/store.js";
import { controls, defaults, variantOf } from "./controls.js";
import { codeSection, heading, prose } from "./lesson_text.js";
import { navigation } from "./navigation.js";
import { results } from "./results.js";

/** @param {HTMLElement} root */
export async function start(root) {
  const contents = await call("pitfalls/contents");
  const saved = loadState("pitfalls") ?? {};
  /** @param {string | undefined} name */
  const listed = (name) => config.models.find((model) => model.name === name)?.name;
  let ownModel = listed(saved.model) ?? config.models[0].name;
  // A model that a lesson suggested is used for that lesson only. The others stay on the visitor's own model.
  let borrowed = saved.borrowed ?? {};
  const choices = saved.choices ?? {};
  /** @type {Lesson} */
  let lesson;

  const model = () => listed(borrowed[lesson.id]) ?? ownModel;
  const request = () => ({ lesson: lesson.id, model: model(), ...choices[lesson.id] });
  const nav = navigation(contents, (id) => open(id).catch(showError));
  const shown = results({ onOffer: (name) => borrow(name).catch(showError), onReset: reset });
  const [top, sidebar, why, code] = [h("header.stack"), h("aside.stack"), h("section.why"), h("div")];
  const picker = modelPicker({
    value: ownModel,
    onChange: ({ name }) => {
      [ownModel, borrowed] = [name, {}];
      settle();
    },
  });

  const compare = latest(async () => {
    const asked = request();
    const answer = await call("pitfalls/compare", asked);
    if (asked.lesson !== lesson.id) return;
    dismiss("error");
    shown.show(answer, lesson);
  });

  const write = restartable((signal) => stream("pitfalls/texts", request(), shown.showText, { signal }));

  /** @param {Error} error */
  function failed(error) {
    shown.fail();
    showError(error);
  }

  /** While a slider moves, only the charts are redrawn. */
  function preview() {
    write.cancel();
    shown.awaitTexts();
    return compare().catch(failed);
  }

  /** When it is released, the texts are written again too. */
  function settle() {
    saveState("pitfalls", { model: ownModel, borrowed, choices });
    picker.set(model());
    preview();
    write().catch(failed);
  }

  /** @param {string} name */
  async function borrow(name) {
    const { id } = lesson;
    await prepareModel(name);
    borrowed[id] = name;
    if (id === lesson.id) settle();
  }

  function explore() {
    const { variant, prompt, settings } = choices[lesson.id];
    const { bugs, settings: fixed } = /** @type {Sampler} */ (variantOf(lesson, variant).explore);
    const message = { model: model(), prompt: { text: prompt }, settings: { ...fixed, ...settings }, bugs };
    openTab("explore", message).catch(showError);
  }

  function reset() {
    choices[lesson.id] = defaults(lesson, choices[lesson.id]?.variant);
    layOut();
  }

  /** @param {string} name */
  function changeVariant(name) {
    choices[lesson.id] = { ...defaults(lesson, name), prompt: choices[lesson.id].prompt };
    layOut();
    sidebar.querySelector("select")?.focus();
  }

  function layOut() {
    const chosen = (choices[lesson.id] ??= defaults(lesson));
    const panel = controls(lesson, chosen, { preview, settle, reset, changeVariant, explore });
    fill(sidebar, panel, lesson.html.question ? prose(lesson.html.lesson) : null);
    fill(code, codeSection(lesson, chosen.variant));
    settle();
  }

  const open = restartable(async (signal, /** @type {string} */ id) => {
    lesson = await call("pitfalls/lesson", { lesson: id }, { signal });
    if (activeTab === "pitfalls") setQuery({ lesson: id, tab: null });
    nav.set(id);
    fill(top, heading(lesson, nav.place(id)));
    fill(why, lesson.html.why && [h("h3", "Why it happens"), prose(lesson.html.why)]);
    shown.clear();
    layOut();
  });

  root.append(
    h(
      ".stack",
      h(".row.spread", nav.element, picker.element),
      top,
      h(".with-sidebar", sidebar, h(".stack", shown.element, h(".evidence", shown.table, why))),
      code,
      nav.onward,
    ),
  );

  const first = contents.course[0].id;
  await open(new URLSearchParams(location.search).get("lesson") || first).catch(async (error) => {
    await open(first);
    shown.element.prepend(h("p.callout.warning.unknown-lesson", { role: "alert" }, error.message));
  });
  return (/** @type {TabMessages["pitfalls"]} */ message) => open(message.lesson);
}
