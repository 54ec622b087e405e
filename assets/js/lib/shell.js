// Starts each tab's script when Gradio first shows it, and keeps the address bar on the open tab.

import { call, connection } from "./api.js";
import { h, inPage } from "./dom.js";
import { setWindowHeight } from "./frame.js";
import { onTabSelected, selectTab } from "./gradio.js";
import { dismiss, notify, showError } from "./notices.js";
import { loadPlotly } from "./plotly.js";

/** What the server offers. It is filled before any tab starts. */
export const config = /** @type {Api.Config} */ ({});
/**
 * It has all of a model's details once that is loaded.
 * @param {string | null | undefined} name
 * @returns {Partial<Api.ModelDetails> | undefined}
 */
export const listedModel = (name) => config.models.find((model) => model.name === name);

const roots = new Map();
const inboxes = new Map();
const FIRST_TAB = "explore";
const LESSONS_TAB = "learn";

const ready = call("shell/config").then((answer) => Object.assign(config, answer));

connection.addEventListener("waiting", (event) => {
  const { detail } = /** @type {CustomEvent<string | null>} */ (event);
  if (detail) notify(detail, { kind: "progress", id: "connection" });
  else dismiss("connection");
});

/** The id of the tab in view. */
export let activeTab = FIRST_TAB;

/** The tab that the address bar names. */
export function addressedTab() {
  const query = new URLSearchParams(location.search);
  const id = query.has("lesson") ? LESSONS_TAB : (query.get("tab") ?? FIRST_TAB);
  return id === "pitfalls" ? LESSONS_TAB : id; // Its name in older links.
}

/** Each switch of tab is an entry in the browser's history, and Back and Forward switch tabs. */
function followTabs() {
  /** @type {string | null} */
  let lastLesson = null;
  onTabSelected((id) => {
    if (id === activeTab) return;
    lastLesson = new URLSearchParams(location.search).get("lesson") ?? lastLesson;
    if (activeTab === "explore") dismiss("undo");
    activeTab = id;
    dismiss("error");
    if (id === addressedTab()) return; // A link or the Back button led here.
    const lesson = id === LESSONS_TAB ? lastLesson : null;
    visit({ tab: id === FIRST_TAB || lesson ? null : id, lesson });
  });
  window.addEventListener("popstate", () => selectTab(addressedTab()));
  selectTab(addressedTab());
}

/** @param {Record<string, string | null>} values */
function addressWith(values) {
  const url = new URL(location.href);
  for (const [name, value] of Object.entries(values)) {
    if (value === null) url.searchParams.delete(name);
    else url.searchParams.set(name, value);
  }
  return url.href;
}

/**
 * Change the address bar without loading anything. A null value removes the parameter.
 * @param {Record<string, string | null>} values
 */
export function setQuery(values) {
  history.replaceState(null, "", addressWith(values));
}

/**
 * As `setQuery`, for a place that the browser's Back button should return from. On Back and Forward the tab is
 * switched here, and a tab that has places of its own listens to "popstate" to show the one in the address.
 * @param {Record<string, string | null>} values
 */
export function visit(values) {
  if (addressWith(values) !== location.href) history.pushState(null, "", addressWith(values));
}

/** @param {string} id */
function inbox(id) {
  if (!inboxes.has(id)) {
    let resolve;
    const receiver = new Promise((fulfil) => (resolve = fulfil));
    inboxes.set(id, { receiver, resolve });
  }
  return inboxes.get(id);
}

/**
 * Switch to a tab, and hand it `message` if there is one.
 * @template {keyof TabMessages} Id
 * @param {Id} id
 * @param {TabMessages[Id]} [message]
 */
export async function openTab(id, message) {
  selectTab(id);
  window.scrollTo(0, 0);
  if (message) await (await inbox(id).receiver)(message);
}

/**
 * The props of a link to a lesson.
 * @param {string} lesson
 */
export const lessonLink = (lesson) =>
  inPage(`?lesson=${encodeURIComponent(lesson)}`, () => openTab(LESSONS_TAB, { lesson }).catch(showError));

/**
 * Called by Gradio. A tab's `main.js` exports `start(root)`, which may return the receiver of its messages.
 * @param {string} id
 * @param {HTMLElement} host
 */
export async function mount(id, host) {
  const isNew = !roots.has(id);
  if (isNew) roots.set(id, h(`.lp.tab.${id}`, h("p.help", "Loading…")));
  host.replaceChildren(roots.get(id));
  if (!isNew) return;
  if (roots.size === 1) {
    followTabs();
    setWindowHeight();
  }
  try {
    const [tab] = await Promise.all([import(`../${id}/main.js`), ready, id !== FIRST_TAB && loadPlotly()]);
    roots.get(id).replaceChildren();
    inbox(id).resolve(await tab.start(roots.get(id)));
  } catch (error) {
    showError(error instanceof Error ? error : new Error("A script did not load. Reload the page."));
  }
}
