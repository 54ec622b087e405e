// What a chat prompt has besides the user's last message.

import { button, fill, h, messageBox, query } from "../dom.js";

/** @param {string} label @param {HTMLElement} box */
const labelled = (label, box) => h("label", h("span", label), box);

/**
 * `turns` holds the earlier messages, and `element` the other boxes. An empty box is left out of the prompt.
 * @param {() => unknown} onEnter
 * @param {boolean} takesEarlier Whether the visitor can add earlier messages here.
 */
export function chatFields(onEnter, takesEarlier) {
  const boxes = {
    system: messageBox("System message", onEnter, { title: "Empty leaves it to the model's template." }),
    reply: messageBox("Begin the reply", onEnter, { title: "The model continues these words." }),
    options: messageBox("Template options", onEnter, {
      title: "Variables for the chat template, such as enable_thinking=false.",
      placeholder: "name=value",
    }),
  };
  const names = /** @type {(keyof typeof boxes)[]} */ (Object.keys(boxes));
  const turns = h(".earlier-turns");

  /** @param {Api.Message} message */
  function turn({ role, content }) {
    const props = { value: content, "data-role": role, placeholder: "Empty, so it is left out" };
    return labelled(role, messageBox(`Earlier message from the ${role}`, onEnter, props));
  }

  function addTurns() {
    const added = ["user", "assistant"].map((role) => turn({ role, content: "" }));
    turns.append(...added);
    query(added[0], "textarea")?.focus();
  }

  /** @returns {Omit<Prompt, "text" | "chat">} */
  function get() {
    const earlier = [...turns.querySelectorAll("textarea")]
      .map((box) => ({ role: String(box.dataset.role), content: box.value }))
      .filter(({ content }) => content);
    const filled = names.map((name) => [name, boxes[name].value]).filter(([, value]) => value);
    return { ...Object.fromEntries(filled), ...(earlier.length > 0 && { earlier }) };
  }

  /** @param {Prompt} prompt */
  function set(prompt) {
    for (const name of names) boxes[name].value = prompt[name] ?? "";
    fill(turns, prompt.earlier?.map(turn));
  }

  const element = h(
    ".chat-fields",
    Object.values(boxes).map((box) => labelled(String(box.ariaLabel), box)),
    takesEarlier && button("Add earlier turns", addTurns, { small: true }),
  );
  return { element, turns, get, set };
}
