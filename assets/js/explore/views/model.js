// Views of the model itself: the logit lens, and what it is.

import { chart, NARROW } from "../../lib/chart.js";
import { fill, h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { config } from "../../lib/shell.js";
import { KEYS } from "../step_controls.js";

/**
 * @param {ViewContext} context
 * @returns {ExploreView}
 */
export function layersView({ session, ask }) {
  const [tokens, rank] = [chart("Top tokens by layer"), chart("Rank by layer")];

  async function update() {
    if (session.model.missing.lens) throw new Error(session.model.missing.lens);
    const answer = await ask("layers", { ...session.run.place(), ranks: innerWidth < NARROW ? 3 : 5 });
    if (!answer) return;
    tokens.draw(answer.tokens);
    rank.draw(answer.rank);
  }

  const help = "The logit lens: each layer's output put through the final norm and the LM head. Darker is likelier.";
  return {
    element: h(".stack", h("p.help", help), h(".layers", tokens.element, rank.element)),
    update,
    follows: "release",
  };
}

/** @param {ViewContext} context */
export function modelView({ session }) {
  const element = h(".stack");
  /** @param {string[][]} rows */
  const list = (rows) =>
    h(
      "dl.facts",
      rows.map(([term, text]) => [h("dt", term), h("dd.text", text)]),
    );

  function update() {
    const { name, description, rows } = session.model;
    const { prompt_tokens, new_tokens, beams, upload_bytes, request_bytes } = config.limits;
    const limits =
      `${count(prompt_tokens)} tokens of prompt, ${count(new_tokens)} new tokens, ${beams} beams, ` +
      `${upload_bytes / 2 ** 20} MB a file and ${request_bytes / 2 ** 20} MB a request`;
    const keys = KEYS.map(([key, action]) => `${key}: ${action}`).join("\n");
    fill(
      element,
      h("h3", name),
      description && h("p", description),
      list([...rows, ["Server's limits", limits], ["Keys", keys]]),
    );
  }

  return { element, update };
}
