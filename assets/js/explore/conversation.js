// The user's next message in a chat.

import { button, h, messageBox } from "../lib/dom.js";
import { notify } from "../lib/notices.js";
import { turnsInView } from "./turns.js";

/** @import { Session } from "./session.js" */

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
      const turns = turnsInView(session.run);
      if (!turns) return notify(text.placeholder, { seconds: 6 });
      const isUsers = turns.at(-1)?.role === "user";
      if (!isUsers && !text.value.trim()) return text.focus();
      await session.converse("explore/answer", { turns, text: isUsers ? null : text.value, reply: reply.value });
      session.emit("submitted");
      reply.value = "";
      if (!isUsers) text.value = "";
    });
  }

  session.on("text view", () => {
    const { run, view } = session;
    element.hidden = !run.saved.prompt.chat;
    toggle.checked = session.showsTemplate;
    if (element.hidden) return;
    const role = turnsInView(run)?.at(-1)?.role;
    const hasEnded = Boolean(view?.finish) && run.selected === run.path.length;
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
