// The tabs and the theme, which on a server are Gradio's. The elements have the attributes that lib/gradio.js reads.

const BUTTONS = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("#tabs > header [role=tab]")]);

/** `?__theme=dark` or `light` overrides the system's choice, as it does on a server. */
export function followTheme() {
  const [chosen, system] = [
    new URLSearchParams(location.search).get("__theme"),
    matchMedia("(prefers-color-scheme: dark)"),
  ];
  const apply = () =>
    document.body.classList.toggle("dark", chosen === "dark" || (chosen !== "light" && system.matches));
  system.addEventListener("change", apply);
  apply();
}

/**
 * @param {string} first The id of the tab to open on.
 * @param {(id: string, panel: HTMLElement) => unknown} onShown Called when a tab is first shown.
 */
export function startTabs(first, onShown) {
  /** @param {HTMLElement} button */
  const panelOf = (button) => /** @type {HTMLElement} */ (document.getElementById(`tab-${button.dataset.tabId}`));

  /** @param {HTMLElement} chosen */
  function select(chosen) {
    for (const button of BUTTONS) {
      button.ariaSelected = String(button === chosen);
      button.tabIndex = button === chosen ? 0 : -1;
      panelOf(button).hidden = button !== chosen;
    }
    if (!panelOf(chosen).hasChildNodes()) onShown(chosen.dataset.tabId ?? "", panelOf(chosen));
  }

  BUTTONS.forEach((button, index) => {
    button.addEventListener("click", () => select(button));
    button.addEventListener("keydown", ({ key }) => {
      const place = { ArrowLeft: index - 1, ArrowRight: (index + 1) % BUTTONS.length, Home: 0, End: -1 }[key];
      const next = place === undefined ? undefined : BUTTONS.at(place);
      next?.focus();
      next?.click();
    });
  });
  document.getElementById("not-started")?.remove();
  select(BUTTONS.find((button) => button.dataset.tabId === first) ?? BUTTONS[0]);
}
