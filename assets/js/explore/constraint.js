// A constraint in Explore: its control, the line that says what the mask does, and its marks on the strip.

import { latest } from "../lib/api.js";
import { constraintControl } from "../lib/controls/constraint.js";
import { constraintOf, NO_CONSTRAINT } from "../lib/controls/constraint_settings.js";
import { withChanges } from "../lib/controls/sampler_panel.js";
import { h } from "../lib/dom.js";
import { begin } from "./opening.js";

/** @import { Session } from "./session.js" */

const MOST_OVERRULED = 3;
const LEGEND = "=\u00a0forced by the constraint · ▲\u00a0where it overruled the model most · ✕\u00a0breaks\u00a0it";
const IN_PROMPT = "The constraint applies to the new text, which comes after this token.";

/** @param {Session} session */
export function constraintPanel(session) {
  /** @param {Constraint} constraint */
  const settingsWith = (constraint) =>
    withChanges(session.run.saved.sampler.settings, { ...NO_CONSTRAINT, ...constraint });
  /** @param {Constraint} constraint */
  function use(constraint) {
    session.adjust({ settings: settingsWith(constraint) });
    session.release();
  }
  const control = constraintControl({
    model: () => session.model.name,
    onChange: use,
    onExample({ prompt, constraint }) {
      if (session.run.saved.prompt.chat) return use(constraint); // The conversation stays.
      session.replace(() => {
        const sampler = { ...session.run.saved.sampler, settings: settingsWith(constraint) };
        return begin(session, session.model, { text: prompt, chat: false }, sampler);
      });
    },
  });
  session.typedInputs.push(() => control.isEdited() && session.queue.wait(control.apply));
  session.on("run sampler", () => control.set(session.run.saved.sampler.settings));
  return control.element;
}

/**
 * The line under the chart, which is hidden while there is no constraint. It also marks the strip's tokens.
 * @param {Session} session
 */
export function maskLine(session) {
  const sentence = h("p", { role: "status" });
  const element = h(".mask-line", { hidden: true }, sentence, h("p.help", LEGEND));
  /** @type {Map<string, Api.MaskReport>} By `keyOf`. Another run or constraint gets a new map. */
  let reports = new Map();
  let constraint = "{}";
  let problem = "";

  /** A token's report goes by its node, and that of the next position by the node before it. @param {number} position */
  const keyOf = (position) => {
    const { path } = session.run;
    return position < path.length ? `${path[position]}` : `after ${path.at(-1)}`;
  };

  const fetchMissing = latest(async () => {
    const { run } = session;
    const keys = Array.from({ length: run.path.length + 1 }, (_, position) => keyOf(position));
    const [asked, first] = [reports, run.promptLength()];
    const start = keys.findIndex((key, position) => position >= first && !reports.has(key));
    if (constraint === "{}" || start < 0) return;
    try {
      const answer = await session.ask("explore/masks", { ...run.text(), settings: JSON.parse(constraint), start });
      answer.forEach((report, offset) => asked.set(keys[start + offset], report));
      problem = "";
      fetchMissing();
    } catch (error) {
      if (asked === reports && error.name !== "AbortError") problem = error.message;
    }
    draw();
  });

  function draw() {
    element.hidden = constraint === "{}";
    const { run } = session;
    const report = reports.get(keyOf(run.selected));
    const text = run.selected < run.promptLength() ? IN_PROMPT : (report?.sentence ?? problem);
    if (text) sentence.textContent = text;
    sentence.classList.toggle("waiting", !text);

    const inText = run.path.map((_, position) => reports.get(keyOf(position)));
    const overruled = inText
      .filter((one) => one && !one.breaks && (one.kept ?? 1) < 0.5)
      .sort((first, second) => (first?.kept ?? 1) - (second?.kept ?? 1))
      .slice(0, MOST_OVERRULED);
    /** @type {NodeListOf<HTMLElement>} */
    const tokens = document.querySelectorAll('.explore .strip [data-testid="token"]');
    tokens.forEach((token, position) => {
      const one = inText[position];
      const marks = one ? `${one.breaks ? "✕" : ""}${overruled.includes(one) ? "▲" : ""}${one.forced ? "=" : ""}` : "";
      if (marks === (token.dataset.mask ?? "")) return;
      token.title = token.title.split("\n")[0] + (marks ? `\n${one?.sentence}` : "");
      if (marks) token.dataset.mask = marks;
      else delete token.dataset.mask;
    });
  }

  /** @param {boolean} isNewRun */
  function update(isNewRun) {
    const present = JSON.stringify(constraintOf(session.run.samplerAt(session.run.path.length).settings));
    if (present === "{}" && constraint === "{}") return;
    if (isNewRun || present !== constraint) [constraint, problem, reports] = [present, "", new Map()];
    queueMicrotask(draw); // After the strip has drawn its tokens.
    fetchMissing();
  }

  session.on("run", () => update(true));
  session.on("text sampler", () => update(false));
  return element;
}
