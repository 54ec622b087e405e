// Explore's controller: it changes the run, asks the server, and tells the tab's parts through these events:
//   "run"      another run is in view                "text"        the tokens, their ratings or the selection changed
//   "sampler"  a setting or a bug changed            "view"        the selected position's candidates arrived
//   "settled"  a change is complete                  "decoded"     `decoded` changed
//   "whatif"   the replay of the draws has an answer "stale"       `stale` changed
//   "busy"     `running` or `queue.isSlow` changed   "unused"      `isPromptUnused` changed
//   "submitted" the visitor sent a prompt or answer  "unanswered"  Back took an answer away

import { ApiError, call, latest, restartable } from "../lib/api.js";
import { freshSeed } from "../lib/controls/sampler_panel.js";
import { isRepeatedClick } from "../lib/double_click.js";
import { dismiss, notify, showError, withProgress } from "../lib/notices.js";
import { loadState, saveState } from "../lib/store.js";
import { ActionQueue } from "./action_queue.js";
import { EarlierRuns } from "./earlier_runs.js";
import { restore } from "./opening.js";
import { holdsWork } from "./run.js";
import { decodedInView, isTemplateToken } from "./turns.js";

/** @import { Run } from "./run.js" */

const SETTLE_MS = 300; // While running, saving the run and redrawing whole-text views wait at least this long.
export const FIRST_TOKEN = "The first token has no probability: nothing came before it. Select any other token.";
export const STOPPED = new ApiError({ error: "It was stopped before the model had answered.", kind: "stopped" });
/** The kinds of error that another text or other settings can mend. */
const MISTAKES = ["invalid", "processor"];

/** A request that failed is reported over the chart, through `stale`. Any other error is a fault of the page's. */
const shownOnChart = (/** @type {Error} */ error) => error instanceof ApiError || showError(error);

function warnOfStorage() {
  const message = "This browser has no room to keep all your runs over a reload. Use “Save run” for those you need.";
  notify(message, { id: "storage", seconds: 8 });
}

export class Session {
  /**
   * Set before the tab takes any input.
   * @type {Run}
   */
  run;
  /** @type {Api.ModelDetails} */
  model;
  /**
   * The candidates at the selected position.
   * @type {ShownPosition | ProblemView | null}
   */
  view = null;
  /**
   * Null until a replay has answered.
   * @type {Replayed | null}
   */
  whatIf = null;
  /**
   * Why `view` is not about what the controls show: its request is under way, or failed. Null if it is up to date.
   * @type {"waiting" | Error | null}
   */
  stale = null;
  /**
   * The text in view as words. Null until they have been asked for.
   * @type {Awaited<ReturnType<typeof decodedInView>> | null}
   */
  decoded = null;
  running = false;
  /** The prompt box holds something that could not be read, so the run is not made from it. */
  isPromptUnused = false;
  /**
   * Each applies what its control holds, if that is not yet in use, and throws if it cannot. They run before an action.
   * @type {(() => unknown)[]}
   */
  typedInputs = [];
  queue = new ActionQueue({ onSlow: () => this.emit("busy"), onSkip: () => this.refresh() });
  earlier = new EarlierRuns();
  /** Whether the chat template's tokens are shown, or folded away. */
  showsTemplate = false;
  /** The words of the answer that Back last took away. */
  takenBack = "";
  /** @type {{run: Run, position: number, parent: number} | null} The place that `view` is about. */
  #viewed = null;
  #events = new EventTarget();
  /** @type {AbortController | null} For the request for `view` that is under way. */
  #viewing = null;
  /** @type {Run | null} The run whose model was last looked for. */
  #sought = null;
  #isMistakeShown = false;
  #decodedText = "";
  #shown = "";
  #settledAt = 0;

