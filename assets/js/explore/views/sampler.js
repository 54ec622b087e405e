// Views of the sampler at the selected position: its stages, its draw, one setting swept, and other engines.

import { call } from "../../lib/api.js";
import { chart } from "../../lib/chart.js";
import { button, fill, h, select, table, tableRow } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { config } from "../../lib/shell.js";

const DRAWS = 1000;

/**
 * @param {ViewContext} context
 * @returns {ExploreView}
 */
export function stagesView({ session, ask, refresh }) {
  const holder = h("div");
  const sentence = h("p.callout.sentence", { role: "status" });
  /** @type {number | null} */
  let picked = null;
  /** @type {Api.StagesView} */
  let answer;

  /** @param {Api.StagesView["rows"][number]} row @param {number | null} chosen */
  function row({ id, label, rank, cells }, chosen) {
    const pick = () => {
      picked = id;
      refresh();
    };
    const name = h(
      "th",
      { scope: "row" },
      h("span.pick", { role: "option", tabindex: 0 }, label),
      rank && h("span.help", ` rank ${count(rank)}`),
    );
    const values = cells.map((text) => (text.endsWith("cut") ? h("td.cut", `✕ ${text}`) : h("td", text)));
    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => {
      if (["Enter", " "].includes(event.key)) {
        event.preventDefault();
        pick();
      }
    };
    return h(id === chosen ? "tr.chosen" : "tr", { onclick: pick, onkeydown }, name, values);
  }

  async function update() {
    const place = session.run.place();
    answer = (await ask("stages", place)) ?? answer;
    const candidate = answer.rows.find(({ id }) => id === picked)?.id ?? answer.chosen;
    const text = candidate === null ? "" : await call("explore/explain", { ...place, candidate });
    const totals = answer.totals.map(([name, ...cells]) =>
      h(
        "tr.total",
        h("th", { scope: "row" }, name),
        cells.map((cell) => h("td", cell)),
      ),
    );
    fill(holder, table(["token", ...answer.columns], [...answer.rows.map((one) => row(one, candidate)), ...totals]));
    sentence.textContent = text;
  }

  const help = h("p.help", "Each column is the value after that stage. Select a row to have it explained.");
  return { element: h(".stack.stages", help, holder, sentence), update, follows: "slider" };
}

/**
 * @param {ViewContext} context
 * @returns {ExploreView}
 */
export function drawView({ session, ask, refresh }) {
  const bar = chart("The draw", { height: "9.5rem" });
  const counts = chart("Drawn against expected", { height: "18rem" });
  counts.element.hidden = true;
  const sentence = h("p");
  let batch = -1;

  async function update() {
    const many = batch < 0 ? {} : { draws: DRAWS, batch };
    const answer = await ask("draw", { ...session.run.place(), ...many });
    if (!answer) return;
    bar.draw(answer.bar);
    sentence.textContent = answer.sentence;
    counts.element.hidden = !answer.counts;
    if (answer.counts) counts.draw(answer.counts);
  }

  const again = button("Draw 1,000 times", () => {
    batch++;
    refresh();
  });
  const help = h("p.help", "One random number from 0 to 1 picks the token whose stretch it lands in.");
  return {
    element: h(".stack", help, bar.element, sentence, h(".row", again), counts.element),
    update,
    follows: "slider",
  };
}

/**
 * @param {ViewContext} context
 * @returns {ExploreView}
 */
export function sweepView({ session, ask, refresh }) {
  const picture = chart("Sweep");
  const sweepable = Object.entries(config.specs).filter(([, spec]) => spec.slider && (spec.stage || spec.tunes));
  const ownArguments = Object.entries(config.processors).flatMap(([name, processor]) =>
    Object.keys(processor.arguments).map((key) => [`${name}.${key}`, `${key} of ${name}`]),
  );
  const setting = select(
    [...sweepable.map(([name, spec]) => [name, spec.label]), ...ownArguments],
    "temperature",
    refresh,
  );

  async function update() {
    const figure = await ask("sweep", { ...session.run.place(), setting: setting.value });
    if (figure) picture.draw(figure);
  }

  const help = h("span.help", "The other settings stay as they are. ◀ marks the selected token.");
  const controls = h("label.row", h("span.label", "Sweep"), setting, help);
  return { element: picture.element, controls, update, follows: "release" };
}

/**
 * @param {ViewContext} context
 * @returns {ExploreView}
 */
export function enginesView({ session, sampler, ask }) {
  const holder = h("div");

  /** @param {Api.EngineRow} row */
  function row({ engine, kept, order }) {
    const isPresent = engine === (sampler.get().preset ?? config.specs.preset.off);
    const use = button("Use", () => sampler.update({ preset: engine, order: [] }), {
      small: true,
      "aria-label": `Use ${engine}`,
    });
    return tableRow([h("th", { scope: "row" }, engine), kept, h("td.left", order), use], { chosen: isPresent });
  }

  async function update() {
    const rows = await ask("engines", session.run.place());
    if (rows) fill(holder, table(["engine", "tokens kept", "its order", ""], rows.map(row)));
  }

  const help = h(
    "p.help",
    "The present values under each engine's own order and conventions. * marks a stage that it lacks.",
  );
  return { element: h(".stack", help, holder), update, follows: "slider" };
}
