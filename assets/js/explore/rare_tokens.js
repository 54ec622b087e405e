// Presenter mode hides a token that was drawn from outside the model's likeliest, since that can be any word.

import { anyTokenCover } from "../lib/presenter.js";

/** @import { Session } from "./session.js" */

const LIKELY_TOKENS = 100; // As in playground/lessons/any_token.py.

/**
 * A token that has no rating yet may be one. A server draws only among its likeliest, and may give no rating at all.
 * @param {RunNode} node
 * @param {Api.Rating | null | undefined} rating
 */
export const isRare = (node, rating) =>
  node.how === "drawn" && rating !== null && (rating === undefined || rating.rank > LIKELY_TOKENS);

/**
 * Marks `container` while the text, the chart or the what-if sentence has such a token, and returns the button that shows them.
 * @param {Session} session
 * @param {HTMLElement} container
 */
export function rareTokenCover(session, container) {
  const cover = anyTokenCover(container);
  session.on("run", cover.reset);
  session.on("text view whatif", () => {
    const { run, view, whatIf } = session;
    const inText = run.path.some((index) => isRare(run.saved.nodes[index], run.ratings.get(index)));
    const ranks = [view?.rows?.find(({ id }) => id === view.chosen)?.rank, view?.redrawn_rank];
    const inChart = Boolean(view?.draw) && ranks.some((rank) => (rank ?? 0) > LIKELY_TOKENS);
    const inWhatIf = (whatIf?.rank ?? 0) > LIKELY_TOKENS;
    container.classList.toggle("rare-in-text", inText);
    container.classList.toggle("rare-in-chart", inChart);
    container.classList.toggle("rare-in-what-if", inWhatIf);
    cover.set(inText || inChart || inWhatIf);
  });
  return cover.element;
}
