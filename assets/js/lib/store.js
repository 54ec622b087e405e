// What survives a reload. Each browser tab has its own, so two tabs never overwrite each other's run.

const key = (name) => `logit-playground:${location.pathname}:${name}`;

export function loadState(name, fallback = null) {
  try {
    return JSON.parse(sessionStorage.getItem(key(name))) ?? fallback;
  } catch {
    return fallback;
  }
}

/** False if the browser has no room, or allows no storage in this frame. */
export function saveState(name, value) {
  try {
    sessionStorage.setItem(key(name), JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
