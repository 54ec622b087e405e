// Building the page. A string given to any of these becomes a text node, never markup.

/**
 * An element: `h("p.note.wide", {title: "…", onclick}, "text", child)`. Null and false children are left out.
 * @template {string} Selector
 * @param {Selector} selector
 * @param {Props<ElementOf<Selector>> | Child} [first] The props, which may be left out, or the first child.
 * @param {...Child} children
 * @returns {ElementOf<Selector>}
 */
export function h(selector, first, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  const hasProps = first?.constructor === Object;
  const { value: initial, ...props } = /** @type {Props} */ (hasProps ? first : {});
  for (const [name, value] of Object.entries(props)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    else if (name === "style") element.style.cssText = String(value);
    else if (name.startsWith("aria-")) element.setAttribute(name, String(value));
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, !hasProps && /** @type {Child} */ (first), children);
  // The value is set last: a range clamps it to its limits, and a select needs its options.
  if (initial != null) Object.assign(element, { value: initial });
  return /** @type {ElementOf<Selector>} */ (element);
}

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child == null || child === false) return [];
  return [typeof child === "number" ? String(child) : child];
}

const CONTROLS = "a[href], button, input, select, textarea, summary, [tabindex]";
/** @param {Element} element */
const controlsIn = (element) => [...element.querySelectorAll(CONTROLS)];

/**
 * Replace an element's children. If the keyboard's focus was among them, it goes to the control that is now in its
 * place, or else to the element itself.
 * @template {Element} Parent
 * @param {Parent} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  const focused = element.isConnected ? element.querySelector(":focus") : null;
  const place = focused ? controlsIn(element).indexOf(focused) : -1;
  element.replaceChildren(...nodesOf(children));
  if (!focused) return element;
  const controls = controlsIn(element);
  const heir = focused.isConnected ? focused : (controls[place] ?? controls.at(-1) ?? element);
  if (!heir.matches(CONTROLS)) heir.setAttribute("tabindex", "-1");
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
  return element;
}

/**
 * Sets `textContent` with less layout, for text that follows a slider: it keeps the text node, and skips equal text.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function write(element, text) {
  const only = element.childNodes.length === 1 ? element.firstChild : null;
  if (!(only instanceof Text) || !text) element.textContent = text;
  else if (only.data !== text) only.data = text;
}

/**
 * @param {string} text
 * @param {((event: MouseEvent) => unknown) | null} onclick
 * @param {Props & {primary?: boolean, small?: boolean}} [props]
 */
export function button(text, onclick, props = {}) {
  const { primary, small, ...rest } = props;
  return h(
    `button.btn${primary ? ".primary" : ""}${small ? ".small" : ""}`,
    { type: "button", onclick, ...rest },
    text,
  );
}

/**
 * The props of a link that `open()` follows within the page. With a modifier key, the browser follows it as
 * usual.
 * @param {string} href
 * @param {() => unknown} open
 */
export function inPage(href, open) {
  /** @param {MouseEvent} event */
  function onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    open();
  }
  return { href, onclick };
}

/**
 * The element that an event happened on, for a listener on one of its ancestors.
 * @param {Event} event
 */
export const targetOf = (event) => /** @type {HTMLElement} */ (event.target);

/**
 * The first match inside `parent`, or null.
 * @param {Element} parent
 * @param {string} selector
 * @returns {HTMLElement | null}
 */
export const query = (parent, selector) => parent.querySelector(selector);

/**
 * A label above a control, with one line of help below.
 * @param {string} label
 * @param {Child} control
 * @param {string} [help]
 */
export function field(label, control, help) {
  return h("label.field", h("span.label", label), control, help && h("span.help", help));
}

/** @type {typeof field} The same, with the label beside the control. */
export function inlineField(label, control, help) {
  const element = field(label, control, help);
  element.classList.add("inline");
  return element;
}

/**
 * A drop-down of `[value, text]` pairs, or of plain values.
 * @param {(string | string[])[]} options
 * @param {string | null} value
 * @param {(value: string) => unknown} onChange
 * @param {Props} [props]
 */
export function select(options, value, onChange, props = {}) {
  const items = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  /** @param {Event & {target: HTMLSelectElement}} event */
  const onchange = (event) => onChange(event.target.value);
  return h(
    "select",
    { value, onchange, ...props },
    items.map(([key, text]) => h("option", { value: key }, text)),
  );
}

/**
 * A drop-down whose entries do something. Arrow keys only move through them, and Enter or the mouse chooses. The
 * caller fills it. It shows the entry `resting()` whenever the visitor is not choosing.
 * @param {string} label
 * @param {(value: string) => unknown} onChoose
 * @param {() => string} [resting]
 */