  constructor() {
    // The run from before a reload counts as an earlier one until it is restored, in case a link opens in its place.
    const kept = loadState("run");
    if (kept?.nodes && holdsWork(kept)) this.earlier.add(kept);
    window.addEventListener("pagehide", () => this.run && this.#store());
  }

  /**
   * Listen to one event, or to several separated by spaces.
   * @param {string} names
   * @param {() => unknown} listener
   */
  on(names, listener) {
    for (const name of names.split(" ")) this.#events.addEventListener(name, () => listener());
  }

  /** @param {SessionEvent} name */
  emit(name) {
    this.#events.dispatchEvent(new Event(name));
  }

  /**
   * Queue an action on the run in view. It ends a Run, and first applies whatever has been typed.
   * A local one acts on the text that is on the screen now, in place of what still waits for the model.
   * @param {() => unknown} action
   * @param {ActionKind} [kind]
   */
  act(action, kind = "model") {
    if (kind === "local") this.queue.interrupt();
    const run = async () => {
      for (const apply of this.typedInputs) await apply();
      await action();
    };
    return this.queue.add(() => this.#attempt(run, kind === "local"), kind);
  }

  /**
   * Queue an action that brings another run into view, whatever has been typed. It too does not wait for a slow model.
   * @param {() => unknown} action
   */
  replace(action) {
    return this.queue.add(() => this.#attempt(action, false), "local");
  }

  /**
   * An error stays until an action shows that its cause is gone. A local one says nothing of the model.
   * @param {() => unknown} action
   * @param {boolean} isLocal
   */
  async #attempt(action, isLocal) {
    try {
      await action();
      if (!isLocal || this.#isMistakeShown) dismiss("error");
      this.#isMistakeShown = false;
    } catch (error) {
      this.#report(error);
    }
  }

  /** @param {Error & {kind?: string}} error */
  #report(error) {
    if (error.name === "AbortError") return;
    this.#isMistakeShown = MISTAKES.includes(error.kind ?? "");
    showError(error);
    if (error.kind === "other-model" && this.run) this.#seekModel(error);
  }

  /** The model's name has passed to another model. @param {Error} error */
  #seekModel(error) {
    const { run } = this;
    [this.#sought, this.#shown] = [run, ""];
    this.#setStale(error);
    this.replace(() => run === this.run && restore(this, run.saved));
  }

  /**
   * `call`, as a wait that is shown if it is slow and that Stop cancels.
   * @type {typeof call}
   */
  ask = (route, request, { signal, file } = {}) =>
    this.queue.wait((stop) => call(route, request, { file, signal: signal ? AbortSignal.any([stop, signal]) : stop }));

  /** Cancel all that is running, queued or waiting. */
  stop() {
    this.queue.stop();
    this.#rateAndShow.cancel();
    if (this.stale === "waiting") this.#setStale(STOPPED);
  }

  /** @param {boolean} isUnused */
  setPromptUnused(isUnused) {
    if (isUnused === this.isPromptUnused) return;
    this.isPromptUnused = isUnused;
    this.emit("unused");
  }

  /** As `Run.rewind`. @param {number} [leaf] */
  rewind(leaf) {
    this.run.rewind(leaf);
    this.#textChanged();
  }

  /** @param {boolean} shown */
  showTemplate(shown) {
    this.showsTemplate = shown;
    this.emit("text");
  }

  /**
   * Replace the run in view, which joins the earlier runs if any work went into it.
   * @param {Run} run
   * @param {Api.ModelDetails} model
   */
  adopt(run, model) {
    const before = { run: this.run, model: this.model };
    [this.run, this.model] = [run, model];
    // A model that was opened again keeps its name, so the same request may now get another answer.
    [this.#shown, this.#decodedText, this.decoded] = ["", "", null];
    run.ratings.clear();
    run.saved.sampler.settings.seed ??= freshSeed();
    const losesWork = before.run && holdsWork(before.run.saved) && before.run.saved.nodes !== run.saved.nodes;
    if (losesWork) this.earlier.add(before.run.saved);
    this.earlier.remove(run.saved);
    dismiss("model");
    if (losesWork) {
      /** @type {NoticeAction} */
      const action = ["Undo", () => this.replace(() => this.adopt(before.run, before.model))];
      notify("The text that you had is now under “Earlier runs”.", { id: "undo", action, seconds: 30 });
    }
    if (!this.earlier.store(run.saved)) warnOfStorage();
    this.emit("run");
    this.#textChanged();
  }

  #textChanged({ keepWhatIf = false } = {}) {
    if (!keepWhatIf) this.#setWhatIf(null);
    this.#viewing?.abort();
    if (this.run.followReply()) this.emit("sampler");
    this.emit("text");
    this.refresh();
  }

  /** Ask for whatever the selected position still lacks. */
  refresh() {
    this.#rateAndShow().catch((error) => error === this.stale || this.#failed(error));
  }

  /** @param {Error & {kind?: string}} error */
  #failed(error) {
    if (error.name === "AbortError") return;
    if (error.kind === "other-model" && this.#sought !== this.run) this.#seekModel(error);
    else this.#setStale(error);
  }

  /** @param {Session["stale"]} stale */
  #setStale(stale) {
    this.stale = stale;
    this.emit("stale");
    if (stale instanceof Error) this.#decode().catch(() => {});
  }

  /** Rate the tokens that have no rating yet, a chunk at a time, then show the selected position. */
  #rateAndShow = restartable(async (signal) => {
    const { run } = this;
    const { path } = run;
    let start = path.findIndex((index, position) => position > 0 && !run.ratings.has(index));
    if (start > 0) {
      const text = run.text();
      this.#setStale("waiting");
      /** @param {(text: string, fraction: number) => void} update */
      const rate = async (update) => {
        while (start < path.length) {
          update(`Reading the text: token ${start} of ${path.length}`, start / path.length);
          for (const rating of await this.ask("explore/score", { ...text, start }, { signal }))
            run.rate(path[start++], rating);
          this.emit("text");
        }
      };
      await this.queue.wait(() => withProgress("Reading the text…", rate));
    }
    await this.#show();
    if (!signal.aborted && !(this.running && performance.now() < this.#settledAt + SETTLE_MS)) this.#settle();
  });

  #show() {
    if (this.stale === STOPPED) this.stale = "waiting";
    return this.#showLatest();
  }

