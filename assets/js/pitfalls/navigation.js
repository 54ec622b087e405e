// Links to the lessons: the course in order, and the reference by group.

import { button, h, inPage } from "../lib/dom.js";

/**
 * `onOpen(id)` fires when the visitor picks a lesson.
 * @param {LessonContents} contents
 * @param {(id: string) => unknown} onOpen
 */
export function navigation({ course, reference }, onOpen) {
  const all = [...course, ...Object.values(reference).flat()];
  let current = 0;

  const steps = course.map(({ id, title }, index) => {
    const link = inPage(`?lesson=${id}`, () => onOpen(id));
    return h("a.btn.step", { ...link, title, "aria-label": `Lesson ${index + 1}: ${title}` }, index + 1);
  });
  /** @param {string} label @param {LessonTitle[]} lessons */
  const group = (label, lessons) =>
    h(
      "optgroup",
      { label },
      lessons.map(({ id, title }) => h("option", { value: id }, title)),
    );
  /** @type {HTMLSelectElement} */
  const list = h(
    "select",
    { "aria-label": "Lesson", onchange: () => onOpen(list.value) },
    group(
      "The course",
      course.map(({ id, title }, index) => ({ id, title: `${index + 1}. ${title}` })),
    ),
    Object.entries(reference).map(([name, lessons]) => group(`Reference: ${name}`, lessons)),
  );
  const previous = button("←", () => onOpen(all[current - 1].id), { "aria-label": "Previous lesson" });
  const next = button("Next →", () => onOpen(all[current + 1].id), { "aria-label": "Next lesson" });
  const onward = button(
    "",
    () => {
      window.scrollTo(0, 0);
      next.click();
    },
    { primary: true },
  );
  onward.classList.add("onward");

  /** @param {string} id */
  function set(id) {
    current = all.findIndex((lesson) => lesson.id === id);
    steps.forEach((step, index) => (step.ariaCurrent = index === current ? "page" : null));
    list.value = id;
    [previous.disabled, next.disabled] = [current === 0, current === all.length - 1];
    [onward.hidden, onward.textContent] = [next.disabled, `Next: ${all[current + 1]?.title ?? ""} →`];
  }

  /** @param {string} id */
  function place(id) {
    const index = course.findIndex((lesson) => lesson.id === id);
    if (index >= 0) return `Lesson ${index + 1} of ${course.length}`;
    return Object.keys(reference).find((name) => reference[name].some((lesson) => lesson.id === id));
  }

  const element = h(
    "nav.row",
    { "aria-label": "Lessons" },
    h(".steps", steps),
    previous,
    next,
    h("label.all", `All ${all.length}`, list),
  );
  return { element, onward, set, place };
}
