// One lesson in another site's frame: the snippet that asks for it, and the way from there to the whole page.

import { button, copyText, h } from "../lib/dom.js";
import { onTabSelected } from "../lib/gradio.js";

const query = new URLSearchParams(location.search);
const isEmbedded = query.has("lesson") && query.has("embed");
const LESSON_TAB = "learn";
const FRAME_STYLE = "width: 100%; height: 760px; border: 0";

/** @param {boolean} embeds */
function lessonAddress(embeds) {
  const url = new URL(location.href);
  url.hash = "";
  url.searchParams.delete("embed");
  return embeds ? `${url}&embed` : String(url);
}

function showSnippet() {
  const title = document.querySelector(`#tab-${LESSON_TAB} h2`)?.textContent ?? "A lesson";
  const quoted = title.replaceAll("&", "&amp;").replaceAll('"', "&quot;");
  const snippet = `<iframe src="${lessonAddress(true)}" title="${quoted}" style="${FRAME_STYLE}"></iframe>`;
  const box = h("textarea.mono", { rows: 5, readonly: true, value: snippet, "aria-label": "The HTML to paste" });
  const outcome = h("span.help", { role: "status" });
  async function copy() {
    box.select();
    outcome.textContent = (await copyText(snippet)) ? "Copied." : "Copy it from the box.";
  }
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog.lp",
    { "aria-label": "Embed this lesson", onclose: () => dialog.remove() },
    h(
      ".stack",
      h("h2", "Embed this lesson"),
      h("p", "Paste this into a page of your course. It shows this lesson alone."),
      box,
      h(
        ".row",
        button("Copy", copy, { primary: true }),
        button("Close", () => dialog.close()),
        outcome,
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/** In a frame, a link to the whole page. Otherwise a button for the snippet, which is shown along with the lessons. */
export function embedControl() {
  const control = isEmbedded
    ? h("a", { href: lessonAddress(false), target: "_blank", rel: "noopener" }, "Open in Logit Playground")
    : button("Embed this lesson", showSnippet, { small: true, hidden: true });
  document.body.classList.toggle("embed", isEmbedded);
  onTabSelected((id) => {
    if (!isEmbedded) control.hidden = id !== LESSON_TAB;
    // A lesson's button has led to another tab, so the tabs are needed for the way back.
    else if (id !== LESSON_TAB) document.body.classList.remove("embed");
  });
  return control;
}
