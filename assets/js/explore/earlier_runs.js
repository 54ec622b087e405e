// The runs that a new prompt, model, link or file has replaced. They last as long as the browser's tab does.

import { actionMenu, fill, h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { same } from "../lib/same.js";
import { loadState, saveState } from "../lib/store.js";
import { restore } from "./opening.js";

/** @import { Session } from "./session.js" */

const TITLE_LENGTH = 40;

export class EarlierRuns {
  /** @type {SavedRun[]} The newest is first. */
  runs = loadState("earlier-runs") ?? [];

  /** @param {SavedRun} saved */
  add(saved) {
    this.remove(saved);
    this.runs.unshift(saved);
  }

  /** @param {SavedRun} saved */
  remove(saved) {
    this.runs = this.runs.filter((other) => !same(other, saved));
  }

  /**
   * Store the run in view, and as many of the newest earlier ones as fit beside it. False if any is left out.
   * @param {SavedRun} present
   */
  store(present) {
    for (let count = this.runs.length; count >= 0; count--) {
      saveState("run", null); // It may be among the earlier ones now, and need not take up room twice.
      if (saveState("earlier-runs", this.runs.slice(0, count)) && saveState("run", present))
        return count === this.runs.length;
    }
    return false;
  }
}

/**
 * A drop-down that brings an earlier run back.
 * @param {Session} session
 */
export function earlierRunsMenu(session) {
  const menu = actionMenu("Earlier runs", (index) => {
    const saved = session.earlier.runs[Number(index)];
    session.replace(() => restore(session, saved));
  });
  menu.classList.add("earlier-runs");

  /** @param {SavedRun} saved @param {number} index */
  function option({ prompt, nodes, model }, index) {
    const start = prompt.text.length > TITLE_LENGTH ? `…${prompt.text.slice(-TITLE_LENGTH)}` : prompt.text;
    const written = nodes.filter((node) => node.how !== "prompt").length;
    return h("option", { value: index }, `“${start}” + ${plural(written, "token")} (${model})`);
  }

  session.on("run", () => {
    const { runs } = session.earlier;
    menu.disabled = !runs.length;
    fill(menu, h("option", { value: "" }, `Earlier runs (${runs.length})`), runs.map(option));
  });
  return menu;
}