export function actionMenu(label, onChoose, resting = () => "") {
  const menu = h("select", { "aria-label": label });
  let isMovedByKey = false;
  const rest = () => (menu.value = resting());
  function choose() {
    const { value } = menu;
    if (value !== resting()) onChoose(value);
    rest();
  }
  menu.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && menu.value !== resting()) {
      event.preventDefault();
      return choose();
    }
    // A closed list changes while its key is being handled. An open one changes later, when the visitor has chosen.
    isMovedByKey = true;
    setTimeout(() => (isMovedByKey = false));
  });
  menu.addEventListener("change", () => isMovedByKey || choose());
  menu.addEventListener("pointerdown", rest);
  menu.addEventListener("blur", rest);
  return menu;
}

/**
 * A box that grows with its text. Enter submits, and Shift+Enter starts a new line.
 * @param {string} label
 * @param {() => unknown} submit
 * @param {Props} [props]
 */
export function messageBox(label, submit, props = {}) {
  const box = h("textarea.message", { rows: 1, spellcheck: "false", "aria-label": label, ...props });
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    submit();
  });
  return box;
}

let groups = 0;

/**
 * A row of exclusive choices, from `[value, text]` pairs.
 * @template Value
 * @param {string} label
 * @param {[Value, string, ...unknown[]][]} options
 * @param {Value} value
 * @param {(value: Value) => unknown} onChange
 */
export function segmented(label, options, value, onChange) {
  const name = `segmented-${groups++}`;
  const inputs = options.map(([key]) => h("input", { type: "radio", name, onchange: () => onChange(key) }));
  const labels = options.map(([, text], index) => h("label", inputs[index], h("span", text)));
  /** @param {Value} chosen */
  const set = (chosen) => options.forEach(([key], index) => (inputs[index].checked = key === chosen));
  set(value);
  return { element: h(".segmented", { role: "radiogroup", "aria-label": label }, labels), set, inputs };
}

/**
 * A cell is a `td`, a `th`, or what goes in a `td`.
 * @param {Child[]} cells
 * @param {{chosen?: boolean, onclick?: () => unknown}} [options]
 */
export function tableRow(cells, { chosen, ...props } = {}) {
  const elements = cells.map((cell) => (cell instanceof HTMLTableCellElement ? cell : h("td", cell)));
  return h(chosen ? "tr.chosen" : "tr", props, elements);
}

/**
 * A table that scrolls sideways when it must. A row is a list of cells, or a `tr`.
 * @param {Child[]} headers
 * @param {(Child[] | HTMLElement)[]} rows
 */
export function table(headers, rows) {
  return h(
    ".scroll",
    { tabindex: 0 },
    h(
      "table.data",
      h(
        "thead",
        h(
          "tr",
          headers.map((header) => h("th", { scope: "col" }, header)),
        ),
      ),
      h(
        "tbody",
        rows.map((row) => (Array.isArray(row) ? tableRow(row) : row)),
      ),
    ),
  );
}

/**
 * A hidden file input, to be opened with `click`. The same file may be chosen twice in a row.
 * @param {(file: File) => unknown} onChoose
 * @param {string} [accept]
 */
export function fileChooser(onChoose, accept) {
  const input = h("input", { type: "file", accept, hidden: true });
  input.addEventListener("change", () => {
    const file = input.files?.[0];
    input.value = "";
    if (file) onChoose(file);
  });
  return input;
}

/**
 * Hand the visitor a file. `content` is text or a Blob.
 * @param {string} name
 * @param {string | Blob} content
 * @param {string} [type]
 */
export function download(name, content, type = "text/plain") {
  const href = URL.createObjectURL(content instanceof Blob ? content : new Blob([content], { type }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * Whether the text reached the clipboard. Over plain HTTP, as in a classroom, only `execCommand` can copy.
 * @param {string} text
 */
export async function copyText(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    const area = h("textarea", { value: text, style: "position: fixed; opacity: 0" });
    document.body.append(area);
    area.select();
    const copied = document.execCommand("copy");
    area.remove();
    return copied;
  }
}

/**
 * Source code with a Copy button.
 * @param {string} code
 */
export function codeBlock(code) {
  const copy = button("Copy", onCopy, { small: true });
  async function onCopy() {
    copy.textContent = (await copyText(code)) ? "Copied" : "Select and copy";
    setTimeout(() => (copy.textContent = "Copy"), 1500);
  }
  return h(".code", h("pre", { tabindex: 0 }, h("code", code)), copy);
}
