// One line that tells a new visitor what the page is, with a way into the basics.

import { button, h } from "../lib/dom.js";
import { lessonLink } from "../lib/shell.js";
import { loadState, saveState } from "../lib/store.js";

export function welcomeLine() {
  function hide() {
    element.hidden = true;
    saveState("welcomed", true);
  }
  const element = h(
    ".welcome.not-presented",
    { hidden: Boolean(loadState("welcomed")) },
    h(
      "p",
      h("strong", "Watch a language model choose its next word."),
      " It scores every token, and a sampler draws one. Move a slider, or press Step. ",
      h("a", lessonLink("tokens"), "New to this? Start with the basics"),
    ),
    button("✕", hide, { small: true, "aria-label": "Hide this line" }),
  );
  return element;
}
