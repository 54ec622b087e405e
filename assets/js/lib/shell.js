// Starts each tab's script when Gradio first shows it, and keeps the address bar on the open tab.

import { call, connection } from "./api.js";
import { h } from "./dom.js";
import { setWindowHeight } from "./frame.js";
import { onTabSelected, selectTab } from "./gradio.js";
import { dismiss, notify, showError } from "./notices.js";
import { loadPlotly } from "./plotly.js";

/** What the server offers. It is filled before any tab starts. */
export const config = /** @type {Api.Config} */ ({});

const roots = new Map();
const inboxes = new Map();
const FIRST_TAB = "explore";

const ready = call("shell/config").then((answer) => Object.assign(config, answer));

connection.addEventListener("waiting", (event) => {
  const { detail } = /** @type {CustomEvent<string | null>} */ (event);
  if (detail) notify(detail, { kind: "progress", id: "connection" });
  else dismiss("connection");
});

/** The id of the tab in view. */
export let activeTab = FIRST_TAB;

function followTabs() {
  const query = new URLSearchParams(location.search);
  const wanted = query.has("lesson") || query.get("tab") === "pitfalls" ? "learn" : query.get("tab");
  const left = new Map();
  onTabSelected((id) => {
    if (id === activeTab) return;
    const url = new URL(location.href);
    if (activeTab === "learn") left.set("lesson", url.searchParams.get("lesson"));
    const lesson = id === "learn" && (url.searchParams.get("lesson") ?? left.get("lesson"));
    if (activeTab === "explore") dismiss("undo");
    activeTab = id;
    dismiss("error");
    setQuery({ tab: id === FIRST_TAB || lesson ? null : id, lesson: lesson || null });
  });
  if (wanted) selectTab(wanted);
}

/**
 * Change the address bar without loading anything. A null value removes the parameter.
 * @param {Record<string, string | null>} values
 */
export function setQuery(values) {
  const url = new URL(location.href);
  for (const [name, value] of Object.entries(values)) {
    if (value === null) url.searchParams.delete(name);
    else url.searchParams.set(name, value);
  }
  history.replaceState(null, "", url);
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
