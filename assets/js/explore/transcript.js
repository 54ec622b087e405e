// A chat as whole turns. Editing one puts the conversation on a new branch, with the later turns kept.

import { button, fill, h, messageBox, write } from "../lib/dom.js";
import { decodedInView } from "./turns.js";

/** @import { Session } from "./session.js" */

const NO_TURNS =
  "This text does not follow the chat template, so it has no turns. Branches leads back to one that does.";

/**
 * @param {Session} session
 * @param {number} index
 * @param {string} words
 */
async function edit(session, index, words) {
  const { run } = session;
  const { turns } = await decodedInView(session);
  if (!turns?.[index] || turns[index].content === words) return;
  const messages = turns.map(({ role, content }, place) => ({ role, content: place === index ? words : content }));
  if (messages.at(-1)?.role !== "assistant") return session.converse("explore/edit", { messages });
  const last = turns[turns.length - 1];
  if (index === turns.length - 1)
    return session.converse("explore/edit", { messages: messages.slice(0, -1), reply: words });
  // The last reply keeps its tokens, so that it can still be stepped back through, and stays ended if it has ended.
  const written = run.text().ids.slice(last.start);
  return session.converse("explore/edit", { messages: messages.slice(0, -1) }, written);
}

/**
 * @param {Session} session
 * @param {string} role
 * @param {number} index
 */
function turnRow(session, role, index) {
  const words = h("p.text.words");
  const name = `turn ${index + 1}, from the ${role}`;
  const box = messageBox(`New words of ${name}`, save, {
    onkeydown: (event) => {
      if (event.key !== "Escape") return;
      event.preventDefault();
      close();
    },
  });
  const opener = button("Edit", open, { small: true, title: `Edit ${name}. The later turns are kept.` });
  const buttons = [button("Save", save, { small: true, primary: true }), button("Cancel", close, { small: true })];
  const restart = button("Start again", () => session.actLocally(startAgain), {
    small: true,
    title: "Take this reply away, for the model to write another. Branches keeps it.",
  });
  restart.classList.add("restart");
  const body = h(".turn-body", words, restart, opener);

  function startAgain() {
    session.rewind(session.run.path[session.run.promptLength() - 1]);
    session.emit("submitted");
  }

  function open() {
    box.value = words.textContent;
    fill(body, box, buttons);
    box.focus();
  }

  function close() {
    const hadFocus = body.contains(document.activeElement);
    fill(body, words, restart, opener);
    if (hadFocus) opener.focus();
  }

  function save() {
    const typed = box.value;
    session.act(async () => {
      await edit(session, index, typed);
      close();
    });
  }

  const element = h("li.turn", { "data-role": role }, h("span.speaker", role), body);
  return { element, role, words };
}

/** @param {Session} session */
export function transcript(session) {
  const list = h("ol.turns");
  const note = h("p.help", { hidden: true }, NO_TURNS);
  const element = h("section.transcript", { hidden: true, "aria-label": "Conversation", tabindex: 0 }, list, note);
  /** @type {ReturnType<typeof turnRow>[]} */
  const rows = [];

  /** @param {number} length */
  function keep(length) {
    for (const row of rows.splice(length)) row.element.remove();
  }

  session.on("run", () => {
    element.hidden = !session.run.saved.prompt.chat;
    keep(0);
  });
  // A row stays for as long as its turn does, since it may be open for editing.
  session.on("decoded", () => {
    if (element.hidden) return;
    const turns = session.decoded?.turns ?? [];
    const isNew = turns.length !== rows.length;
    const wasAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 30;
    const differing = rows.findIndex((row, index) => row.role !== turns[index]?.role);
    if (differing >= 0) keep(differing);
    turns.forEach(({ role, content }, index) => {
      if (!rows[index]) list.append((rows[index] = turnRow(session, role, index)).element);
      write(rows[index].words, content);
    });
    note.hidden = turns.length > 0;
    if (isNew || wasAtEnd) element.scrollTop = element.scrollHeight;
  });
  return element;
}
