// On a narrow screen, a chart may be far from the slider that moves it.

import { h, targetOf } from "./dom.js";

const STACKED = matchMedia("(max-width: 1099px)");
/** Scrolling by fewer pixels than this is the browser's own, or a finger's slip. */
const SLIP = 32;
/** Content shrinks to fit its room. What is still too tall at this scale scrolls. */
const SMALLEST_SCALE = 0.65;

/** @param {Element} element */
const isSticky = (element) => getComputedStyle(element).position === "sticky";

/**
 * Wraps `content`. When a slider in `controls` moves while the content is out of sight, the content is pinned to the
 * screen's edge, clear of the slider, until the visitor scrolls or touches something else.
 * @param {HTMLElement} content
 * @param {...HTMLElement} controls
 */
export function keptInView(content, ...controls) {
  const inner = h(".in-view", content);
  const element = h("div", inner);

  /** @param {Event} event */
  function pinIfOutOfSight(event) {
    const slider = targetOf(event).matches("[type=range]") && targetOf(event).closest(".slider");
    if (!slider || !STACKED.matches || !element.checkVisibility() || inner.classList.contains("pinned")) return;
    const box = element.getBoundingClientRect();
    const held = (controls.find(isSticky) ?? slider).getBoundingClientRect();
    if ((box.top >= 0 && box.bottom <= held.top) || (box.top >= held.bottom && box.bottom <= innerHeight)) return;
    const [above, below] = [held.top, innerHeight - held.bottom];
    element.style.height = `${box.height}px`;
    inner.style.width = `${box.width}px`;
    if (below >= Math.min(above, box.height)) pin(slider, "bottom", below);
    else pin(slider, "top", above);
  }

  /** @param {Element} slider @param {"top" | "bottom"} edge @param {number} room In pixels. */
  function pin(slider, edge, room) {
    function fit() {
      const scale = Math.max(Math.min(room / content.offsetHeight, 1), SMALLEST_SCALE);
      Object.assign(inner.style, { [edge]: 0, transformOrigin: edge, scale, maxHeight: `${room / scale}px` });
    }
    const [listeners, resizes, start] = [new AbortController(), new ResizeObserver(fit), scrollY];
    function unpin() {
      listeners.abort();
      resizes.disconnect();
      inner.classList.remove("pinned");
      element.style.height = inner.style.cssText = "";
    }
    /** @param {Event} event */
    const onElsewhere = (event) => slider.contains(targetOf(event)) || inner.contains(targetOf(event)) || unpin();
    const options = { signal: listeners.signal, capture: true };
    addEventListener("scroll", () => Math.abs(scrollY - start) > SLIP && unpin(), options);
    for (const name of ["pointerdown", "focusin", "input"]) addEventListener(name, onElsewhere, options);
    inner.classList.add("pinned");
    resizes.observe(content);
    fit();
  }

  for (const group of controls) group.addEventListener("input", pinIfOutOfSight);
  return element;
}
