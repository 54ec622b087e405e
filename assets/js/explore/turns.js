// Reading a run as a conversation. Each chat prompt in the tree records its turns: the messages, and where they lie.

/** @import { Run } from "./run.js" */

/**
 * The turns of the last prompt in view, which describe all the tokens before it too. Plain text has none.
 * @param {Run} run
 */
export function lastTurns(run) {
  return run.saved.conversations?.[run.nodeAt(run.promptLength() - 1).conversation ?? -1]?.turns;
}

/**
 * Whether the chat template wrote the token at this position. False whenever that is not known for certain.
 * @param {Run} run
 * @param {number} position
 * @param {Turn[]} [turns] The run's `lastTurns`, for a caller that asks about many positions.
 */
export function isTemplateToken(run, position, turns = lastTurns(run)) {
  if (!turns || run.nodeAt(position)?.how !== "prompt") return false;
  if (turns.some((turn) => turn.start === undefined && turn.content.trim())) return false;
  return !turns.some(({ start = 0, end = 0 }) => start <= position && position < end);
}

/**
 * The turns up to the message that the text in view ends in. That is the last reply, unless a branch began in an
 * earlier message. Null if the text is no conversation, or branched among the template's tokens.
 * @param {Run} run
 */
export function turnsInView(run) {
  const fork = run.promptLength();
  const turns = lastTurns(run) ?? [];
  const last = turns.findLastIndex(({ start = Infinity, end = 0 }) => start <= fork && fork <= end);
  return last < 0 ? null : turns.slice(0, last + 1);
}
