// A box for a prompt and the text that is being written after it.

import { retryWithModel } from "../lib/api.js";
import { button, fill, h } from "../lib/dom.js";
import { anyTokenCover } from "../lib/presenter.js";
import { same } from "../lib/same.js";

/**
 * A text of nothing but white space would look like no text at all.
 * @param {string} blank
 */
const spelt = (blank) => blank.replaceAll(" ", "·").replaceAll("\n", "↵").replaceAll("\t", "⇥");

/**
 * A text with a mark before one of its characters, if it has that place.
 * @param {string} text
 * @param {number} place In code points, as Python counts.
 */
function marked(text, place) {
  const characters = [...text];
  if (place < 0 || place > characters.length) return text;
  return [characters.slice(0, place).join(""), h("span.parting"), characters.slice(place).join("")];
}

/** @param {() => unknown} onStop */
export function textSample(onStop) {
  const [text, note] = [h("p.text.written", { tabindex: 0 }), h("p.help.note")];
  let action = onStop;
  const control = button("Stop", () => action(), { small: true, hidden: true });
  const element = h(".sample", text);
  const cover = anyTokenCover(element);
  element.append(h(".ending", note, control, cover.element));
  /** @type {Api.TextPanel | undefined} */
  let shown;

  /** @param {string} words @param {NoticeAction} [offer] @param {boolean} [isBusy] */
  function say(words, offer, isBusy = false) {
    if (!offer && control.matches(":focus")) text.focus({ preventScroll: true });
    [note.textContent, element.ariaBusy, control.hidden] = [words, String(isBusy), !offer];
    if (offer) [control.textContent, action] = offer;
  }

  /**
   * `parting` is the character, the prompt's included, at which it parts from another text. Only a text of one part
   * can have it.
   * @param {Api.TextPanel} written
   * @param {boolean} isDone
   * @param {number} [parting]
   */
  function show(written, isDone, parting = -1) {
    const isAnother = element.matches(".outdated") || (element.ariaBusy === "false" && !same(written, shown));
    if (isAnother) cover.reset();
    const { prompt, parts } = (shown = written);
    const isBlank = isDone && parts.every((part) => !part.text.trim());
    const inNew = parting - [...prompt].length;
    const added = h(
      "span.new.drawn",
      parts.map((part) => h(part.is_repeat ? "u" : "span", marked(isBlank ? spelt(part.text) : part.text, inNew))),
    );
    fill(text, h("span.given", inNew < 0 ? marked(prompt, parting) : prompt), added);
    // After a long prompt, start one line above the new text.
    const line = parseFloat(getComputedStyle(text).lineHeight);
    text.scrollTop = (Math.round(added.offsetTop / line) - 1) * line;
    element.classList.remove("outdated");
    cover.set(written.may_hold_any_token);
    if (isDone) say(written.note);
    else say("Writing…", ["Stop", onStop], true);
  }

  /** Dim the text until the first words of the next one arrive. */
  function waiting() {
    element.classList.add("outdated");
    say("Writing…", ["Stop", onStop], true);
  }

  /** @param {Error} error @param {() => unknown} retry */
  function failed(error, retry) {
    element.classList.add("outdated");
    say(error.message, ["Write again", retry]);
    retryWithModel(error, retry);
  }

  /** @param {number} place */
  const markParting = (place) => shown && show(shown, true, place);

  function clear() {
    fill(text);
    cover.set(false);
  }

  return { element, show, markParting, waiting, failed, clear };
}
