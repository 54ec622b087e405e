// Answers the page's requests with no server: from the recordings if they have the answer, and otherwise from Python.

import { withProgress } from "../lib/notices.js";
import { recordedAnswer } from "./answers.js";
import { model } from "./model.js";
import { offerModel } from "./model_status.js";
import { python } from "./python.js";

const NEEDS_MODEL = "needs-model";
/** One notice for all the requests that wait for Python. @type {Promise<void> | null} */
let starting = null;

/** @type {Transport} */
export async function answer(route, request, signal, file) {
  if (route === "shell/line") return Response.json({ place: 0 }); // Nobody else is in line.
  const recorded = file ? undefined : await recordedAnswer(route, request);
  signal?.throwIfAborted();
  const body = new ReadableStream({
    start(stream) {
      /** @param {string} lines */
      const send = (lines) => stream.enqueue(new TextEncoder().encode(lines));
      signal?.addEventListener("abort", () => stream.error(signal.reason));
      const work = recorded
        ? Promise.resolve(send(recorded))
        : ask({ task: "answer", route, request, file }, send, signal);
      work.then(() => stream.close()).catch((error) => stream.error(error));
    },
  });
  return new Response(body, { headers: { "content-type": "application/x-ndjson" } });
}

/**
 * A request that needs the model waits for it if the visitor has asked for it, and then starts again.
 * @param {WorkerTask} task
 * @param {(lines: string) => void} send
 * @param {AbortSignal} [signal]
 */
async function ask(task, send, signal) {
  /** @param {string} error @param {string} kind */
  const refuse = (error, kind) => send(`${JSON.stringify({ error, kind })}\n`);
  if (typeof WebAssembly === "undefined") return refuse(withoutPython("WebAssembly is switched off."), "invalid");
  const worker = python();
  try {
    if (!worker.hasStarted) {
      starting ??= withProgress("Starting Python in your browser…", () => worker.started).finally(
        () => (starting = null),
      );
      await starting;
    }
    let needsModel = false;
    /** @param {string} line */
    const onLine = (line) => (line.endsWith(`"kind":"${NEEDS_MODEL}"}\n`) ? (needsModel = true) : send(line));
    await worker.run(task, onLine, signal);
    if (!needsModel) return;
    if (await model.ifWanted()) return await python().run(task, send, signal);
    offerModel();
    const wayOut = model.obstacle ? "This browser cannot run it, so try another." : "Press “Load the model”.";
    refuse(`That needs the model. ${wayOut}`, NEEDS_MODEL);
  } catch (error) {
    signal?.throwIfAborted();
    if (!worker.hasStarted) return refuse(withoutPython(error.message), "no-python");
    worker.end(error);
    const cause = error.name === "RangeError" ? "The browser ran out of memory." : error.message;
    refuse(`Python has stopped, and starts again at your next action. Your text is kept. ${cause}`, "no-python");
  }
}

/** @param {string} cause */
const withoutPython = (cause) =>
  "Python did not start in this browser, so the lessons show only their own settings. " +
  `Check your connection and try again, or use a newer browser. (${cause})`;
