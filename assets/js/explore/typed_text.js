// A box for text to force at the selected position, one token after another.

import { call } from "../lib/api.js";
import { button, h } from "../lib/dom.js";

/** @import { Session } from "./session.js" */

const HELP = "It is forced token by token at the selected position. Start a word with a space. \\n is a newline.";
/** @type {Record<string, string>} */
const ESCAPES = { n: "\n", t: "\t", "\\": "\\" };

/**
 * `flush()` applies a prompt that is still being typed.
 * @param {Session} session
 * @param {() => unknown} flush
 */
export function typedText(session, flush) {
  const box = h("input.mono", { type: "text", spellcheck: "false", "aria-label": "Text to force" });
  const result = h("p.help", { role: "status" }, HELP);
  /** The end of the text that `result` is about. @type {number | null} */
  let described = null;
  let isBusy = false;

  /** @param {string} typed */
  async function force(typed) {
    const { run } = session;
    if (run.selected === 0) throw new Error("Nothing comes before the first token. Select any other.");
    const text = typed.replace(/\\([nt\\])/g, (_, letter) => ESCAPES[letter]);
    const { position, ids, merged } = await call("explore/typed", { ...run.place(), text });
    const count = await session.forceMany(ids, position);
    if (count === ids.length && box.value === typed) box.value = "";
    const ratings = run.path.slice(position, position + count).map((index) => run.ratings.get(index));
    result.textContent = summary(ratings, ids.length, merged);
    result.scrollIntoView({ block: "nearest" });
    described = run.saved.leaf;
  }

  function submit() {
    const typed = box.value;
    if (!typed || isBusy) return;
    isBusy = true;
    flush();
    session.stop();
    session.act(() => force(typed)).then(() => (isBusy = false));
  }

  box.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && submit());
  const forget = () => {
    [described, result.textContent] = [null, HELP];
  };
  session.on("run", forget);
  session.on("text", () => described === null || described === session.run.saved.leaf || forget());
  const row = h(".row", box, button("Force text", submit, { small: true }));
  return h("details.more.typed-text", h("summary", "Force your own text"), h(".stack", row, result));
}

/**
 * @param {(Api.Rating | null | undefined)[]} ratings Of the tokens that were forced.
 * @param {number} wanted
 * @param {string} merged
 */
function summary(ratings, wanted, merged) {
  const count = ratings.length < wanted ? `${ratings.length} of ${wanted}` : wanted;
  const sentences = [`Forced ${count} ${wanted === 1 ? "token" : "tokens"}.`];
  const surprisals = ratings.flatMap((rating) => rating?.surprisal ?? []);
  if (ratings.length && surprisals.length === ratings.length) {
    const total = -Math.LN2 * surprisals.reduce((sum, bits) => sum + bits, 0);
    const mean = ratings.length > 1 ? `, or ${(total / ratings.length).toFixed(2)} per token` : "";
    sentences.push(`The model's log-probability is ${total.toFixed(2)}${mean}.`);
  }
  if (ratings.length < wanted) sentences.push("The text ended, was stopped, or cannot go on under these settings.");
  if (merged) sentences.push(`Your text merges with the “${merged}” before it, which is part of these tokens.`);
  return sentences.join(" ");
}
