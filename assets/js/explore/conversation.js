// Going on with a chat: the user's next message, and any other change to its turns.

import { button, h, messageBox } from "../lib/dom.js";
import { notify } from "../lib/notices.js";
import { Run } from "./run.js";
import { decodedInView, turnsInView } from "./turns.js";

/** @import { Session } from "./session.js" */

/**
 * Put a conversation in view in place of the present one, and open its next reply.
 * @param {Session} session
 * @param {Api.Message[]} turns
 * @param {object} [options]
 * @param {string} [options.reply] The words that the reply begins with.
 * @param {number[]} [options.written] Tokens to force at the start of the reply.
 * @param {boolean} [options.isAnswer] It only adds to the text in view, so Back returns to that text.
 */
export async function converse(session, turns, { reply, written = [], isAnswer = false } = {}) {
  const { run, model } = session;
  const { prompt, sampler, top, scale, leaf } = run.saved;
  const messages = turns.map(({ role, content }) => ({ role, content }));
  const request = { ...run.text(), messages, reply, options: prompt.options, is_answer: isAnswer };
  const read = await session.ask("explore/converse", request);
  // A tree has one root, so a template that changes even the first token needs a new one.
  const next = read.kept ? run : Run.begin({ model, prompt, ...read, sampler, top, scale });
  if (read.kept) run.answer(read, isAnswer ? leaf : undefined);
  for (const id of written) next.write(next.selected, { id, label: run.label(id) }, sampler);
  if (read.kept) session.rewind(run.saved.leaf);
  else session.adopt(next, model);
  if (read.notes.length) notify(read.notes.join(" "), { id: "prompt", seconds: 15 });
}

/**
 * The user's next message, and the switch for the template's tokens. It shows only in a chat.
 * @param {Session} session
 */
export function answerBar(session) {
  const text = messageBox("Your answer", send, {
    title: "Your next message. The reply ends where the text in view does.",
  });
  const reply = messageBox("Begin its reply", send, { title: "The model continues these words." });
  reply.placeholder = "Begin its reply (optional)";
  const submit = button("Answer", send);
  const toggle = h("input", { type: "checkbox" });
  toggle.addEventListener("change", () => session.showTemplate(toggle.checked));
  const element = h(".answer-bar", { hidden: true }, text, reply, submit, h("label", toggle, "template tokens"));

  function send() {
    session.act(async () => {
      const { turns } = await decodedInView(session);
      if (!turns) return notify(text.placeholder, { seconds: 6 });
      const isUsers = turns.at(-1)?.role === "user";
      if (!isUsers && !text.value.trim()) return text.focus();
      const messages = isUsers ? turns : [...turns, { role: "user", content: text.value }];
      await converse(session, messages, { reply: reply.value, isAnswer: true });
      session.emit("submitted");
      reply.value = "";
      if (!isUsers) text.value = "";
    }, "step");
  }

  session.on("text view", () => {
    const { run, view } = session;
    element.hidden = !run.saved.prompt.chat;
    toggle.checked = session.showsTemplate;
    if (element.hidden) return;
    const role = turnsInView(run)?.at(-1)?.role;
    const hasEnded = Boolean(view?.finish) && run.isAtEnd;
    text.disabled = !role || role === "user";
    submit.ariaDisabled = String(!role);
    submit.textContent = role === "user" ? "Get the reply" : "Answer";
    submit.classList.toggle("primary", Boolean(role) && hasEnded);
    if (role) text.placeholder = role === "user" ? "This branch rewrites your own message." : "Your answer";
    else if (run.saved.conversations) text.placeholder = "This branch starts in the template, so it has no answer.";
    else text.placeholder = "These are not the template's tokens. Press Enter in the prompt to get those.";
  });
  // Back takes a whole answer away. Its words return to the box, to be changed.
  session.on("unanswered", () => {
    text.value ||= session.takenBack;
  });
  return element;
}
