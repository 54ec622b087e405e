// The result for a set of prompts: the verdict, and then the cases, worst first.

import { button, download, fill, h, table } from "../lib/dom.js";

/** @param {Api.ReplyView} reply @param {number} place */
const replyView = ({ before, token, after, remark }, place) =>
  h(
    `.side.side-${place}`,
    h("strong", "AB"[place]),
    h("span", h("span.reply", before, token && h("mark", token), after), " ", h("span.help", remark)),
  );

/** @param {Api.CaseView} view */
function caseView({ line, status, title, broken, open, turns, expect, replies, sentence, candidates }) {
  const given = expect === null ? turns : [...turns, ["expect", expect]];
  return h(
    broken ? "details.case.broken" : "details.case",
    { open },
    h("summary", h("strong", `Line ${line}, ${status}. `), title),
    h(
      ".stack",
      given.map(([role, text]) => h("p.turn", h("span.help", `${role}: `), text)),
      h(".halves", replies.map(replyView)),
      h("p", sentence),
      candidates[1].length > 0 && table(...candidates),
    ),
  );
}

export function repliesPanel() {
  /** By line. A case that is drawn stays as the reader has folded it. @type {Map<number, HTMLElement>} */
  const drawn = new Map();
  let report = "";
  const [summary, cases] = [h(".stack.verdict"), h("div")];
  const save = button("Save report", () => download("comparison.html", report, "text/html"), { small: true });
  const element = h(
    ".stack",
    { hidden: true },
    summary,
    h(".row.spread", h("h3", "The cases, worst first"), save),
    cases,
  );

  /** @param {Api.ComparedSet} view @param {boolean} isNew Otherwise it only has more cases than the last. */
  function draw(view, isNew) {
    if (isNew) drawn.clear();
    [element.hidden, report] = [false, view.report];
    fill(
      summary,
      h("p.headline", view.headline),
      h(
        ".halves",
        view.names.map((name, place) => h(`.side.side-${place}`, h("strong", "AB"[place]), h("span", name))),
      ),
      view.findings.map((finding) => h("p", finding)),
      view.totals.length > 0 &&
        h(
          ".row.totals",
          h("span", `${view.scope}:`),
          view.totals.map(([name, value]) => h("span", name, " ", h("strong", value))),
        ),
    );
    for (const each of view.cases) if (!drawn.has(each.line)) drawn.set(each.line, caseView(each));
    fill(
      cases,
      view.cases.map(({ line }) => drawn.get(line)),
    );
  }
  return { element, draw };
}
