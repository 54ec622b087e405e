// The answers that were recorded when the site was written. They need no Python.

import { APP, manifest } from "./manifest.js";

const { defaults, fingerprint, files } = manifest.answers;

/**
 * Equal for requests that mean the same, whatever their fields' order, and whether or not they leave out a default.
 * @param {string} route
 * @param {object} request
 */
function keyOf(route, request) {
  /** @param {string} _ @param {unknown} value */
  const sorted = (_, value) =>
    value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  const whole = { ...defaults[route], ...request };
  return JSON.stringify([route, { ...whole, fingerprint: Reflect.get(whole, "fingerprint") ?? fingerprint }], sorted);
}

const places = new Map(
  Object.entries(files).flatMap(([file, requests]) =>
    requests.map(([route, request], index) => [keyOf(route, request), { file, index }]),
  ),
);
/** @type {Map<string, Promise<string[]>>} */
const fetched = new Map();

/**
 * The lines of the answer. Undefined if there is none, or if it cannot be downloaded now.
 * @param {string} route
 * @param {string} request As JSON.
 */
export async function recordedAnswer(route, request) {
  const place = route in defaults && places.get(keyOf(route, JSON.parse(request)));
  if (!place) return;
  const { file, index } = place;
  const answers = fetched.get(file) ?? fetch(new URL(file, APP)).then((response) => response.json());
  fetched.set(file, answers);
  try {
    return (await answers)[index];
  } catch {
    fetched.delete(file);
  }
}
