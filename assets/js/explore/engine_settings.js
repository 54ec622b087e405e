// Settings that come from the model, and settings that go to another engine.

import { call, latest } from "../lib/api.js";
import { button, codeBlock, field, fill, h, select } from "../lib/dom.js";
import { config } from "../lib/shell.js";
import { staleGuard } from "../lib/stale.js";

/** @import { Session } from "./session.js" */

/**
 * Shown only for a model that has some. Taking them keeps the seed and the constraint.
 * @param {Session} session
 * @param {(changes: Api.SettingValues) => unknown} update
 */
export function recommendedSettings(session, update) {
  const sentence = h("p.help");
  function take() {
    const replaced = Object.entries(config.specs).filter(([, { group }]) => !["choice", "constraint"].includes(group));
    const off = Object.fromEntries(replaced.map(([name, spec]) => [name, spec.off]));
    update({ ...off, ...session.model.recommended?.settings });
  }
  const use = h(".row", button("Use the model's settings", take, { small: true }));
  const element = h("details.more", { hidden: true }, h("summary", "The model's settings"), h(".stack", sentence, use));
  session.on("run", () => {
    element.hidden = !session.model.recommended;
    sentence.textContent = session.model.recommended?.sentence ?? "";
  });
  return element;
}

/**
 * While it is open, it follows the sliders.
 * @param {Session} session
 */
export function copyForEngine(session) {
  const result = h(".stack.engine-settings");
  const guard = staleGuard(result);
  const engine = select(config.engine_apis, null, show);
  const body = h(".stack", field("Engine to copy for", engine), guard.element);
  const element = h("details.more", { ontoggle: show }, h("summary", "Copy for…"), body);
  const load = latest(async () => {
    const { settings, bugs, processors } = session.run.saved.sampler;
    const answer = await call("explore/settings_for", { engine: engine.value, settings, bugs, processors });
    fill(
      result,
      answer.not_carried.map((sentence) => h("p.callout.warning", h("strong", "Not carried. "), sentence)),
      codeBlock(answer.text),
      [answer.usage, ...answer.notes].map((sentence) => h("p.help", sentence)),
    );
  });
  function show() {
    if (!element.open) return;
    guard.waiting();
    load().then(guard.fresh, (error) => guard.failed(error, show));
  }
  session.on("run sampler", show);
  return element;
}
