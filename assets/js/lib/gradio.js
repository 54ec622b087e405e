// All that the scripts know about Gradio's own elements. tests/ui/test_gradio_hooks.py checks that they exist.

const TAB_BUTTONS = "#tabs [role=tab][data-tab-id]";

/**
 * Switch to a tab, as a click on its button would. An unknown id does nothing.
 * @param {string} id
 */
export function selectTab(id) {
  const tab = document.querySelector(`${TAB_BUTTONS}[data-tab-id="${CSS.escape(id)}"]`);
  if (tab instanceof HTMLElement) tab.click();
}

/** @param {(id: string) => void} listener Gets the open tab's id, sometimes twice for one switch. */
export function onTabSelected(listener) {
  const tabs = /** @type {HTMLElement} */ (document.getElementById("tabs"));
  new MutationObserver(() => {
    const id = document.querySelector(`${TAB_BUTTONS}[aria-selected=true]`)?.getAttribute("data-tab-id");
    if (id) listener(id);
  }).observe(tabs, { subtree: true, attributeFilter: ["aria-selected"] });
}

/**
 * Gradio switches between light and dark by a class on the body. Presenter mode is such a class too.
 * @param {() => void} listener
 */
export function onThemeChange(listener) {
  new MutationObserver(listener).observe(document.body, { attributeFilter: ["class"] });
}
