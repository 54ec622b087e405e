// Inside an iframe that is as tall as its content, as on a Hugging Face Space, it is the host page that scrolls.
// The bottom of our own window is then out of sight, and `position: fixed` does not follow the visitor.

const CHECK_MS = 100;
/** About what a browser's toolbars and the host's header take of the window, in pixels. */
const HOST_HEADER = 150;
const MIN_HEIGHT = 620;

/**
 * Styles use `--window-height` in place of 100vh. In such a frame 100vh is the content's own height, so whatever is
 * sized by it shrinks the frame, and then itself again.
 */
export function setWindowHeight() {
  if (window.parent === window) return;
  const set = () =>
    document.body.style.setProperty("--window-height", `${Math.max(outerHeight - HOST_HEADER, MIN_HEIGHT)}px`);
  window.addEventListener("resize", set);
  set();
}

/**
 * While `element` has children, keep its `--hidden-below` at the height of the frame that is below the host's window.
 * @param {HTMLElement} element
 */
export function followVisibleBottom(element) {
  if (window.parent === window) return;
  const frame = document.createElement("div");
  frame.style.cssText = "position: fixed; inset: 0; visibility: hidden";
  document.body.append(frame);

  // Only this observer can see through to another site's window, and it reports once each time it starts observing.
  const observer = new IntersectionObserver(([{ isIntersecting, boundingClientRect, intersectionRect }]) => {
    const hidden = isIntersecting ? boundingClientRect.bottom - intersectionRect.bottom : 0;
    element.style.setProperty("--hidden-below", `${Math.round(hidden)}px`);
    observer.disconnect();
    if (element.childElementCount) setTimeout(check, CHECK_MS);
  });
  const check = () => observer.observe(frame);
  new MutationObserver(check).observe(element, { childList: true });
}
