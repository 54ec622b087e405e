// Talking to the server's live routes. They keep no state, so any request can simply be sent again.

import { loadState, saveState } from "./store.js";

const ROOT = new URL("../../../../", import.meta.url); // …/live/, under whatever prefix the page has
const KEY_HEADER = "x-playground-key";
const RETRY_DELAYS = [200, 500, 1000, 1500, 2000, 2000, 3000, 3000, 3000];
const PAGE_HEADER = "x-playground-page";
const PAGE = crypto.getRandomValues(new Uint32Array(4)).join("-");
const LINE_INTERVAL = 1000;
let key = "";

/** @typedef {Api.ErrorResponse | {error: string, kind?: undefined}} Problem The page's own errors may have no kind. */

export class ApiError extends Error {
  /** @param {Problem} problem */
  constructor({ error, kind }) {
    super(error);
    this.kind = kind;
  }
}

const AWAY = {
  error: "The server cannot be reached. Nothing on this page is lost: try again when it is back.",
  kind: "away",
};

/** Fires "waiting" events whose detail says why a request waits or is being repeated, or is null when that is over. */
export const connection = new EventTarget();
/** @param {string | null} detail */
const announce = (detail) => connection.dispatchEvent(new CustomEvent("waiting", { detail }));

/** When each request under way was sent, or last got a part of its answer. @type {Map<symbol, number>} */
const lastHeard = new Map();
let isWatchingLine = false;
let placeInLine = 0;

/** @param {number} place From 1, or 0 for none. */
function showPlace(place) {
  if (place || placeInLine) announce(place ? `The model is busy. You are number ${place} in line.` : null);
  placeInLine = place;
}

const isKeptWaiting = () => [...lastHeard.values()].some((time) => performance.now() - time >= LINE_INTERVAL / 2);

/** For as long as requests are under way, show this page's place in the server's line whenever one is silent. */
async function watchLine() {
  if (isWatchingLine) return;
  isWatchingLine = true;
  while (lastHeard.size) {
    await pause(LINE_INTERVAL);
    /** @type {Promise<Api.PlaceInLine> | null} */
    const answer = isKeptWaiting() ? send("shell/line", {}).then((response) => response.json()) : null;
    const place = (await answer?.catch(() => null))?.place ?? 0;
    showPlace(isKeptWaiting() ? place : 0);
  }
  isWatchingLine = false;
}

/**
 * The answer of a route, such as `call("explore/view", {…})`. Throws an ApiError whose message is for the
 * visitor.
 * @template {keyof Api.Routes} Name
 * @param {Name} route
 * @param {Api.Routes[Name]["request"]} [request]
 * @param {{signal?: AbortSignal, file?: Blob}} [options]
 * @returns {Promise<Api.Routes[Name]["answer"]>}
 */
export function call(route, request = {}, options = {}) {
  return stream(route, request, () => {}, options);
}

/**
 * Like `call`, but `onItem` gets each thing that the route yields. The last one is also returned.
 * @template {keyof Api.Routes} Name
 * @param {Name} route
 * @param {Api.Routes[Name]["request"]} request
 * @param {(item: Api.Routes[Name]["item"]) => unknown} onItem
 * @param {{signal?: AbortSignal, file?: Blob}} [options]
 * @returns {Promise<Api.Routes[Name]["answer"]>}
 */
export async function stream(route, request, onItem, { signal, file } = {}) {
  let reopened = false;
  let resent = false;
  let attempt = 0;
  const id = Symbol();
  /** @param {never} item */
  const hear = (item) => {
    lastHeard.set(id, performance.now());
    if (!isKeptWaiting()) showPlace(0);
    onItem(item);
  };
  lastHeard.set(id, performance.now());
  watchLine();
  try {
    for (;;) {
      try {
        return await read(await send(route, request, signal, file), hear);
      } catch (error) {
        if (error.kind === "unknown-model" && !reopened && (reopened = await reopenOwnModels(request))) continue;
        if (error.kind === "missing-audio" && !resent && (resent = await resendAudio(request))) continue;
        if (!["away", "busy"].includes(error.kind) || error.midway || attempt === RETRY_DELAYS.length) throw error;
        announce(error.kind === "busy" ? "The server is busy. Trying again…" : "Waiting for the server…");
        await pause(RETRY_DELAYS[attempt++] * (0.75 + Math.random() / 2), signal);
      }
    }
  } finally {
    lastHeard.delete(id);
    if (!isKeptWaiting()) showPlace(0);
    if (attempt) announce(null);
  }
}

/**
 * It ends early if the signal is aborted.
 * @param {number} milliseconds
 * @param {AbortSignal} [signal]
 */
function pause(milliseconds, signal) {
  return new Promise((resolve) => {
    setTimeout(resolve, milliseconds);
    signal?.addEventListener("abort", resolve, { once: true });
  });
}

/**
 * @param {string} route
 * @param {unknown} request
 * @param {AbortSignal} [signal]
 * @param {Blob} [file]
 */
function send(route, request, signal, file) {
  const json = JSON.stringify(request, (_, value) => (typeof value === "string" ? wellFormed(value) : value));
  return transport(route, json, signal, file);
}

/** @type {Transport} */
let transport = post;

/** A static site answers the requests itself. @param {Transport} other */
export function useTransport(other) {
  transport = other;
}

