// The candidates chart of the selected position, and the sentences that explain its filters and its draw.

import { call } from "../lib/api.js";
import { candidatesPanel, explainPointed } from "../lib/candidates.js";
import { h, write } from "../lib/dom.js";

/** @import { Session } from "./session.js" */

/** @param {Session} session */
export function mainChart(session) {
  const [why, draw] = [h("p"), h("p")];
  /** @param {number} candidate @param {AbortSignal} signal */
  const ask = (candidate, signal) => call("explore/explain", { ...session.run.place(), candidate }, { signal });
  const onPoint = explainPointed(why, ask, () => session.view?.sentence ?? "");
  const panel = candidatesPanel({
    testid: "candidates",
    hint: "Candidates. Choose one to force it.",
    onOptions: (options) => session.setOptions(options),
    onPick: (row) => session.pick(row.id),
    onPoint,
  });
  const problem = h("p.callout.no-chart", { role: "status", hidden: true });

  session.on("run", () => panel.setOptions({ top: session.run.saved.top, scale: session.run.saved.scale }));
  session.on("view", () => {
    const { view } = session;
    if (!view) return;
    onPoint(null);
    problem.hidden = !view.problem;
    panel.element.classList.toggle("has-no-chart", Boolean(view.problem));
    if (view.problem !== undefined) problem.textContent = view.problem;
    else panel.draw(view);
    write(why, view.sentence ?? "");
    write(draw, view.draw ?? "");
  });
  session.on("stale", () => {
    const { stale } = session;
    if (stale instanceof Error) panel.failed(stale, () => session.refresh());
    else if (stale) panel.waiting();
    else panel.fresh();
  });
  panel.element.classList.add("choice");
  panel.element.append(problem);
  return { element: panel.element, sentences: [why, draw], controls: panel.controls };
}
