// Reading a run as a conversation. Each chat prompt in the tree records its turns: the messages, and where they lie.

/** @import { Run } from "./run.js" */
/** @import { Session } from "./session.js" */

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

/**
 * The text in view as a reader would see it, and in a chat its turns, with the words that the last one has by now.
 * @param {Pick<Session, "run" | "ask">} session
 */
export async function decodedInView({ run, ask }) {
  const turns = turnsInView(run);
  const { message, ...text } = await ask("explore/text", { ...run.text(), start: turns?.at(-1)?.start });
  return { ...text, turns: turns?.map((turn) => (turn === turns.at(-1) ? { ...turn, content: message } : turn)) };
}

/**
 * The prompt of the reply in view: in a chat, everything up to the user's last message.
 * @param {Session} session
 * @returns {Promise<Prompt>}
 */
export async function promptInView(session) {
  const { prompt } = session.run.saved;
  const turns = (prompt.chat && (await decodedInView(session)).turns) || [];
  const last = turns.findLastIndex((turn) => turn.role === "user");
  if (last < 0) return prompt;
  const first = firstMessages(prompt, turns);
  const earlier = turns.slice(first.system ? 1 : 0, last).map(({ role, content }) => ({ role, content }));
  return earlier.length ? { ...first, text: turns[last].content, reply: undefined, earlier } : first;
}

/**
 * A run's first prompt, with the words that these turns have in its place.
 * @param {RunPrompt} prompt
 * @param {Turn[]} turns
 * @returns {RunPrompt}
 */
export function firstMessages(prompt, turns) {
  /** @param {string} role */
  const first = (role) => turns.find((turn) => turn.role === role)?.content;
  const isBegun = first("assistant")
    ?.trim()
    .startsWith(prompt.reply?.trim() ?? "");
  const reply = isBegun ? prompt.reply : undefined;
  return { ...prompt, text: first("user") ?? prompt.text, system: first("system") || undefined, reply };
}
