// A box for text to force at the selected position, one token after another.

import { ApiError } from "../lib/api.js";
import { button, h } from "../lib/dom.js";
import { marked, plural, unescaped } from "../lib/format.js";
import { FIRST_TOKEN } from "./session.js";

/** @import { Session } from "./session.js" */

const HELP =
  "It is forced token by token at the selected position. Start a word with a space. \\n is a newline. " +
  "The Rank view compares several texts.";

/**
 * Resolves to the first position that the text took, and how many of its `ids` were forced.
 * @param {Session} session
 * @param {string} text
 */
export async function forceText(session, text) {
  if (session.run.selected === 0) throw new ApiError({ error: FIRST_TOKEN, kind: "invalid" });
  const typed = await session.ask("explore/typed", { ...session.run.place(), text });
  const isLeft = () => session.queue.queued.some(({ kind }) => kind === "local");
  let count = 0;
  await session.whileRunning(async () => {
    for (let canGoOn = true; canGoOn && count < typed.ids.length && !isLeft(); count++)
      canGoOn = Boolean(await session.step({ position: typed.position + count, force: typed.ids[count] }));
  });
  return { ...typed, count };
}

/** @param {Session} session */
export function typedText(session) {
  const box = h("input.mono", { type: "text", spellcheck: "false", "aria-label": "Text to force" });
  const result = h("p.help", { role: "status" }, HELP);
  /** The end of the text that `result` is about. @type {number | null} */
  let described = null;
  let isBusy = false;

  /** @param {string} typed */
  async function force(typed) {
    const { run } = session;
    const { position, ids, merged, count } = await forceText(session, unescaped(typed));
    if (count === ids.length && box.value === typed) box.value = "";
    // A word would have merged with a space before it. So the space counts for any text, as it does in a ranking.
    const countsSpace = !merged && position > 1 && run.label(run.nodeAt(position - 1).id) === "·";
    const ratings = run.path
      .slice(position - Number(countsSpace), position + count)
      .map((index) => run.ratings.get(index));
    const sentences = [
      `Forced ${count < ids.length ? `${count} of ` : ""}${plural(ids.length, "token")}.`,
      count > 0 && logprobSentence(ratings),
      count < ids.length && "The text ended, was stopped, or cannot go on under these settings.",
      merged && `Your text merges with the “${merged}” before it, which is part of these tokens.`,
      countsSpace && "The “·” before your text is counted too, as it is for a word that merges with it.",
    ];
    result.textContent = sentences.filter(Boolean).join(" ");
    result.scrollIntoView({ block: "nearest" });
    described = run.saved.leaf;
  }

  function submit() {
    const typed = box.value;
    if (!typed || isBusy) return;
    isBusy = true;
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

/** @param {(Api.Rating | null | undefined)[]} ratings */
function logprobSentence(ratings) {
  const surprisals = ratings.flatMap((rating) => rating?.surprisal ?? []);
  if (surprisals.length < ratings.length) return "";
  const total = -Math.LN2 * surprisals.reduce((sum, bits) => sum + bits, 0);
  const isEstimate = ratings.some((rating) => rating?.is_estimate);
  const mean = ratings.length > 1 ? `, or ${marked((total / ratings.length).toFixed(2), isEstimate)} per token` : "";
  return `The model's log-probability is ${marked(total.toFixed(2), isEstimate)}${mean}.`;
}
