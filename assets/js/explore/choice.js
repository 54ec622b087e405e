// The main chart, and the sentences that say why.

import { call, restartable } from "../lib/api.js";
import { candidatesPanel } from "../lib/candidates.js";
import { h } from "../lib/dom.js";

/** Returns `{element, controls}`. */
export function choicePanel(session) {
  const panel = candidatesPanel({
    testid: "candidates",
    hint: "Candidates. Choose one to force it.",
    onOptions: (options) => session.setOptions(options),
    onPick: (row) => (session.stop(), session.act(() => session.step({ force: row.id }))),
    onPoint: point,
  });
  const problem = h("p.callout.no-chart", { role: "status", hidden: true });
  const [why, draw] = [h("p"), h("p")];
  let pointed = null;

  const explain = restartable(async (signal, candidate) => {
    why.textContent = await call("explore/explain", { ...session.run.place(), candidate }, { signal });
  });

  function point(row) {
    if ((row?.id ?? null) === pointed) return;
    pointed = row?.id ?? null;
    explain.cancel();
    if (row)
      explain(row.id).catch(() => {}); // The chart's own request reports whatever is wrong.
    else why.textContent = session.view?.sentence ?? "";
  }

  session.on("run", () => panel.setOptions({ top: session.run.saved.top, scale: session.run.saved.scale }));
  session.on("view", () => {
    const { view } = session;
    explain.cancel();
    pointed = null;
    problem.hidden = !view.problem;
    panel.element.style.visibility = view.problem ? "hidden" : "";
    if (view.problem) problem.textContent = view.problem;
    else panel.draw(view);
    why.textContent = view.sentence ?? "";
    draw.textContent = view.finish ? "" : (view.draw ?? "");
  });
  return { element: h(".choice", panel.element, problem, h(".why", why, draw)), controls: panel.controls };
}