  #showLatest = latest(async () => {
    if (this.stale === STOPPED) return;
    const { run } = this;
    const request = run.place();
    const asked = JSON.stringify(request);
    if (asked === this.#shown) return this.#setStale(null);
    this.#setStale("waiting");
    const [selected, leaf] = [run.selected, run.saved.leaf];
    const view = selected === 0 ? { problem: FIRST_TOKEN } : await this.#askForView(request);
    // Draw the answer even if a slider has moved since, but not if another position is now selected.
    if (run === this.run && selected === run.selected && leaf === run.saved.leaf) this.#setView(view, asked);
  });

  /** @param {Api.PositionRequest} request */
  async #askForView(request) {
    this.#viewing = new AbortController();
    try {
      return await this.ask("explore/view", request, { signal: this.#viewing.signal });
    } catch (error) {
      if (MISTAKES.includes(error.kind)) return { problem: error.message };
      this.#failed(error);
      throw error;
    } finally {
      this.#viewing = null;
    }
  }

  /** @param {ShownPosition | ProblemView} view @param {string} asked */
  #setView(view, asked) {
    const { run } = this;
    [this.view, this.#shown] = [view, asked];
    this.#viewed = { run, position: run.selected, parent: run.path[run.selected - 1] };
    this.emit("view");
    this.#setStale(null);
  }

  #settle() {
    this.#settledAt = performance.now();
    this.#store();
    this.emit("settled");
    this.#decode().catch(() => {}); // The chart's own request reports whatever is wrong.
  }

  #decode = latest(async () => {
    const { run } = this;
    const text = String(run.saved.leaf);
    if (text === this.#decodedText) return;
    const decoded = await decodedInView({ run, ask: call }); // It needs no model, so Stop leaves it alone.
    if (run !== this.run) return;
    [this.decoded, this.#decodedText] = [decoded, text];
    this.emit("decoded");
  });

  #store() {
    if (!saveState("run", this.run.saved) && !this.earlier.store(this.run.saved)) warnOfStorage();
  }

  /** The candidates at the selected position. `view` itself may still be about the position before. */
  async currentView() {
    await this.queue.wait(() => this.#show());
    return this.view;
  }

  /**
   * Force a candidate that was clicked, at the position that its list was about, whatever has been selected since.
   * @param {number} id
   */
  pick(id) {
    const place = this.#viewed;
    if (!place || isRepeatedClick()) return;
    this.act(() => {
      const { run, position, parent } = place;
      if (run !== this.run) return;
      if (run.path[position - 1] !== parent) run.saved.leaf = parent;
      this.select(position);
      return this.step({ force: id });
    }, "step");
  }

  /**
   * Select the next token to the left (-1) or right (1), passing over those that are folded away.
   * @param {number} direction
   */
  move(direction) {
    const { run, showsTemplate } = this;
    let position = run.selected + direction;
    while (!showsTemplate && isTemplateToken(run, position)) position += direction;
    if (position >= 0) this.select(position);
  }

  /** @param {number} position */
  select(position) {
    this.run.select(position);
    this.#textChanged({ keepWhatIf: true });
  }

  /** @param {number} index */
  goTo(index) {
    this.run.goTo(index);
    this.#textChanged();
  }

  back() {
    const { run } = this;
    const words = run.unanswer();
    if (words !== null) {
      this.takenBack = words;
      this.emit("unanswered");
    } else if (run.isAfterWritten) run.back();
    else return this.move(-1);
    this.#textChanged();
  }

  /**
   * Change the sampler while a slider is dragged. Only the chart follows.
   * @param {Partial<Sampler>} changes
   */
  adjust(changes) {
    this.run.saved.sampler = { ...this.run.saved.sampler, ...changes };
    this.#setWhatIf(null);
    this.emit("sampler");
    this.#show().catch(shownOnChart);
  }

  /** When the slider is released: draw the chart first, then replay the draws under the new settings. */
  async release() {
    await this.#show().catch(shownOnChart);
    this.#settle();
    if (this.#isMistakeShown && !this.isPromptUnused && !this.view?.problem) dismiss("error");
    if (!this.running && !(this.stale instanceof Error))
      await this.#replay().catch((error) => error.kind === "invalid" || this.#report(error));
  }

  /** @param {ChartOptions} options */
  setOptions({ top, scale }) {
    Object.assign(this.run.saved, { top, scale });
    this.emit("sampler");
    this.#show().then(() => this.#settle(), shownOnChart);
  }

  #replay = restartable(async (signal) => {
    const { run } = this;
    const [recorded, ends] = [run.draws(), run.writtenEnds()];
    // A seed that has not drawn yet is the visitor's question. One that has, as after Re-roll, leaves the past alone.
    const seed = run.saved.sampler.settings.seed ?? 0;
    const isReseeded = recorded.length > 0 && recorded.at(-1)?.seed !== seed;
    const draws = isReseeded ? recorded.map(({ position }) => ({ position, seed })) : recorded;
    // A request for each reply, since each may have its own constraint.
    const requests = ends.map((end) => ({ ...run.place(end), draws }));
    /** @type {Api.WhatIf} */
    let whatIf = { position: null, is_estimate: false };
    for (const request of requests) {
      whatIf = await this.ask("explore/replay", request, { signal });
      if (whatIf.position !== null) break;
    }
    if (draws.length || whatIf.position !== null) this.#setWhatIf({ ...whatIf, isReseeded });
  });

  /** @param {Replayed | null} whatIf */
  #setWhatIf(whatIf) {
    if (!whatIf) this.#replay.cancel();
    if (whatIf === this.whatIf) return;
    this.whatIf = whatIf;
    this.emit("whatif");
  }

  /**
   * Draw a token at a position, or with `force`, put that one there. Resolves to whether the text can go on.
   * @param {StepChoice & {position?: number}} [options]
   */
  async step({ position = this.run.selected, ...how } = {}) {
    if (position === 0) return notify(FIRST_TOKEN, { seconds: 6 });
    const { run } = this;
    const { token, number, ...place } = run.place(position);
    const sampler = run.samplerAt(position);
    const taken = await this.ask("explore/step", { ...place, ...how });
    run.write(position, taken, sampler);
    this.#setWhatIf(null); // Before the view: the position that it marks may no longer be in the text.
    const next = run.place();
    const isCurrent =
      next.token === undefined && sampler === run.saved.sampler && next.top === place.top && next.scale === place.scale;
    if (taken.view && isCurrent) this.#setView(taken.view, JSON.stringify(next));
    this.#textChanged();
    return taken.view && !taken.view.finish;
  }

  /**
   * Take steps until the text ends, or the visitor asks for anything else.
   * @param {number} count
   * @param {StepChoice & {position?: number}} [first]
   */
  stepMany(count, first = {}) {
    return this.whileRunning(async () => {
      const start = first.position ?? this.run.selected;
      for (let taken = 0; taken < count && !(taken && this.queue.queued.length); taken++) {
        if (!(await this.step(taken ? { position: start + taken } : first))) break;
      }
    });
  }

  /**
   * For many steps in a row.
   * @param {() => Promise<unknown>} work
   */
  async whileRunning(work) {
    this.running = true;
    this.emit("busy");
    try {
      await work();
    } finally {
      this.running = false;
      this.emit("busy");
      this.#settle();
    }
  }

  /** A new seed, and the selected token drawn again; at the end of the text, the last one written. */
  async reroll() {
    const { run } = this;
    run.saved.sampler = { ...run.saved.sampler, settings: { ...run.saved.sampler.settings, seed: freshSeed() } };
    this.emit("sampler");
    await this.step({ position: run.isAfterWritten ? run.selected - 1 : run.selected });
  }

  /** Take the token that the replay found, and write on to the old text's length. Or end the text where it found. */
  async continueWhatIf() {
    const position = this.whatIf?.position;
    if (position == null) return;
    if (this.whatIf?.finish) return this.rewind(this.run.path[position - 1]);
    const redraw = this.whatIf?.isReseeded ? undefined : this.run.nodeAt(position).number;
    await this.stepMany(this.run.path.length - position, { position, redraw });
  }
}
