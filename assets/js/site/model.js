// Getting the model: downloading its parts, keeping them, and having the worker open them.

import { notify } from "../lib/notices.js";
import { loadState, saveState } from "../lib/store.js";
import { APP, manifest } from "./manifest.js";
import { deletePart, readPart, storedNames, storePart } from "./part_store.js";
import { python } from "./python.js";

/** @import { PythonWorker } from "./python.js" */

const FILES = Object.values(manifest.model.files);
const PARTS = new Map(FILES.flatMap((file) => file.parts).map((part) => [part.name, part]));
/** A download that brings nothing for this long has failed. */
const STALL_MS = 60_000;
const ENDED_THE_PAGE = "The page stopped while it opened the model, probably for lack of memory. Close other tabs.";
/** The smallest module with a SIMD instruction: `(func (result v128) (i8x16.splat (i32.const 0)))`. */
const USES_SIMD = [0, 97, 115, 109, 1, 0, 0, 0, 1, 5, 1, 96, 0, 1, 123, 3, 2, 1, 0, 10, 8, 1, 6, 0, 65, 0, 253, 15, 11];

/** @param {number} bytes */
export const megabytes = (bytes) => `${Math.round(bytes / 1e6).toLocaleString("en")} MB`;
/** @param {Iterable<{size: number}>} items */
const totalSize = (items) => [...items].reduce((sum, { size }) => sum + size, 0);

/** Why this browser cannot run the model, or null. */
function obstacle() {
  if (typeof WebAssembly === "undefined") return "WebAssembly is switched off";
  if (!WebAssembly.validate(new Uint8Array(USES_SIMD))) return "its WebAssembly has no SIMD instructions";
  return typeof DecompressionStream === "undefined" ? "it cannot unpack the download" : null;
}

/** It fires "change" when its state or progress does, and "open" when requests can use it. */
class Model extends EventTarget {
  /** @type {"absent" | "stored" | "downloading" | "opening" | "ready"} "stored" opens it when it is first needed. */
  state = "absent";
  /** Why it is absent, if the last try failed. */
  problem = loadState("opening-model") ? ENDED_THE_PAGE : "";
  obstacle = obstacle();
  /** In bytes. */
  size = totalSize(PARTS.values());
  received = 0;
  #looked = this.#lookInStore();
  #download = new AbortController();
  /** @type {Promise<boolean> | null} */
  #loading = null;
  /** @type {PythonWorker | null} */
  #openIn = null;

  async #lookInStore() {
    const names = await storedNames();
    for (const name of names) if (!PARTS.has(name)) await deletePart(name);
    // After a crash it waits to be asked, or the run that the page restores would end the page again.
    if (
      !this.obstacle &&
      !this.problem &&
      this.state === "absent" &&
      [...PARTS.keys()].every((name) => names.includes(name))
    )
      this.#set("stored");
  }

  /** Resolves to whether the model is open, after opening it if the visitor has asked for it, now or before. */
  async ifWanted() {
    await this.#looked;
    return this.state !== "absent" && this.load();
  }

  /** Resolves to whether it is open. It never rejects: `problem` says what went wrong. */
  async load() {
    if (this.#openIn && !this.#openIn.hasEnded) return true;
    this.#loading ??= this.#load().finally(() => (this.#loading = null));
    return this.#loading;
  }

  /** The parts that have arrived are kept for the next try. */
  cancel() {
    this.#download.abort();
  }

  async #load() {
    const { signal } = (this.#download = new AbortController());
    [this.problem, this.received] = ["", 0];
    try {
      this.#set(this.state === "absent" ? "downloading" : "opening");
      const parts = await this.#gather(signal);
      this.#set("opening");
      this.#openIn = await open(parts);
    } catch (error) {
      this.problem = signal.aborted ? "" : error.message;
      this.#set("absent");
      return false;
    }
    this.#set("ready");
    this.dispatchEvent(new Event("open"));
    return true;
  }

  /** @param {AbortSignal} signal */
  async #gather(signal) {
    /** @type {Map<string, Blob>} */
    const blobs = new Map();
    for (const [name, part] of PARTS) {
      signal.throwIfAborted();
      const before = totalSize(blobs.values());
      let blob = await readPart(name);
      if (!blob) {
        blob = await download(part, signal, (bytes) => {
          this.received = before + bytes;
          this.#set("downloading");
        });
        await storePart(name, blob).catch(warnOfStore);
      }
      blobs.set(name, blob);
    }
    return blobs;
  }

  /** @param {Model["state"]} state */
  #set(state) {
    if (state !== this.state) saveState("opening-model", state === "opening");
    this.state = state;
    this.dispatchEvent(new Event("change"));
  }
}

function warnOfStore() {
  const cause = "This browser's storage is full or switched off, so it cannot keep the model.";
  notify(`${cause} The model works now, but after a reload it must be downloaded again.`, { id: "model-store" });
}

/**
 * @param {FilePart} part
 * @param {AbortSignal} signal
 * @param {(bytes: number) => void} onProgress
 */
async function download({ name, size }, signal, onProgress) {
  const stall = new AbortController();
  let timer = setTimeout(() => stall.abort(), STALL_MS);
  let bytes = 0;
  try {
    // The store keeps it, so the HTTP cache need not keep a second copy.
    const options = { signal: AbortSignal.any([signal, stall.signal]), cache: /** @type {const} */ ("no-store") };
    const response = await fetch(new URL(`../model/${name}`, APP), options);
    if (!response.ok || !response.body) throw new Error(`the host answered ${response.status}`);
    const counter = new TransformStream({
      transform(chunk, output) {
        clearTimeout(timer);
        timer = setTimeout(() => stall.abort(), STALL_MS);
        onProgress((bytes += chunk.length));
        output.enqueue(chunk);
      },
    });
    const content = await new Response(response.body.pipeThrough(counter)).arrayBuffer();
    if (bytes !== size) throw new Error(`a file has ${bytes} bytes in place of ${size}`);
    return new Blob([content]);
  } catch (error) {
    const cause = error.name === "Error" ? error.message : "the connection was lost";
    throw new Error(`The download failed: ${cause}. Another try goes on from there.`);
  } finally {
    clearTimeout(timer);
  }
}

/**
 * Resolves to the worker in which the model is open.
 * @param {Map<string, Blob>} parts
 */
async function open(parts) {
  const worker = python();
  try {
    await worker.started;
    await worker.run({ task: "open", parts });
    return worker;
  } catch (error) {
    if (error.part) {
      await deletePart(error.part);
      throw new Error("A part of the download is damaged. Another try fetches that part again.");
    }
    worker.end(error);
    if (error.name !== "RangeError") throw new Error(`This browser could not open the model: ${error.message}`);
    const needed = megabytes(3 * totalSize(FILES) + 3e8); // The files, the runtime's copies of them, and Python.
    throw new Error(`There is too little memory for the model, which needs about ${needed}. Close other tabs.`);
  }
}

export const model = new Model();
window.addEventListener("pagehide", () => saveState("opening-model", false)); // A crash has no such event.
