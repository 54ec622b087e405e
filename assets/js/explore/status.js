// One line under the strip for what matters most right now, and the banner for bugs.

import { call } from "../lib/api.js";
import { button, fill, h } from "../lib/dom.js";
import { followVisibleBottom } from "../lib/frame.js";
import { showError } from "../lib/notices.js";
import { lessonLink } from "../lib/shell.js";

/** @import { Session } from "./session.js" */

const LEGEND = "Stronger orange surprised the model more. Click a token to see its choice, or a candidate to force it.";

/**
 * @param {Session} session
 * @param {Record<"removeSpace" | "putBack", HTMLElement>} buttons
 */
export function statusLine(session, { removeSpace, putBack }) {
  const element = h(".status", { role: "status" });
  const follow = () => session.act(() => session.continueWhatIf());
  const [carryOn, endThere] = ["Continue from there", "End it there"].map((text) =>
    button(text, follow, { small: true }),
  );
  /** @type {string | null} */
  let shown = null;

  /** @returns {[kind: string, text: string, action?: HTMLElement]} */
  function message() {
    const { run, view, whatIf, model } = session;
    if (session.queue.isSlow) return ["note waiting", "Waiting for the model… Stop or Esc cancels."];
    if (session.isPromptUnused)
      return ["warning", "The prompt above is not in use. This is the earlier one's text.", putBack];
    const { seed } = run.saved.sampler.settings;
    const numbers = whatIf?.isReseeded ? ` and the new random numbers of seed ${seed}` : "";
    const opening = `${whatIf?.is_estimate ? "Estimate: with" : "With"} these settings${numbers}`;
    if (whatIf?.position != null) {
      const old = run.label(run.nodeAt(whatIf.position).id);
      if (whatIf.finish)
        return ["warning", `${opening}, it ends before the marked “${old}”. ${whatIf.finish}`, endThere];
      return ["warning", `${opening}, the marked “${old}” would have been “${whatIf.label}”.`, carryOn];
    }
    if (view?.finish && run.isAtEnd) return ["note", view.finish];
    if (whatIf?.isReseeded) return ["note", `${opening}, the text comes out the same.`];
    if (whatIf) return ["note", `${opening}, the same random numbers write the same text.`];
    if (!run.saved.prompt.chat && !model.ids_only && !model.source_kind && run.saved.prompt.text.endsWith(" ")) {
      return [
        "warning",
        "The prompt ends in a space. Most words bring their own, so predictions get worse.",
        removeSpace,
      ];
    }
    if (view?.estimate_reason) return ["note", `Figures marked ≈ are an estimate. ${view.estimate_reason}`];
    return ["help", model.ids_only ? `This model has no tokenizer, so tokens are shown as ids. ${LEGEND}` : LEGEND];
  }

  session.on("text view whatif busy unused", () => {
    if (!session.run) return;
    const [kind, text, action] = message();
    if (text === shown) return;
    shown = text;
    element.className = `status ${kind}`;
    fill(element, h("span", text), action);
  });
  return element;
}

/**
 * A checkbox for each sampler bug, and the banner that shows while any is on.
 * @param {Session} session
 */
export function bugControls(session) {
  const list = h(".bug-list");
  const banner = h(".bug-banner", { role: "alert", hidden: true });
  followVisibleBottom(banner);
  const titles = new Map();
  let shown = "";
  /** @param {string[]} bugs */
  const set = (bugs) => {
    session.adjust({ bugs });
    session.release();
  };
  const off = button("Switch bugs off", () => set([]), { small: true });
  /** @param {string} bug */
  const kindOf = (bug) => bug.split(":")[0]; // A lesson may send a variant, such as "top-k-off-by-one:fewer".
  /** @param {InputChange} event */
  function toggle({ target }) {
    const others = session.run.saved.sampler.bugs.filter((bug) => kindOf(bug) !== target.value);
    set(target.checked ? [...others, target.value] : others);
  }

  function update() {
    const bugs = session.run?.saved.sampler.bugs ?? [];
    if (shown === String([titles.size, bugs])) return;
    shown = String([titles.size, bugs]);
    for (const box of list.querySelectorAll("input")) box.checked = bugs.map(kindOf).includes(box.value);
    banner.hidden = !bugs.length;
    const links = bugs.map((bug) => {
      const [id, , shift] = bug.split(":");
      const link = h("a", lessonLink(id), titles.get(id) ?? id);
      return [" ", link, shift && h("span", ` (${shift} is added to every logit before the sampler)`)];
    });
    fill(banner, bugs.length > 0 && [h("p", h("strong", "⚠ The sampler is broken on purpose:"), links), off]);
  }

  call("explore/bugs").then((bugs) => {
    bugs.forEach(({ id, title }) => titles.set(id, title));
    fill(
      list,
      bugs.map(({ id, title }) => h("label", h("input", { type: "checkbox", value: id, onchange: toggle }), title)),
    );
    update();
  }, showError);
  session.on("run sampler", update);
  const help = h("p.help", "Each runs its faulty code in the chain. Some show only while their setting is on.");
  return { switches: h("details.bugs", h("summary", "Switch on a bug"), help, list), banner };
}
