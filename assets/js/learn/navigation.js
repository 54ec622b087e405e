// Links to the lessons: the courses in order, and the reference by group.

import { button, fill, h, inPage } from "../lib/dom.js";
import { onRemote } from "../lib/presenter.js";

/**
 * `onOpen(id)` fires when the visitor picks a lesson.
 * @param {Api.LessonContents} contents
 * @param {Record<string, boolean>} solved The lessons whose challenge is solved. Call `markSolved` when it changes.
 * @param {(id: string) => unknown} onOpen
 */
export function navigation({ own, basics, course: pitfalls, reference }, solved, onOpen) {
  const courses = [
    { name: "This class", lessons: own },
    { name: "Basics", lessons: basics },
    { name: "Pitfalls", lessons: pitfalls },
  ].filter(({ lessons }) => lessons.length > 0);
  const all = [...courses.flatMap(({ lessons }) => lessons), ...Object.values(reference).flat()];
  let current = 0;

  /** @param {string} id */
  const link = (id) => inPage(`?lesson=${encodeURIComponent(id)}`, () => onOpen(id));
  /** @param {string} id */
  const courseOf = (id) => courses.find(({ lessons }) => lessons.some((lesson) => lesson.id === id));
  const groups = courses.map((course) => ({
    course,
    start: h("a.btn", link(course.lessons[0].id), course.name),
    steps: course.lessons.map(({ id, title }, index) =>
      h("a.btn.step", { ...link(id), title, "aria-label": `Lesson ${index + 1}: ${title}`, "data-id": id }, index + 1),
    ),
  }));
  const steps = h(".steps");

  /** @param {string} label @param {Api.LessonTitle[]} lessons @param {boolean} isNumbered */
  const options = (label, lessons, isNumbered) =>
    h(
      "optgroup",
      { label },
      lessons.map(({ id, title }, index) => h("option", { value: id }, isNumbered && `${index + 1}. `, title)),
    );
  /** @type {HTMLSelectElement} */
  const list = h(
    "select",
    { "aria-label": "Lesson", onchange: () => onOpen(list.value) },
    courses.map(({ name, lessons }) => options(name, lessons, true)),
    Object.entries(reference).map(([name, lessons]) => options(`Reference: ${name}`, lessons, false)),
  );
  /** @param {number} step */
  function turn(step) {
    if (!all[current + step]) return;
    window.scrollTo(0, 0);
    onOpen(all[current + step].id);
  }
  onRemote(turn);
  const previous = button("←", () => turn(-1), { "aria-label": "Previous lesson" });
  const next = button("Next →", () => turn(1), { "aria-label": "Next lesson" });
  const onward = button("", () => turn(1), { primary: true });
  onward.classList.add("onward", "after-question", "not-presented");

  /** @param {string} id */
  function set(id) {
    if (!all.some((lesson) => lesson.id === id)) return;
    current = all.findIndex((lesson) => lesson.id === id);
    const shown = groups.find(({ course }) => course === courseOf(id)) ?? groups[groups.length - 1];
    if (steps.firstChild !== shown.steps[0]) fill(steps, shown.steps);
    for (const group of groups) group.start.ariaCurrent = group === shown ? "true" : null;
    for (const step of shown.steps) step.ariaCurrent = step.dataset.id === id ? "page" : null;
    list.value = id;
    // Not `disabled`, which would drop the keyboard's focus.
    [previous.ariaDisabled, next.ariaDisabled] = [String(current === 0), String(current === all.length - 1)];
    const following = all[current + 1];
    const starting = courses.find(({ lessons }) => lessons[0] === following);
    onward.hidden = !following;
    onward.textContent = starting ? `Next course: ${starting.name} →` : `Next: ${following?.title ?? ""} →`;
  }

  function markSolved() {
    for (const step of groups.flatMap((group) => group.steps)) {
      const isSolved = solved[step.dataset.id ?? ""] === true;
      step.classList.toggle("solved", isSolved);
      step.ariaDescription = isSolved ? "Solved" : null;
    }
  }

  /** @param {string} id */
  function place(id) {
    const { name, lessons } = courseOf(id) ?? {};
    if (lessons) return `${name}: lesson ${lessons.findIndex((lesson) => lesson.id === id) + 1} of ${lessons.length}`;
    return Object.keys(reference).find((group) => reference[group].some((lesson) => lesson.id === id));
  }

  const element = h(
    "nav.row",
    { "aria-label": "Lessons" },
    h(
      ".courses",
      groups.map(({ start }) => start),
    ),
    steps,
    previous,
    next,
    h("label.all.not-presented", `All ${all.length}`, list),
  );

  return { element, onward, set, place, markSolved };
}
