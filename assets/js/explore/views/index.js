// The views under the chart. None is open at first, and only the open one is ever computed.

import { latest, retryWithModel } from "../../lib/api.js";
import { button, fill, h } from "../../lib/dom.js";
import { staleGuard } from "../../lib/stale.js";
import { loadState, saveState } from "../../lib/store.js";
import { FIRST_TOKEN, STOPPED } from "../session.js";
import { branchesView } from "./branches.js";
import { findView } from "./find.js";
import { layersView, modelView } from "./model.js";
import { positionsView, surprisalView } from "./positions.js";
import { rankView } from "./rank.js";
import { drawView, enginesView, stagesView, sweepView } from "./sampler.js";

/** @type {Record<string, Record<string, (context: ViewContext) => ExploreView>>} */
const GROUPS = {
  "This choice": {
    Stages: stagesView,
    Draw: drawView,
    Sweep: sweepView,
    Engines: enginesView,
    Find: findView,
    Rank: rankView,
  },
  "Whole text": { "All positions": positionsView, Surprisal: surprisalView, Branches: branchesView },
  Inside: { Layers: layersView, Model: modelView },
};
const VIEWS = Object.fromEntries(Object.values(GROUPS).flatMap(Object.entries));

/**
 * @param {ViewContext["session"]} session
 * @param {ViewContext["sampler"]} sampler
 */
export function viewTabs(session, sampler) {
  /** @type {Map<string | null, ExploreView>} */
  const made = new Map();
  const problem = h("p.callout", { role: "status", hidden: true });
  const [controls, holder] = [h(".view-controls"), h("div")];
  const guard = staleGuard(holder);
  const panel = h(".view", { role: "tabpanel", hidden: true }, controls, problem, guard.element);
  const tabs = Object.keys(VIEWS).map((name) =>
    button(name, () => open(name === current ? null : name, true), { role: "tab" }),
  );
  /** @type {string | null} */
  let current = null;
  /** @type {string | null} */
  let asked = null;
  let changes = 0;

  /** @type {ViewContext["ask"]} */
  const ask = async (route, request) => {
    if (!request.ids.length) throw new Error(FIRST_TOKEN);
    const key = route + JSON.stringify(request);
    if (key === asked) return null;
    const answer = await session.ask(/** @type {`explore/${ViewName}`} */ (`explore/${route}`), request);
    if ("problem" in answer) throw new Error(String(answer.problem));
    asked = key;
    return /** @type {Exclude<ViewRoutes[typeof route]["answer"], Api.NoView>} */ (answer);
  };

  function outdate() {
    changes++;
    if (current) guard.waiting();
  }

  const refresh = latest(async () => {
    if (!current || !session.run) return;
    const [name, seen] = [current, changes];
    guard.waiting();
    const error = await Promise.resolve(made.get(name)?.update()).then(
      () => null,
      (thrown) => thrown,
    );
    if (name !== current) return;
    if (error) {
      asked = null;
      retryWithModel(error, refresh);
    }
    if (error?.name === "AbortError") return guard.failed(STOPPED, refresh);
    if (seen === changes) guard.fresh();
    [problem.hidden, holder.hidden, problem.textContent] = [!error, Boolean(error), error?.message];
  });

  /** @param {string | null} name @param {boolean} [reveal] */
  async function open(name, reveal) {
    [current, asked] = [name, null];
    saveState("view", name);
    tabs.forEach((tab) => tab.setAttribute("aria-selected", String(tab.textContent === name)));
    [panel.hidden, panel.ariaLabel, problem.hidden, holder.hidden] = [!name, name, true, false];
    if (!name) return;
    if (!made.has(name)) made.set(name, VIEWS[name]({ session, sampler, ask, refresh, outdate }));
    fill(controls, made.get(name)?.controls);
    fill(holder, made.get(name)?.element);
    await refresh();
    const hidden = panel.getBoundingClientRect().top + Math.min(panel.offsetHeight, innerHeight * 0.55) - innerHeight;
    if (reveal && hidden > 0) window.scrollBy({ top: hidden + 8, behavior: "smooth" });
  }

  session.on("run", () => {
    asked = null;
  });
  const isLive = () => made.get(current)?.follows === "slider";
  session.on("text", outdate);
  session.on("sampler", () => made.get(current)?.follows && outdate());
  // A step's chart arrives just before its text, so a live view waits until both are there.
  session.on("view", () => isLive() && queueMicrotask(refresh));
  session.on("settled", () => (!session.running || isLive()) && refresh());
  const stored = loadState("view");
  open(stored && stored in VIEWS ? stored : null);

  const groups = Object.entries(GROUPS).map(([title, views]) =>
    h(
      ".view-group",
      { role: "none" },
      h("span.eyebrow", { "aria-hidden": true }, title),
      tabs.filter((tab) => String(tab.textContent) in views),
    ),
  );
  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (by) tabs.at((tabs.findIndex((tab) => tab.matches(":focus")) + by) % tabs.length)?.focus();
  }
  return h(".views", h(".view-tabs", { role: "tablist", "aria-label": "More views", onkeydown }, groups), panel);
}
