// The parts of a lesson that need no model: its prose and its code.

import { codeBlock, h } from "../lib/dom.js";

/**
 * Only for HTML that the server made from a lesson's Markdown, where a teacher's own HTML is escaped.
 * @param {string} html
 */
export function prose(html, tag = "div") {
  const element = h(`${tag}.lesson-prose`);
  element.innerHTML = html;
  for (const link of element.querySelectorAll("a")) {
    if (link.origin !== location.origin) [link.target, link.rel] = ["_blank", "noopener"];
  }
  return element;
}

/** @type {Record<string, string>} */
const DIFF_LINES = { "-": "del", "+": "ins", " ": "span" };

/**
 * @param {Api.PitfallLessonView} lesson
 * @param {Api.VariantView} variant
 */
export function codeSection(lesson, { diff, probe }) {
  const isBug = lesson.kind !== "surprise";
  const lines = diff.map(([mark, line]) => h(DIFF_LINES[mark], `${mark} ${line}`));
  const report =
    lesson.report &&
    h("a", { href: lesson.report, target: "_blank", rel: "noopener" }, lesson.report.replace("https://", ""));
  return h(
    ".halves.code-section",
    h(
      "section.stack",
      h("h3", isBug ? "The fix" : "The difference"),
      h("p", lesson.fix),
      h(".code.diff", h("pre", { tabindex: 0 }, h("code", lines))),
      h(
        "p.help",
        `This is the source that ran above: − is ${isBug ? "the bug, and + the fix" : "the second side, and + the first"}.`,
      ),
      report && h("p.report", isBug ? "A public report: " : "Discussed here: ", report),
    ),
    h(
      "section.stack",
      h("h3", "How to spot it in your code"),
      prose(lesson.html.spot_it),
      codeBlock(probe),
      h("p.help", "Paste this into a unit test, and point each name that starts with your_ at your own code."),
    ),
  );
}
