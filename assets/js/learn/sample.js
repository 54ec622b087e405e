// A box for a prompt and the text that is being written after it.

import { retryWithModel } from "../lib/api.js";
import { button, fill, h } from "../lib/dom.js";

/**
 * A text of nothing but white space would look like no text at all.
 * @param {string} blank
 */
const spelt = (blank) => blank.replaceAll(" ", "·").replaceAll("\n", "↵").replaceAll("\t", "⇥");

export function textSample() {
  const [text, footer] = [h("p.text.written", { tabindex: 0 }), h("p.help.note")];
  const element = h(".sample", text, footer);

  /**
   * @param {Api.TextPanel} written
   * @param {boolean} isDone
   */
  function show({ prompt, parts, note }, isDone) {
    const isBlank = isDone && parts.every((part) => !part.text.trim());
    const added = h(
      "span.new",
      parts.map((part) => h(part.is_repeat ? "u" : "span", isBlank ? spelt(part.text) : part.text)),
    );
    fill(text, h("span.given", prompt), added);
    // After a long prompt, start one line above the new text.
    const line = parseFloat(getComputedStyle(text).lineHeight);
    text.scrollTop = (Math.round(added.offsetTop / line) - 1) * line;
    element.classList.remove("outdated");
    [footer.textContent, element.ariaBusy] = [isDone ? note : "Writing…", String(!isDone)];
  }

  /** Dim the text until the first words of the next one arrive. */
  function waiting() {
    element.classList.add("outdated");
    [footer.textContent, element.ariaBusy] = ["Writing…", "true"];
  }

  /** @param {Error} error @param {() => unknown} retry */
  function failed(error, retry) {
    element.classList.add("outdated");
    fill(footer, error.message, " ", button("Write again", retry, { small: true }));
    retryWithModel(error, retry);
  }

  return { element, show, waiting, failed, clear: () => fill(text) };
}
