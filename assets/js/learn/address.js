// The open lesson in the address bar, so that a link leads to it and the browser's Back button to the one before.

import { activeTab, openTab, setQuery } from "../lib/shell.js";

/** @param {string} name */
const parameter = (name) => new URLSearchParams(location.search).get(name) || null;

export const addressedLesson = () => parameter("lesson");

/** With `&question=off`, lessons open on their results. */
export const asksQuestions = () => parameter("question") !== "off";

/**
 * @param {string} id
 * @param {"push" | "replace"} entry Whether the browser's history gets a new entry.
 */
export function showAddress(id, entry) {
  if (activeTab !== "learn") return;
  if (entry === "push" && id !== addressedLesson()) history.pushState(null, "", location.href);
  setQuery({ lesson: id, tab: null });
}

/**
 * Follow Back and Forward. An entry may be of another tab, since switching tabs rewrites the newest one.
 * @param {(id: string) => unknown} onLesson
 */
export function followHistory(onLesson) {
  window.addEventListener("popstate", () => {
    const id = addressedLesson();
    const tab = id ? "learn" : (parameter("tab") ?? "explore");
    if (tab !== activeTab) openTab(/** @type {keyof TabMessages} */ (tab));
    if (id) onLesson(id);
  });
}