/**
 * On a static site, call `retry` once the model is open, if that is what the request lacked.
 * @param {Error & {kind?: string}} error
 * @param {() => unknown} retry
 */
export function retryWithModel(error, retry) {
  if (error.kind === "needs-model") connection.addEventListener("model", retry, { once: true });
}

/** @type {Transport} */
async function post(route, json, signal, file) {
  const url = new URL(file ? `${route}?q=${encodeURIComponent(json)}` : route, ROOT);
  const headers = {
    "content-type": file ? "application/octet-stream" : "application/json",
    [KEY_HEADER]: key,
    [PAGE_HEADER]: PAGE,
  };
  const response = await fetch(url, { method: "POST", headers, body: file ?? json, signal }).catch(rethrowAsAway);
  key = response.headers.get(KEY_HEADER) ?? key;
  if (response.ok) return response;
  const problem = await response.json().catch(() => null);
  if (problem?.kind) throw new ApiError(problem);
  throw new ApiError(response.status >= 500 ? AWAY : { error: `The request was refused (${response.status}).` });
}

/** @param {string} text */
const wellFormed = (text) => text.toWellFormed?.() ?? text;

/**
 * @param {Error} error
 * @returns {never}
 */
function rethrowAsAway(error) {
  throw error.name === "AbortError" ? error : new ApiError(AWAY);
}

/**
 * @param {Response} response
 * @param {(item: never) => unknown} onItem
 */
async function read(response, onItem) {
  if (!response.body || !response.headers.get("content-type")?.includes("ndjson")) {
    const only = await response.json().catch(rethrowAsAway);
    onItem(/** @type {never} */ (only));
    return only;
  }
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  /** @type {Problem | undefined} */
  let last;
  for (;;) {
    const { value, done } = await reader.read().catch((error) => {
      throw error.name === "AbortError" ? error : Object.assign(new ApiError(AWAY), { midway: last !== undefined });
    });
    if (done) return last;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) {
      last = JSON.parse(line);
      if (last?.error && last.kind) throw new ApiError(last);
      onItem(/** @type {never} */ (last)); // Its type is the route's, which `stream` declares.
    }
  }
}

/**
 * Run `work()`. If the server has forgotten a file or a result that it needs, `restore()` that and run it once more.
 * @template T
 * @param {() => Promise<T>} work
 * @param {() => unknown} restore
 * @returns {Promise<T>}
 */
export async function retryIfForgotten(work, restore) {
  try {
    return await work();
  } catch (error) {
    if (error.kind !== "forgotten") throw error;
    await restore();
    return work();
  }
}

/**
 * Note how the user opened a model of their own, so that it can be opened again if the server restarts.
 * @param {string} name
 * @param {Api.OpenRequest} request
 */
export function rememberOwnModel(name, request) {
  saveState("own-models", { ...loadState("own-models"), [name]: request });
}

/** @param {unknown} request */
async function reopenOwnModels(request) {
  const json = JSON.stringify(request);
  const needed = Object.entries(loadState("own-models") ?? {}).filter(([name]) => json.includes(JSON.stringify(name)));
  for (const [, how] of needed) await call("shell/open_model", how);
  return needed.length > 0;
}

/** The audio files that this page has sent, by digest, in case the server forgets them. @type {Map<string, File>} */
export const audioFiles = new Map();

/** @param {unknown} request */
async function resendAudio(request) {
  const json = JSON.stringify(request);
  const needed = [...audioFiles].filter(([digest]) => json.includes(digest));
  for (const [, file] of needed) await call("shell/add_audio", {}, { file });
  return needed.length > 0;
}

/**
 * For sliders: `work` runs once at a time, and calls made meanwhile become one more run, so the newest value
 * wins.
 * @param {() => unknown} work
 * @returns {() => Promise<void>}
 */
export function latest(work) {
  /** @type {Promise<void> | null} */
  let running = null;
  let again = false;
  return () => {
    again = true;
    running ??= (async () => {
      try {
        while (again) {
          again = false;
          await Promise.resolve(work()).catch((error) => (again ? null : Promise.reject(error)));
        }
      } finally {
        running = null;
      }
    })();
    return running;
  };
}

/**
 * For slow work: `start(...args)` aborts the previous `work(signal, ...args)`, and so does `start.cancel()`.
 * @template {unknown[]} Args
 * @param {(signal: AbortSignal, ...args: Args) => unknown} work
 * @returns {((...args: Args) => Promise<unknown>) & {cancel(): void}}
 */
export function restartable(work) {
  /** @type {AbortController | null} */
  let controller = null;
  /** @param {Args} args */
  const start = async (...args) => {
    start.cancel();
    const { signal } = (controller = new AbortController());
    try {
      return await work(signal, ...args);
    } catch (error) {
      if (!signal.aborted) throw error;
    }
  };
  start.cancel = () => controller?.abort();
  return start;
}

/**
 * For typing: `work` runs once `start()` has not been called for this long, unless `start.cancel()` is called.
 * @param {() => unknown} work
 */
export function debounced(work, milliseconds = 300) {
  /** @type {Timer} */
  let timer;
  function start() {
    start.cancel();
    timer = setTimeout(work, milliseconds);
  }
  start.cancel = () => clearTimeout(timer);
  return start;
}
