// The page's end of the worker that runs Python and the model. A worker that fails is replaced at the next request.

import { manifest } from "./manifest.js";

export class PythonWorker {
  /** Once it is true, this worker answers nothing more. */
  hasEnded = false;
  hasStarted = false;
  #worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
  /** @type {Map<number, (reply: WorkerReply) => void>} */
  #listeners = new Map();
  #lastId = 0;
  /** @type {Timer} */
  #deadline;

  constructor() {
    this.#worker.onerror = (event) => this.end(new Error(event.message ?? "Its script did not load."));
    this.#worker.onmessage = (/** @type {MessageEvent<WorkerReply>} */ { data: reply }) => {
      if (reply.limit !== undefined) this.#limit(reply.limit);
      else this.#listeners.get(reply.id)?.(reply);
    };
    this.started = this.run({ task: "start", manifest }).then(() => {
      this.hasStarted = true;
    });
    this.started.catch((error) => this.end(error));
  }

  /**
   * Resolves after the task's last reply. Aborting stops the task before its next line.
   * @param {WorkerTask} task
   * @param {(line: string) => void} [onLine]
   * @param {AbortSignal} [signal]
   * @returns {Promise<void>}
   */
  run(task, onLine, signal) {
    const id = ++this.#lastId;
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      if (this.hasEnded) throw new Error("Python has stopped.");
      const abort = () => {
        this.#worker.postMessage({ id, task: "cancel" });
        this.#listeners.delete(id);
        reject(signal?.reason);
      };
      signal?.addEventListener("abort", abort);
      this.#listeners.set(id, ({ line, more, error }) => {
        if (line) onLine?.(line);
        if (more) return;
        this.#listeners.delete(id);
        signal?.removeEventListener("abort", abort);
        if (error) reject(Object.assign(new Error(), error));
        else resolve();
      });
      this.#worker.postMessage({ id, ...task });
    });
  }

  /** Stop it, which frees all its memory, and fail its tasks. @param {Error} cause */
  end({ name, message }) {
    this.hasEnded = true;
    this.#worker.terminate();
    clearTimeout(this.#deadline);
    for (const [id, listener] of this.#listeners) listener({ id, error: { name, message } });
  }

  /** @param {number} seconds */
  #limit(seconds) {
    clearTimeout(this.#deadline);
    const message = `A chat template or a file was still being read after ${seconds} seconds.`;
    if (seconds) this.#deadline = setTimeout(() => this.end(new Error(message)), seconds * 1000);
  }
}

/** @type {PythonWorker | undefined} */
let current;

/** The worker, which is started if there is none. */
export function python() {
  if (!current || current.hasEnded) current = new PythonWorker();
  return current;
}
