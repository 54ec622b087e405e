// On a narrow screen, a chart may be far from the slider that moves it.

import { h, targetOf } from "./dom.js";

const STACKED = matchMedia("(max-width: 1099px)");
/** Scrolling by fewer pixels than this is the browser's own, or a finger's slip. */
const SLIP = 32;

/**
 * Wraps `content`. When a slider in `controls` moves while the content is out of sight, the content is pinned to the
 * screen's edge, clear of the slider, until the visitor scrolls or touches something else.
 * @param {HTMLElement} controls
 * @param {...Child} content
 */
export function keptInView(controls, ...content) {
  const inner = h(".in-view", content);
  const element = h("div", inner);

  /** @param {Event} event */
  function pin(event) {
    const slider = targetOf(event).matches("[type=range]") && targetOf(event).closest(".slider");
    if (!slider || !STACKED.matches || !element.checkVisibility() || inner.classList.contains("pinned")) return;
    const box = element.getBoundingClientRect();
    const held = (getComputedStyle(controls).position === "sticky" ? controls : slider).getBoundingClientRect();
    const [above, below] = [held.top, innerHeight - held.bottom];
    if ((box.top >= 0 && box.bottom <= held.top) || (box.top >= held.bottom && box.bottom <= innerHeight)) return;
    const edge = below >= Math.min(above, box.height) ? "bottom" : "top";
    element.style.height = `${box.height}px`;
    inner.style.cssText = `${edge}: 0; width: ${box.width}px; max-height: ${edge === "top" ? above : below}px`;
    inner.classList.add("pinned");
    untilLeft(slider);
  }

  /** @param {Element} slider */
  function untilLeft(slider) {
    const [watch, start] = [new AbortController(), scrollY];
    function unpin() {
      watch.abort();
      inner.classList.remove("pinned");
      element.style.height = inner.style.cssText = "";
    }
    /** @param {Event} event */
    const onElsewhere = (event) => slider.contains(targetOf(event)) || inner.contains(targetOf(event)) || unpin();
    const options = { signal: watch.signal, capture: true };
    addEventListener("scroll", () => Math.abs(scrollY - start) > SLIP && unpin(), options);
    for (const name of ["pointerdown", "focusin", "input"]) addEventListener(name, onElsewhere, options);
  }

  controls.addEventListener("input", pin);
  return element;
}
