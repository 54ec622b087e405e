// What the page's rows of tokens share. Each is a listbox that keeps the focus while its selection moves.

const MARGIN = 6;

/**
 * @param {HTMLElement} list
 * @param {Element} option It needs an id.
 */
export function selectOption(list, option) {
  list.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
  option.setAttribute("aria-selected", "true");
  list.setAttribute("aria-activedescendant", option.id);
}

/**
 * Scroll the list alone, never the page.
 * @param {HTMLElement} list
 * @param {Element | undefined} option
 */
export function reveal(list, option) {
  if (!(option instanceof HTMLElement) || !option.isConnected) return;
  const lowest = option.offsetTop + option.offsetHeight + MARGIN - list.clientHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, lowest), option.offsetTop - MARGIN);
}
