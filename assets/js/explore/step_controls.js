// Back, Step, Run, Stop and Re-roll, and their keys.

import { button, h, targetOf } from "../lib/dom.js";
import { togglePresenter } from "../lib/presenter.js";
import { activeTab, config } from "../lib/shell.js";

/** @import { Session } from "./session.js" */

export const KEYS = [
  ["S", "Step"],
  ["B", "Back"],
  ["R", "Run"],
  ["Esc", "Stop, or leave presenter mode"],
  ["N", "Re-roll with a new seed"],
  ["← →", "Select a token"],
  ["1 to 9", "Force that candidate"],
  ["P", "Presenter mode"],
];

/** @param {Session} session */
export function stepControls(session) {
  /** @param {() => unknown} action @param {ActionKind} [kind] */
  const act = (action, kind) => () => session.act(action, kind);
  const limit = config.limits.new_tokens;
  const length = h("input.short", { type: "number", min: 1, max: limit, value: 20, "aria-label": "Tokens to run" });
  const count = () => Math.min(Math.max(Math.round(length.valueAsNumber) || 1, 1), limit);
  length.addEventListener("input", () => (buttons.run.textContent = `Run ${count()}`));
  length.addEventListener("change", () => (length.valueAsNumber = count()));

  /**
   * Whether a token can be written at the selected position. Keys can be pressed faster than the page redraws, so
   * each action asks this when its turn comes, and never goes by how the buttons look.
   */
  const canWrite = async () => session.run.selected > 0 && !(await session.currentView())?.finish;
  const run = act(async () => (await canWrite()) && session.stepMany(count()));
  const actions = {
    // A step that has not yet come back is cancelled, which leaves the text as taking its token away would.
    back: () => session.queue.cancelStep() || session.act(() => session.back(), "local"),
    step: act(async () => (await canWrite()) && session.step(), "step"),
    run: () => session.running || run(),
    stop: () => session.stop(),
    reroll: act(() => session.run.selected > 0 && session.reroll()),
  };
  /**
   * @param {keyof typeof actions} name
   * @param {string} text
   * @param {string} key
   * @param {string} help
   * @param {Props & {primary?: boolean}} [more]
   */
  const make = (name, text, key, help, more) =>
    button(text, actions[name], { title: `${help} Key: ${key}`, "aria-keyshortcuts": key, ...more });
  const buttons = {
    back: make("back", "Back", "B", "Take the last token away; Branches keeps it."),
    step: make("step", "Step", "S", "Draw one token at the selected position.", { primary: true }),
    run: make("run", "Run 20", "R", "Draw several tokens, one after another.", { "data-action": "run" }),
    stop: make("stop", "Stop", "Escape", "Cancel all that is running or waiting.", { "aria-disabled": true }),
    reroll: make("reroll", "Re-roll", "N", "Take a new seed and draw the selected token again."),
  };

  session.on("text view busy", () => {
    if (!session.run) return;
    const { run, view, running } = session;
    const isOver = run.selected === 0 || (run.isAtEnd && Boolean(view?.finish));
    // Not `disabled`, which would drop the keyboard's focus.
    buttons.step.ariaDisabled = String(isOver);
    buttons.run.ariaDisabled = String(isOver || running);
    buttons.stop.ariaDisabled = String(!running && !session.queue.isSlow);
    buttons.back.ariaDisabled = buttons.reroll.ariaDisabled = String(run.selected === 0);
  });
  session.on("submitted", () => buttons.step.focus({ preventScroll: true }));

  /** @type {Record<string, () => unknown>} */
  const keys = {
    s: actions.step,
    b: actions.back,
    r: actions.run,
    n: actions.reroll,
    p: togglePresenter,
    ArrowLeft: act(() => session.move(-1), "local"),
    ArrowRight: act(() => session.move(1), "local"),
  };
  for (let place = 1; place <= 9; place++) {
    keys[place] = act(async () => {
      const force = (await canWrite()) ? session.view?.rows?.[place - 1]?.id : null;
      return force == null ? null : session.step({ force });
    }, "step");
  }

  document.addEventListener("keydown", (event) => {
    if (activeTab !== "explore" || !session.run || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Escape" && session.queue.isBusy) {
      event.preventDefault(); // This press stops the run. The next one leaves presenter mode.
      return session.stop();
    }
    const takesText = "textarea, select, dialog *, input:not([type=range], [type=radio], [type=checkbox])";
    const takesArrows =
      event.key.startsWith("Arrow") && targetOf(event).matches("input, [role=tab], [role=treeitem], .scroll");
    const action = keys[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    if (!action || takesArrows || targetOf(event).matches(takesText)) return;
    event.preventDefault();
    // A key that is held down acts as fast as the model answers, and stops when it is let go.
    if (!event.repeat || !session.queue.queued.length) action();
  });

  return h(".row.transport", buttons.back, buttons.step, buttons.run, length, buttons.stop, buttons.reroll);
}
