// The worker that runs the handlers in Pyodide, and the model on onnxruntime-web.

import { OnnxRuntime } from "./onnx_adapter.js";
import { joinParts } from "./parts.js";
import { openTokenizer } from "./tokenizer.js";

const APP = new URL("../../", import.meta.url);
const RUNTIME = new URL("runtime/", APP);
/** After this long with no request, the next step is computed ahead. A slider that is being dragged never waits so long. */
const IDLE_MS = 150;

/** @type {SiteManifest} */
let manifest;
/** The `Handlers` of playground/static_site/browser/handlers.py. @type {any} */
let handlers;
/** @type {OnnxRuntime} */
let onnx;
/** The ids of the tasks under way. One that is cancelled is taken out. */
const running = new Set();
/** @type {Timer} */
let idle;

/** @param {string} name */
const library = (name) => import(String(new URL(name, RUNTIME)));

/** @param {string} name */
async function download(name) {
  const response = await fetch(new URL(name, RUNTIME));
  if (!response.ok) throw new Error(`The host answered ${response.status} for ${name}.`);
  return response.arrayBuffer();
}

/**
 * Python cannot wait for a promise, so this blocks. Undefined if it fails.
 * @param {string} name
 */
function fetchNow(name) {
  const request = new XMLHttpRequest();
  request.open("GET", new URL(name, APP), false);
  request.responseType = "arraybuffer";
  try {
    request.send();
  } catch {
    return;
  }
  return request.status === 200 ? new Uint8Array(request.response) : undefined;
}

/** Pyodide would wait for ever if its WebAssembly failed to load, and would insist on that file's media type. */
async function startPyodide() {
  const [{ loadPyodide }, { default: createModule }, compiled] = await Promise.all([
    library("pyodide.js"),
    library("pyodide.asm.js"),
    download("pyodide.asm.wasm").then((bytes) => WebAssembly.compile(bytes)),
  ]);
  return new Promise((resolve, reject) => {
    WebAssembly.instantiateStreaming = async (_, imports) => {
      const instance = WebAssembly.instantiate(compiled, imports);
      instance.catch(reject);
      return { module: compiled, instance: await instance };
    };
    loadPyodide({ indexURL: String(RUNTIME), createPyodideModule: createModule }).then(resolve, reject);
  });
}

/** @param {SiteManifest} given */
async function start(given) {
  manifest = given;
  const [pyodide, archive, { Tokenizer }] = await Promise.all([
    startPyodide(),
    download("python.zip"),
    library("tokenizers.min.js"),
  ]);
  const rows = new Set(manifest.rows);
  pyodide.registerJsModule("browser_host", {
    fetchNow,
    isRecorded: (/** @type {string} */ name) => rows.has(name),
    limitTime: (/** @type {number} */ limit) => postMessage({ limit }),
    openTokenizer: (/** @type {string} */ json) => openTokenizer(Tokenizer, json),
    /** @param {string} graph @param {string} feeds @param {Uint8Array[]} data @param {string} names */
    runGraph(graph, feeds, data, names) {
      /** @type {(Tensor & {name: string})[]} */
      const described = JSON.parse(feeds);
      const tensors = described.map((feed, at) => ({ ...feed, data: data[at] }));
      return onnx.run(graph, tensors, JSON.parse(names));
    },
  });
  pyodide.unpackArchive(archive, "zip", { extractDir: pyodide.runPython("import site; site.getsitepackages()[0]") });
  handlers = pyodide.pyimport("playground.static_site.browser.start").start();
}

/** @param {Map<string, Blob>} parts */
async function openModel(parts) {
  const { graphs, runtime } = manifest.model;
  const files = new Map();
  for (const [name, file] of Object.entries(manifest.model.files)) files.set(name, await joinParts(file, parts));
  onnx = await OnnxRuntime.start((await library("ort-wasm-simd-threaded.js")).default, files.get(runtime));
  for (const graph of graphs) onnx.open(graph, files);
  // The runtime has its own copies now, and these would otherwise stay until the next garbage collection.
  for (const { buffer } of files.values()) buffer.transfer?.(0);
  handlers.use_model();
}

/** Let the messages that have arrived meanwhile be handled. A timer would take 4 ms, or a second in a hidden tab. */
const nextTurn = () =>
  new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });

/**
 * Requests take turns, a line each, so a slider is answered between two tokens of a long job.
 * @param {number} id
 * @param {{route: string, request: string, file?: Blob}} task
 */
async function answer(id, { route, request, file }) {
  const lines = handlers.answer(route, request, ...(file ? [new Uint8Array(await file.arrayBuffer())] : []));
  try {
    while (running.has(id)) {
      const { value: pair, done } = lines.next();
      if (done) break;
      const [line, more] = pair.toJs();
      pair.destroy();
      postMessage({ id, line, more: true });
      if (!more) break;
      await nextTurn();
    }
  } finally {
    lines.close();
    lines.destroy();
  }
}

self.onmessage = async (/** @type {MessageEvent<{id: number} & (WorkerTask | {task: "cancel"})>} */ { data }) => {
  const { id } = data;
  if (data.task === "cancel") return running.delete(id);
  clearTimeout(idle);
  running.add(id);
  try {
    if (data.task === "start") await start(data.manifest);
    else if (data.task === "open") await openModel(data.parts);
    else await answer(id, data);
    postMessage({ id });
  } catch (error) {
    console.error(error);
    // A Python error's message is its whole traceback.
    const message = String(error.message).trim().split("\n").at(-1);
    postMessage({ id, error: { name: error.name, message, part: error.part } });
  }
  running.delete(id);
  if (handlers && !running.size) idle = setTimeout(() => handlers.work_ahead(), IDLE_MS);
};
