// The views under the chart. None is open at first, and only the open one is ever computed.

import { call, latest, retryWithModel } from "../../lib/api.js";
import { button, fill, h } from "../../lib/dom.js";
import { loadState, saveState } from "../../lib/store.js";
import { branchesView } from "./branches.js";
import { findView } from "./find.js";
import { layersView, modelView } from "./model.js";
import { positionsView, surprisalView } from "./positions.js";
import { drawView, enginesView, stagesView, sweepView } from "./sampler.js";

/** @type {Record<string, Record<string, (context: ViewContext) => ExploreView>>} */
const GROUPS = {
  "This choice": { Stages: stagesView, Draw: drawView, Sweep: sweepView, Engines: enginesView, Find: findView },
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
  const holder = h("div");
  const panel = h(".view", { role: "tabpanel", hidden: true }, problem, holder);
  const tabs = Object.keys(VIEWS).map((name) =>
    button(name, () => open(name === current ? null : name, true), { role: "tab" }),
  );
  /** @type {string | null} */
  let current = null;
  /** @type {string | null} */
  let asked = null;

  /** @type {ViewContext["ask"]} */
  const ask = async (route, request) => {
    if ("top" in request && !request.ids.length)
      throw new Error("The first token has no probability. Select any other.");
    const key = route + JSON.stringify(request);
    if (key === asked) return null;
    const answer = await call(/** @type {`explore/${ViewName}`} */ (`explore/${route}`), request);
    if ("problem" in answer) throw new Error(String(answer.problem));
    asked = key;
    return /** @type {Exclude<ViewRoutes[typeof route]["answer"], Api.NoView>} */ (answer);
  };

  const refresh = latest(async () => {
    if (!current || !session.run) return;
    const name = current;
    const error = await Promise.resolve(made.get(name)?.update()).then(
      () => null,
      (thrown) => thrown,
    );
    if (name !== current) return;
    if (error) {
      asked = null;
      retryWithModel(error, refresh);
    }
    [problem.hidden, holder.hidden, problem.textContent] = [!error, Boolean(error), error?.message];
  });

  /** @param {string | null} name @param {boolean} [reveal] */
  async function open(name, reveal) {
    [current, asked] = [name, null];
    saveState("view", name);
    tabs.forEach((tab) => tab.setAttribute("aria-selected", String(tab.textContent === name)));
    [panel.hidden, panel.ariaLabel, problem.hidden, holder.hidden] = [!name, name, true, false];
    if (!name) return;
    if (!made.has(name)) made.set(name, VIEWS[name]({ session, sampler, ask, refresh }));
    fill(holder, made.get(name)?.element);
    await refresh();
    const hidden = panel.getBoundingClientRect().top + Math.min(panel.offsetHeight, innerHeight * 0.55) - innerHeight;
    if (reveal && hidden > 0) window.scrollBy({ top: hidden + 8, behavior: "smooth" });
  }

  session.on("run", () => {
    asked = null;
  });
  session.on("view", () => made.get(current)?.live && refresh());
  session.on("settled", () => (!session.running || made.get(current)?.live) && refresh());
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
