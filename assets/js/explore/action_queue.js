// Explore's actions run one after another, so that five quick clicks on Step take five steps. Stop cancels them all.

/** A wait is shown once it has lasted this long, and no longer holds up an action that needs no model. */
const SLOW_MS = 600;

export class ActionQueue {
  /** @type {{run: () => Promise<unknown>, kind: ActionKind, done: () => void}[]} The first one is running. */
  #actions = [];
  #controller = new AbortController();
  #waits = 0;
  #slowWaits = 0;
  #listeners;

  /**
   * @param {object} listeners
   * @param {() => unknown} listeners.onSlow `isSlow` may have changed.
   * @param {() => unknown} listeners.onSkip All waits were cancelled along with the running action.
   */
  constructor(listeners) {
    this.#listeners = listeners;
  }

  get isBusy() {
    return this.#actions.length > 0 || this.#waits > 0;
  }

  get isSlow() {
    return this.#slowWaits > 0;
  }

  /** The actions behind the one that is running. */
  get queued() {
    return this.#actions.slice(1);
  }

  /**
   * Resolves once `run`, which must not throw, has finished or been cancelled.
   * @param {() => Promise<unknown>} run
   * @param {ActionKind} kind
   * @returns {Promise<void>}
   */
  add(run, kind) {
    return new Promise((done) => {
      if (this.#actions.push({ run, kind, done }) === 1) this.#runAll();
      else this.#skipToLocal();
    });
  }

  async #runAll() {
    while (this.#actions.length) {
      await this.#actions[0].run();
      this.#actions.shift()?.done();
    }
  }

  #skipToLocal() {
    const place = this.queued.findIndex(({ kind }) => kind === "local");
    if (this.isSlow && place >= 0) this.#cancel(0, place + 1);
  }

  /** Cancel the newest action if it is a step, and its wait has not yet been shown. Returns whether it was. */
  cancelStep() {
    const isStep = this.#actions.at(-1)?.kind === "step" && !this.isSlow;
    if (isStep) this.#cancel(this.#actions.length - 1);
    return isStep;
  }

  /** Cancel every action that needs the model. */
  interrupt() {
    for (let place = this.#actions.length - 1; place >= 0; place--)
      if (this.#actions[place].kind !== "local") this.#cancel(place, place + 1);
  }

  /** The actions from `start` up to `end`. @param {number} start @param {number} [end] */
  #cancel(start, end = Infinity) {
    const first = Math.max(start, 1); // The running one stays in the list until it has ended.
    for (const action of this.#actions.splice(first, end - first)) action.done();
    if (start > 0) return;
    this.#abortWaits();
    this.#listeners.onSkip();
  }

  /** Cancel every action and every wait. */
  stop() {
    this.#cancel(1);
    this.#abortWaits();
  }

  #abortWaits() {
    this.#controller.abort();
    this.#controller = new AbortController();
  }

  /**
   * All waiting goes through here. On Stop it throws an AbortError at once, whatever `work` does with its signal.
   * @template T
   * @param {(signal: AbortSignal) => Promise<T>} work
   * @returns {Promise<T>}
   */
  async wait(work) {
    const { signal } = this.#controller;
    let isSlow = false;
    let cancel = () => {};
    const timer = setTimeout(() => {
      isSlow = true;
      this.#slowWaits++;
      this.#listeners.onSlow();
      this.#skipToLocal();
    }, SLOW_MS);
    this.#waits++;
    try {
      return await new Promise((resolve, reject) => {
        cancel = () => reject(signal.reason);
        signal.addEventListener("abort", cancel);
        work(signal).then(resolve, reject);
      });
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", cancel);
      this.#waits--;
      if (isSlow) {
        this.#slowWaits--;
        this.#listeners.onSlow();
      }
    }
  }
}
