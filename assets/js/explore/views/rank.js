// Texts that could follow, ranked by the model's log-probability, as `score` ranks them.

import { debounced } from "../../lib/api.js";
import { button, field, fill, h, table } from "../../lib/dom.js";
import { isRepeatedClick } from "../../lib/double_click.js";
import { unescaped } from "../../lib/format.js";
import { forceText } from "../typed_text.js";

const PAUSE_MS = 400;
const HELP =
  "One a line, to follow the text before the selected position. Start a word with a space. \\n is a newline.";

/** @param {ViewContext} context */
export function rankView({ session, ask, refresh, outdate }) {
  const refreshSoon = debounced(refresh, PAUSE_MS);
  const oninput = () => {
    outdate();
    refreshSoon();
  };
  const area = h("textarea.mono", { rows: 4, spellcheck: "false", placeholder: " Paris\n Lyon\n a city", oninput });
  const holder = h(".stack.ranking");

  /** @param {Api.RankedText} row */
  function row({ text, cells }) {
    const force = () => isRepeatedClick() || session.act(() => forceText(session, text));
    return [...cells, button("Force", force, { small: true })];
  }

  async function update() {
    const { run } = session;
    const texts = [...new Set(area.value.split("\n").filter(Boolean).map(unescaped))];
    const { prompt } = run.saved;
    const request = { ...run.text(run.selected), texts, typed: prompt.chat ? "" : prompt.text };
    const answer = texts.length ? await ask("rank", request) : null;
    holder.hidden = !texts.length;
    if (!answer) return;
    const notes = answer.notes.map((note) => h("p.callout", note));
    fill(holder, table([...answer.headers, ""], answer.rows.map(row)), notes);
  }

  return { element: holder, controls: field("Continuations to rank", area, HELP), update };
}
