// Explore's actions run one after another, so that five quick clicks on Step take five steps. Stop cancels them all.

/** A wait is shown once it has lasted this long, and no longer holds up an action that needs no model. */
const SLOW_MS = 600;

export class ActionQueue {
  /** @type {{run: () => Promise<unknown>, isLocal: boolean, done: () => void}[]} The first one is running. */
  #actions = [];
  #controller = new AbortController();
  #waits = 0;
  #slowWaits = 0;
  #listeners;

  /**
   * @param {object} listeners
   * @param {() => unknown} listeners.onSlow `isSlow` may have changed.
   * @param {() => unknown} listeners.onSkip All waits were cancelled, to let a local action run.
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
   * @param {boolean} isLocal It needs no model, so a slow one does not keep it waiting.
   * @returns {Promise<void>}
   */
  add(run, isLocal) {
    return new Promise((done) => {
      if (this.#actions.push({ run, isLocal, done }) === 1) this.#runAll();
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
    const place = this.queued.findIndex((action) => action.isLocal);
    if (!this.isSlow || place < 0) return;
    this.stop(place);
    this.#listeners.onSkip();
  }

  /** Cancel every wait, the running action and `count` of those behind it. @param {number} [count] */
  stop(count = Infinity) {
    for (const action of this.#actions.splice(1, count)) action.done();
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
