// Explore's controller: it changes the run, asks the server, and tells the tab's parts through these events:
//   "run"      another run is in view          "text"     the tokens, their ratings or the selection changed
//   "sampler"  a setting or a bug changed      "view"     the selected position's candidates arrived
//   "settled"  a change is complete            "whatif"   the replay of the draws has an answer
//   "running"  Run began or ended              "unanswered"  Back took an answer away
//   "answered" the user's answer is in the text   "stale"  `stale` changed

import { ApiError, call, latest, restartable } from "../lib/api.js";
import { prepareModel } from "../lib/controls/model_picker.js";
import { freshSeed } from "../lib/controls/sampler_panel.js";
import { isRepeatedClick } from "../lib/double_click.js";
import { dismiss, notify, showError, withProgress } from "../lib/notices.js";
import { loadState, saveState } from "../lib/store.js";
import { EarlierRuns } from "./earlier_runs.js";
import { holdsWork, Run } from "./run.js";
import { isTemplateToken } from "./turns.js";

const SETTLE_MS = 300; // While running, saving the run and redrawing whole-text views wait at least this long.
const FIRST_TOKEN = "The first token has no probability: nothing came before it. Select any other token.";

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
   * @type {Api.WhatIf | null}
   */
  whatIf = null;
  /**
   * Why `view` is not about what the controls show: its request is under way, or failed. Null if it is up to date.
   * @type {"waiting" | Error | null}
   */
  stale = null;
  running = false;
  earlier = new EarlierRuns();
  /** Whether the chat template's tokens are shown, or folded away. */
  showsTemplate = false;
  /** The words of the answer that Back last took away. */
  takenBack = "";
  /** @type {{run: Run, position: number, parent: number} | null} The place that `view` is about. */
  #viewed = null;
  #events = new EventTarget();
  /** @type {Promise<unknown>} */
  #queue = Promise.resolve();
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

  /** @param {"run" | "text" | "sampler" | "view" | "settled" | "whatif" | "running" | "answered" | "unanswered" | "stale"} name */
  #emit(name) {
    this.#events.dispatchEvent(new Event(name));
  }

  /**
   * Actions run one after another, so that five quick clicks on Step take five steps.
   * @param {() => unknown} action
   */
  act(action) {
    return (this.#queue = this.#queue
      .then(() => {
        dismiss("error");
        return action();
      })
      .catch(showError));
  }

  /**
   * Start a new run. Resolves to the prompt's ids, their labels and the server's notes.
   * @param {Api.ModelDetails} model
   * @param {RunPrompt} prompt
   * @param {Sampler} [sampler]
   */
  async begin(model, prompt, sampler) {
    const read = await call("explore/prompt", { model: model.name, ...prompt });
    sampler ??= this.run.saved.sampler; // Only now, since a slider may have moved meanwhile.
    const { top = 10, scale = "prob" } = this.run?.saved ?? {};
    if (this.model && model.vocab_size !== this.model.vocab_size) {
      const { logit_bias, ...settings } = sampler.settings; // Its ids mean other tokens now.
      sampler = { ...sampler, settings };
    }
    const labels = { ...(model.name === this.model?.name && this.run.labels), ...read.labels };
    this.adopt(Run.begin({ model, prompt, ...read, labels, sampler, top, scale }), model);
    return read;
  }

  /** Go back to the end of the first prompt, and keep the branches. */
  rewind() {
    this.run.rewind();
    this.#textChanged();
  }

  /**
   * Add the user's message to the conversation in view, and open the next reply with the words `reply`.
   * @param {Turn[]} turns
   * @param {string | null} text Null if the text in view ends in the user's message.
   * @param {string} reply
   */
  async answer(turns, text, reply) {
    const { run, model } = this;
    const { prompt } = run.saved;
    const read = await call("explore/answer", { ...run.text(), turns, text, reply, options: prompt.options });
    if (read.kept) {
      run.answer(read);
      this.#textChanged();
    } else {
      // A tree has one root, so a template that changes even the first token needs a new one.
      const { sampler, top, scale } = run.saved;
      this.adopt(Run.begin({ model, prompt, ...read, sampler, top, scale }), model);
    }
    if (read.notes.length) notify(read.notes.join(" "), { id: "prompt", seconds: 15 });
    this.#emit("answered");
  }

  /** @param {boolean} shown */
  showTemplate(shown) {
    this.showsTemplate = shown;
    this.#emit("text");
  }

  /**
   * Carry on a saved run. If that fails, the present one stays.
   * @param {SavedRun} saved
   */
  async restore(saved) {
    const model = await prepareModel(saved.model);
    const run = new Run(saved, await call("explore/admit", { run: saved }));
    await this.findTurns(run);
    this.adopt(run, model);
  }

  /**
   * A chat from a version 1 file or from another tab does not say where its messages lie. Work that out, if possible.
   * @param {Run} run
   */
  async findTurns(run) {
    const { model, prompt, conversations } = run.saved;
    if (!prompt.chat || conversations) return;
    const read = await call("explore/prompt", { model, ...prompt }).catch(() => null);
    if (read) run.setFirstTurns(read.ids, read.turns);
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
    this.#shown = "";
    run.ratings.clear();
    run.saved.sampler.settings.seed ??= freshSeed();
    if (before.run?.hasWritten) this.earlier.add(before.run.saved);
    this.earlier.remove(run.saved);
    if (before.run?.hasWritten) {
      /** @type {NoticeAction} */
      const action = ["Undo", () => this.act(() => this.adopt(before.run, before.model))];
      notify("The text that you had is now under “Earlier runs”.", { id: "undo", action, seconds: 30 });
    }
    if (!this.earlier.store(run.saved)) warnOfStorage();
    this.#emit("run");
    this.#textChanged();
  }

  #textChanged({ keepWhatIf = false } = {}) {
    if (!keepWhatIf) this.#setWhatIf(null);
    this.#emit("text");
    this.refresh();
  }

  /** Ask for whatever the selected position still lacks. */
  refresh() {
    this.#rateAndShow().catch((error) => error === this.stale || this.#setStale(error));
  }

  /** @param {Session["stale"]} stale */
  #setStale(stale) {
    this.stale = stale;
    this.#emit("stale");
  }

  /** Rate the tokens that have no rating yet, a chunk at a time, then show the selected position. */
  #rateAndShow = restartable(async (signal) => {
    const { run } = this;
    const { path } = run;
    let start = path.findIndex((index, position) => position > 0 && !run.ratings.has(index));
    if (start > 0) {
      const text = run.text();
      this.#setStale("waiting");
      await withProgress("Reading the text…", async (update) => {
        while (start < path.length) {
          update(`Reading the text: token ${start} of ${path.length}`, start / path.length);
          for (const rating of await call("explore/score", { ...text, start }, { signal }))
            run.rate(path[start++], rating);
          this.#emit("text");
        }
      });
    }
    await this.#show();
    if (!signal.aborted && !(this.running && performance.now() < this.#settledAt + SETTLE_MS)) this.#settle();
  });

  #show = latest(async () => {
    const { run } = this;
    const request = run.place();
    const asked = JSON.stringify(request);
    if (asked === this.#shown) return this.#setStale(null);
    this.#setStale("waiting");
    const [selected, leaf] = [run.selected, run.saved.leaf];
    const view =
      selected === 0
        ? { problem: FIRST_TOKEN }
        : await call("explore/view", request).catch((error) => {
            if (["invalid", "processor"].includes(error.kind)) return { problem: error.message };
            this.#setStale(error);
            throw error;
          });
    // Draw the answer even if a slider has moved since, but not if another position is now selected.
    if (run === this.run && selected === run.selected && leaf === run.saved.leaf) this.#setView(view, asked);
  });

  /** @param {ShownPosition | ProblemView} view @param {string} asked */
  #setView(view, asked) {
    const { run } = this;
    [this.view, this.#shown] = [view, asked];
    this.#viewed = { run, position: run.selected, parent: run.path[run.selected - 1] };
    this.#emit("view");
    this.#setStale(null);
  }

  #settle() {
    this.#settledAt = performance.now();
    this.#store();
    this.#emit("settled");
  }

  #store() {
    if (!saveState("run", this.run.saved) && !this.earlier.store(this.run.saved)) warnOfStorage();
  }

  /** The candidates at the selected position. `view` itself may still be about the position before. */
  async currentView() {
    await this.#show();
    return this.view;
  }

  /**
   * Force a candidate that was clicked, at the position that its list was about, whatever has been selected since.
   * @param {number} id
   */
  pick(id) {
    const place = this.#viewed;
    if (!place || isRepeatedClick()) return;
    this.stop();
    this.act(() => {
      const { run, position, parent } = place;
      if (run !== this.run) return;
      if (run.path[position - 1] !== parent) run.saved.leaf = parent;
      this.select(position);
      return this.step({ force: id });
    });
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
      this.#emit("unanswered");
    } else if (run.selected < run.path.length || run.nodeAt(run.selected - 1).how === "prompt") return this.move(-1);
    else run.back();
    this.#textChanged();
  }

  /**
   * Change the sampler while a slider is dragged. Only the chart follows.
   * @param {Partial<Sampler>} changes
   */
  adjust(changes) {
    this.run.saved.sampler = { ...this.run.saved.sampler, ...changes };
    this.#setWhatIf(null);
    this.#emit("sampler");
    this.#show().catch(shownOnChart);
  }

  /** When the slider is released: draw the chart first, then replay the draws under the new settings. */
  async release() {
    await this.#show().catch(shownOnChart);
    this.#settle();
    if (!this.running && !(this.stale instanceof Error))
      await this.#replay().catch((error) => error.kind === "invalid" || showError(error));
  }

  /** @param {ChartOptions} options */
  setOptions({ top, scale }) {
    Object.assign(this.run.saved, { top, scale });
    this.#show().then(() => this.#settle(), shownOnChart);
  }

  #replay = restartable(async (signal) => {
    const { run } = this;
    const [draws, written] = [run.draws(), run.written()];
    if (!written.length) return;
    // A request for each reply, since each may have its own constraint.
    const requests = written.map((stretch) => ({ ...run.place(stretch[1]), draws, written: [stretch] }));
    /** @type {Api.WhatIf} */
    let whatIf = { position: null, is_estimate: false };
    for (const request of requests) {
      whatIf = await call("explore/replay", request, { signal });
      if (whatIf.position !== null) break;
    }
    if (draws.length || whatIf.position !== null) this.#setWhatIf(whatIf);
  });

  /** @param {Api.WhatIf | null} whatIf */
  #setWhatIf(whatIf) {
    if (!whatIf) this.#replay.cancel();
    if (whatIf === this.whatIf) return;
    this.whatIf = whatIf;
    this.#emit("whatif");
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
    const taken = await call("explore/step", { ...place, ...how });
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
   * @param {number} count
   * @param {StepChoice & {position?: number}} [first]
   */
  async stepMany(count, first = {}) {
    this.#setRunning(true);
    try {
      const start = first.position ?? this.run.selected;
      for (let taken = 0; taken < count && this.running; taken++) {
        if (!(await this.step(taken ? { position: start + taken } : first))) break;
      }
    } finally {
      this.#setRunning(false);
      this.#settle();
    }
  }

  /**
   * Force tokens one after another, until the text ends or Stop is pressed. Resolves to how many were forced.
   * @param {number[]} ids
   * @param {number} position
   */
  async forceMany(ids, position) {
    this.#setRunning(true);
    try {
      let taken = 0;
      for (let canGoOn = true; canGoOn && taken < ids.length && this.running; taken++)
        canGoOn = Boolean(await this.step({ position: position + taken, force: ids[taken] }));
      return taken;
    } finally {
      this.#setRunning(false);
      this.#settle();
    }
  }

  stop() {
    this.#setRunning(false);
  }

  /** @param {boolean} running */
  #setRunning(running) {
    this.running = running;
    this.#emit("running");
  }

  /** A new seed, and the selected token drawn again; at the end of the text, the last one written. */
  async reroll() {
    const { run } = this;
    const atEnd = run.selected === run.path.length && run.nodeAt(run.selected - 1).how !== "prompt";
    run.saved.sampler = { ...run.saved.sampler, settings: { ...run.saved.sampler.settings, seed: freshSeed() } };
    this.#emit("sampler");
    await this.step({ position: atEnd ? run.selected - 1 : run.selected });
  }

  /** Take the token that the replay found, and write on to the old text's length. Or end the text where it found. */
  async continueWhatIf() {
    const position = this.whatIf?.position;
    if (position == null) return;
    if (this.whatIf?.finish) {
      this.run.saved.leaf = this.run.path[position - 1];
      this.run.select(position);
      return this.#textChanged();
    }
    await this.stepMany(this.run.path.length - position, { position, redraw: this.run.nodeAt(position).number });
  }
}
