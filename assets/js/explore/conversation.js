// The controls that chat adds: a system prompt and a begun reply by the prompt, and the user's answer under the strip.

import { button, h } from "../lib/dom.js";
import { notify } from "../lib/notices.js";
import { turnsInView } from "./turns.js";

/** @import { Session } from "./session.js" */

/**
 * A box that grows with its text. Enter submits, and Shift+Enter starts a new line.
 * @param {string} label
 * @param {string} help
 * @param {() => unknown} submit
 */
function textBox(label, help, submit) {
  const box = h("textarea", { rows: 1, spellcheck: "false", "aria-label": label, title: help });
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    submit();
  });
  return box;
}

/**
 * What a chat prompt has besides the user's message. `onChange` fires on Enter, and on leaving a changed box.
 * @param {() => unknown} onChange
 */
export function chatFields(onChange) {
  const boxes = {
    system: textBox("System message", "The system prompt. Empty leaves it to the model's template.", onChange),
    reply: textBox("Begin the reply", "The model continues these words.", onChange),
    options: textBox("Template options", "Variables for the chat template, such as enable_thinking=false.", onChange),
  };
  const names = /** @type {(keyof typeof boxes)[]} */ (Object.keys(boxes));
  const labelled = Object.values(boxes).map((box) => h("label", h("span", box.ariaLabel), box));
  const element = h(".chat-fields", { hidden: true, onchange: onChange }, labelled);
  boxes.options.placeholder = "name=value";
  /** @type {ChatFields} */
  let shown = {};

  /** @returns {ChatFields} The boxes that are not empty. */
  const get = () => Object.fromEntries(names.map((name) => [name, boxes[name].value]).filter(([, value]) => value));

  /**
   * Plain text hides the boxes and keeps what they hold. Words that are still being typed stay too.
   * @param {RunPrompt} prompt
   */
  function set(prompt) {
    element.hidden = !prompt.chat;
    if (!prompt.chat) return;
    for (const name of names) {
      const isEdited = document.activeElement === boxes[name] && boxes[name].value !== (shown[name] ?? "");
      if (!isEdited) boxes[name].value = prompt[name] ?? "";
    }
    shown = prompt;
  }
  return { element, get, set };
}

/**
 * The user's next message, and the switch for the template's tokens. It shows only in a chat.
 * @param {Session} session
 */
export function answerBar(session) {
  const text = textBox("Your answer", "Your next message. The reply ends where the text in view does.", send);
  const reply = textBox("Begin its reply", "The model continues these words.", send);
  reply.placeholder = "Begin its reply (optional)";
  const submit = button("Answer", send);
  const toggle = h("input", { type: "checkbox" });
  toggle.addEventListener("change", () => session.showTemplate(toggle.checked));
  const element = h(".answer-bar", { hidden: true }, text, reply, submit, h("label", toggle, "template tokens"));

  function send() {
    session.stop();
    session.act(async () => {
      const turns = turnsInView(session.run);
      if (!turns) return notify(text.placeholder, { seconds: 6 });
      const isUsers = turns.at(-1)?.role === "user";
      if (!isUsers && !text.value.trim()) return text.focus();
      await session.answer(turns, isUsers ? null : text.value, reply.value);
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
