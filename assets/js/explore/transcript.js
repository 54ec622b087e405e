// A chat as whole turns. Editing one puts the conversation on a new branch, with the later turns kept.

import { button, fill, h, messageBox, write } from "../lib/dom.js";
import { converse } from "./conversation.js";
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
  const { turns } = await decodedInView(session);
  if (!turns?.[index] || turns[index].content === words) return;
  const edited = turns.with(index, { ...turns[index], content: words });
  const last = turns[turns.length - 1];
  if (last.role !== "assistant") return converse(session, edited);
  // The last reply keeps its tokens, so that it can still be stepped back through, and stays ended if it has ended.
  const start = last === turns[index] ? { reply: words } : { written: session.run.text().ids.slice(last.start) };
  return converse(session, edited.slice(0, -1), start);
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
  const restart = button("Start again", () => session.act(startAgain, "local"), {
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
    if (turns.length !== rows.length) element.scrollTop = 0;
    const differing = rows.findIndex((row, index) => row.role !== turns[index]?.role);
    if (differing >= 0) keep(differing);
    turns.forEach(({ role, content }, index) => {
      if (!rows[index]) list.append((rows[index] = turnRow(session, role, index)).element);
      write(rows[index].words, content);
    });
    note.hidden = turns.length > 0;
  });
  return element;
}
