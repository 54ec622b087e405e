// Reading a run as a conversation. Each chat prompt in the tree records its turns: the messages, and where they lie.

/** @import { Run } from "./run.js" */

/**
 * The turns of the chat prompt that a token in view belongs to. Other tokens have none.
 * @param {Run} run
 * @param {number} position
 */
function turnsAt(run, position) {
  return run.saved.conversations?.[run.nodeAt(position)?.conversation ?? -1]?.turns;
}

/**
 * Whether the chat template wrote the token at this position. False whenever that is not known for certain.
 * @param {Run} run
 * @param {number} position
 */
export function isTemplateToken(run, position) {
  const turns = turnsAt(run, position);
  if (!turns || turns.some((turn) => turn.start === undefined && turn.content.trim())) return false;
  return !turns.some(({ start = 0, end = 0 }) => start <= position && position < end);
}

/**
 * Whose message starts at this position, after the template's tokens.
 * @param {Run} run
 * @param {number} position
 */
export function roleAt(run, position) {
  return turnsAt(run, position - 1)?.find((turn) => turn.start === position)?.role;
}

/**
 * The turns up to the message that the text in view ends in. That is the last reply, unless a branch began in an
 * earlier message. Null if the text is no conversation, or branched among the template's tokens.
 * @param {Run} run
 */
export function turnsInView(run) {
  const fork = run.promptLength();
  const turns = turnsAt(run, fork - 1) ?? [];
  const last = turns.findLastIndex(({ start = Infinity, end = 0 }) => start <= fork && fork <= end);
  return last < 0 ? null : turns.slice(0, last + 1);
}
