// The open lesson in the address bar, so that a link leads to it and the browser's Back button to the one before.

import { activeTab, setQuery, visit } from "../lib/shell.js";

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
  if (activeTab === "learn") (entry === "push" ? visit : setQuery)({ lesson: id, tab: null });
}
