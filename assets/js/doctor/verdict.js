// The verdict on the visitor's own output.

import { button, codeBlock, fill, h, table } from "../lib/dom.js";
import { lessonLink } from "../lib/shell.js";

const INVITATION = "Paste what your sampler made of these logits, and set the sliders as it had them.";
const WHOLE_TEST = 'logit-playground doctor --command "./my-adapter"';

/** @param {Api.FindingView} finding */
export const findingView = ({ id, title, cause, fix }) =>
  h(
    ".finding",
    h("h3", title, " ", id && h("code", id)),
    h("p", cause),
    fix && h("p", h("strong", "Fix: "), fix),
    id && h("a", lessonLink(id), "Open the lesson"),
  );

/**
 * @param {Child[]} items
 * @param {string} separator
 */
const joined = (items, separator) => items.flatMap((item, index) => (index ? [separator, item] : [item]));

/** `headline` belongs beside the output's box. Returns `{element, headline, draw(view), say(message)}`. */
export function verdictPanel() {
  const text = h("span");
  const more = button("Details", () => element.scrollIntoView({ behavior: "smooth", block: "center" }), {
    small: true,
  });
  const headline = h("p.headline", { role: "status", "data-testid": "verdict" }, text, more);
  const body = h(".stack");
  const whole = h(
    "details.command",
    h("summary.help", "One case shows only so much. To test every setting, use a terminal."),
    codeBlock(WHOLE_TEST),
  );
  const element = h("section.stack", { "aria-label": "Verdict" }, h("h2", "Name my bug"), body, whole);

  /** @param {string} kind @param {string} message @param {...Child} details */
  function show(kind, message, ...details) {
    [headline.className, text.textContent, text.title] = [`headline ${kind}`, message, message];
    more.hidden = kind === "idle";
    fill(body, h(`p.callout${["idle", "correct"].includes(kind) ? "" : ".warning"}`, message), details);
  }

  /** @param {Api.VerdictView} view */
  function draw(view) {
    /** @param {Api.PitfallView[]} bugs */
    const theory = (bugs) =>
      joined(
        bugs.map(({ id, title }) => (id ? h("a", lessonLink(id), id) : title)),
        " with ",
      );
    const others = joined(view.alternatives.map(theory), ", ");
    const isBug = view.verdict === "bug";
    show(
      view.verdict,
      view.summary,
      view.findings.map(findingView),
      others.length > 0 && h("p", isBug ? "These fit too, the likeliest first: " : "Not ruled out: ", others, "."),
      view.rows.length > 0 && table(["token", "expected", "actual"], view.rows),
      view.notes.map((note) => h("p.help", note)),
    );
  }

  /** @param {string} [problem] */
  const say = (problem) => (problem ? show("problem", problem) : show("idle", INVITATION));
  return { element, headline, draw, say };
}
