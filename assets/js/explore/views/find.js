// Any token of the vocabulary, by text or id: its rank here, and ways to force, bias or ban it.

import { button, field, fill, h, table, write } from "../../lib/dom.js";
import { isRepeatedClick } from "../../lib/double_click.js";

const FIGURES = /** @type {const} */ (["rank", "logit", "prob", "sampler"]);

/**
 * @param {ViewContext} context
 * @returns {ExploreView}
 */
export function findView({ session, sampler, ask, refresh }) {
  const query = h("input", { type: "search", maxlength: 200, spellcheck: "false", oninput: refresh });
  const holder = h("div");
  /** @type {ReturnType<typeof row>[]} */
  let rows = [];
  let listed = "";

  /** @param {Api.FoundToken} token */
  function row({ id, label }) {
    const bias = () => sampler.get().logit_bias?.[id];
    /** @param {number | "-inf"} value */
    function setBias(value) {
      const { [id]: _, ...others } = sampler.get().logit_bias ?? {};
      session.run.labels[id] = label;
      sampler.update({ logit_bias: value ? { ...others, [id]: value } : others });
    }
    const amount = h("input.short", { type: "number", step: 0.5, placeholder: 0, "aria-label": `Bias of token ${id}` });
    amount.addEventListener("change", () => setBias(Math.min(Math.max(amount.valueAsNumber, -1e6), 1e6)));
    const force = () => isRepeatedClick() || session.act(() => session.step({ force: id }), "step");
    const ban = button("Ban", () => setBias(bias() === "-inf" ? 0 : "-inf"), { small: true });
    const figures = FIGURES.map((name) => h(`td.${name}-figure`));

    /** @param {Api.FoundToken} token */
    function set(token) {
      FIGURES.forEach((name, place) => write(figures[place], token[name]));
      ban.ariaPressed = String(bias() === "-inf");
      if (amount !== document.activeElement) amount.value = typeof bias() === "number" ? String(bias()) : "";
    }
    const buttons = h("td", button("Force", force, { small: true }), " ", ban);
    return { cells: [label, String(id), ...figures, amount, buttons], set };
  }

  /** The rows stay while the same tokens are listed, since the visitor may be typing in one. */
  async function update() {
    const found = await ask("find", { ...session.run.place(), query: query.value });
    if (!found) return;
    const tokens = JSON.stringify([Boolean(query.value), found.map(({ id, label }) => [id, label])]);
    if (tokens !== listed) {
      [rows, listed] = [found.map(row), tokens];
      const headers = ["token", "id", "rank", "logit", "model", "sampler", "bias", ""];
      const cells = rows.map((each) => each.cells);
      fill(holder, rows.length ? table(headers, cells) : query.value && h("p", "No token matches that."));
    }
    found.forEach((token, place) => rows[place].set(token));
  }

  const help = "By text or id. Most words have a token with a leading space, shown as ·.";
  return { element: holder, controls: field("Find a token", query, help), update, follows: "slider" };
}
