// Any token of the vocabulary, by text or id: its rank here, and ways to force, bias or ban it.

import { button, field, fill, h, table } from "../../lib/dom.js";
import { isRepeatedClick } from "../../lib/double_click.js";

/** @param {ViewContext} context */
export function findView({ session, sampler, ask, refresh }) {
  const query = h("input", { type: "search", maxlength: 200, spellcheck: "false", oninput: refresh });
  const holder = h("div");

  /** @param {Api.FoundToken} token */
  function row({ id, label, rank, logit, prob, sampler: processed }) {
    const { [id]: bias, ...others } = sampler.get().logit_bias ?? {};
    /** @param {number | "-inf"} value */
    const setBias = (value) => {
      session.run.labels[id] = label;
      sampler.update({ logit_bias: value ? { ...others, [id]: value } : others });
    };
    const isBanned = bias === "-inf";
    const amount = h("input.short", { type: "number", step: 0.5, placeholder: 0, value: isBanned ? "" : bias });
    amount.ariaLabel = `Bias of token ${id}`;
    amount.addEventListener("change", () => setBias(Math.min(Math.max(amount.valueAsNumber, -1e6), 1e6)));
    const force = button("Force", () => isRepeatedClick() || session.act(() => session.step({ force: id })), {
      small: true,
    });
    const ban = button("Ban", () => setBias(isBanned ? 0 : "-inf"), { small: true, "aria-pressed": isBanned });
    return [label, String(id), rank, logit, prob, processed, amount, h("td", force, " ", ban)];
  }

  async function update() {
    const rows = await ask("find", { ...session.run.place(), query: query.value });
    if (!rows) return;
    const headers = ["token", "id", "rank", "logit", "model", "sampler", "bias", ""];
    fill(holder, rows.length ? table(headers, rows.map(row)) : query.value && h("p", "No token matches that."));
  }

  const search = field(
    "Find a token",
    query,
    "By text or id. Most words have a token with a leading space, shown as ·.",
  );
  return { element: h(".stack", search, holder), update, live: true };
}
