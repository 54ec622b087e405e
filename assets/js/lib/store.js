// What survives a reload. Each browser tab has its own, so two tabs never overwrite each other's run.

/** @param {string} name */
const key = (name) => `logit-playground:${location.pathname}:${name}`;

/**
 * Null if nothing readable is stored under that name.
 * @template {keyof StoredState} Name
 * @param {Name} name
 * @returns {StoredState[Name] | null}
 */
export function loadState(name) {
  try {
    return JSON.parse(sessionStorage.getItem(key(name)) ?? "null");
  } catch {
    return null;
  }
}

/**
 * False if the browser has no room, or allows no storage in this frame.
 * @template {keyof StoredState} Name
 * @param {Name} name
 * @param {StoredState[Name]} value
 */
export function saveState(name, value) {
  try {
    sessionStorage.setItem(key(name), JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
