"""What the Doctor tab shows: a file's text as a strip of tokens, and verdicts on a sampler and on a decode loop."""

import math
from collections.abc import Sequence

import numpy as np
from typing_extensions import TypedDict

from playground.diagnosis.compare import ComparisonReport
from playground.diagnosis.doctor.report import DoctorReport
from playground.diagnosis.prompts.difference import TokenPair
from playground.diagnosis.prompts.report import PLAIN_ON_A_CHAT_MODEL, PromptReport
from playground.diagnosis.report import Finding, Verdict, capitalised
from playground.lessons.pitfalls import PITFALLS
from playground.logits.explanation import Explanation
from playground.sampling.candidate import Labeller
from playground.sampling.formatting import percent, plural, precise_percent
from playground.sampling.maths import top_ids

#: Rows in the table of probabilities.
_PROBABILITY_ROWS = 8
_MAX_ID_ROWS = 400
_SAY_WHICH = "Set “Chat template” to say which you mean."


#: A long text is shown a page at a time. A token of a whole vocabulary costs a softmax, so those pages are shorter.
_LISTED_PAGE, _WHOLE_PAGE = 500, 50
#: A token this surprising gets the darkest shade, as in Explore.
_DARKEST_BITS = 16


class WrittenToken(TypedDict):
    position: int
    label: str
    prob: str
    #: From 0 for a certain token to 1 for a very surprising one.
    shade: float


def page_of(explanation: Explanation, batch: int, position: int) -> range:
    """The positions that are shown with this one: its page, and one more on each side to lead to the next page."""
    size = _LISTED_PAGE if explanation.contents.values.shape[-1] <= 1000 else _WHOLE_PAGE
    start = position - position % size
    return range(max(start - 1, 0), min(start + size + 1, explanation.contents.length(batch)))


def written_tokens(explanation: Explanation, batch: int, positions: range) -> list[WrittenToken]:
    """Empty if the file holds no text."""
    tokens: list[WrittenToken] = []
    for position in positions:
        if token := explanation.written((batch, position)):
            is_known = not math.isnan(token.prob)
            shade = min(-math.log2(max(token.prob, 1e-30)) / _DARKEST_BITS, 1) if is_known else 0
            prob = percent(token.prob) if is_known else "probability not given"
            tokens.append({"position": position, "label": token.label, "prob": prob, "shade": round(shade, 2)})
    return tokens


class PitfallView(TypedDict):
    id: str | None
    title: str


class FindingView(PitfallView):
    cause: str
    fix: str


class VerdictView(TypedDict):
    verdict: Verdict
    presets: list[str]
    pitfalls: list[str]
    summary: str
    findings: list[FindingView]
    alternatives: list[list[PitfallView]]
    #: A token, its right probability and the one given.
    rows: list[list[str]]
    notes: list[str]


def verdict_view(report: DoctorReport, label: Labeller) -> VerdictView:
    case = next(iter(report.bugs), None)
    seen = f" {capitalised(case.symptom)}." if case and case.symptom not in report.summary else ""
    return {
        "verdict": report.verdict,
        "presets": report.presets,
        "pitfalls": report.pitfalls,
        "summary": report.summary + seen,
        "findings": [finding_view(bug) for bug in report.bugs],
        "alternatives": [
            [{"id": name, "title": PITFALLS[name].title} for name in pitfalls] for pitfalls in report.other_causes
        ],
        "rows": _rows(case, label) if case else [],
        "notes": [case.remark, *report.notes] if case and case.remark else report.notes,
    }


def finding_view(bug: Finding) -> FindingView:
    return {"id": bug.id, "title": bug.title, "cause": bug.cause, "fix": bug.fix}


def _rows(case: Finding, label: Labeller) -> list[list[str]]:
    """The tokens on which the expected and the actual output differ most, likeliest first."""
    expected, actual = np.array(case.expected), np.array(case.actual)
    gaps = np.abs(np.nan_to_num(actual, nan=2, posinf=2, neginf=2) - expected)
    with np.errstate(invalid="ignore"):
        ratios = np.nan_to_num(gaps / (np.abs(actual) + expected))
    # Always show the token that is furthest off in proportion, such as one survivor too many, however unlikely.
    gaps[np.lexsort((gaps, ratios.round(3)))[-1]] += 1
    tokens = top_ids(gaps + expected / 1e3, _PROBABILITY_ROWS)
    return [
        [label(token), precise_percent(expected[token]), _as_given(actual[token])]
        for token in sorted(tokens.tolist(), key=lambda token: -expected[token])
    ]


def _as_given(value: float) -> str:
    return f"{value:g}" if value < 0 or value > 1 else precise_percent(value)


class LoopView(TypedDict):
    verdict: Verdict
    summary: str
    findings: list[FindingView]
    #: What the right ids come from.
    source: str
    #: None stands for equal rows that are left out.
    rows: Sequence[TokenPair | None]
    notes: list[str]


def prompt_view(report: PromptReport) -> LoopView:
    shown = report.shown_rows()
    notes = [f"The table ends after {_MAX_ID_ROWS} rows."] if len(shown) > _MAX_ID_ROWS else []
    if report.may_lack_template and not report.bugs:
        notes.append(_SAY_WHICH)
    return {
        "verdict": report.verdict,
        "summary": _found(report.bugs) if report.bugs else report.summary,
        "findings": [finding_view(bug) for bug in report.bugs],
        "source": report.source,
        "rows": shown[:_MAX_ID_ROWS],
        "notes": [*notes, *report.notes],
    }


def saved_loop_view(report: ComparisonReport, warnings: Sequence[str]) -> LoopView:
    """A model's comparison with a loop's rows."""
    # The comparison's other faults speak of its two sides. `_on_the_rows` words them from the measurements.
    bugs, prompt = [bug for bug in report.bugs if bug.id or bug.expected], report.prompt_check
    verdict, summary = _on_the_rows(report)
    notes = [
        f"Your {plural(len(report.compared), 'row')} of logits were compared with the model's, from the one after "
        f"token {report.compared[0].index + 1:,} of the text.",
        *warnings,
    ]
    if bugs:
        verdict, summary = "bug", _found(bugs)
        if report.alternatives > 1:
            summary = f"Found a bug. Any of the first {report.alternatives} below would give your loop's rows."
    elif verdict == "correct" and prompt is not None and prompt.doubts and prompt.is_given:
        verdict, summary = "unknown", f"Your loop's logits are the model's own for its ids. {prompt.summary}"
    elif verdict == "correct":
        notes += _what_is_left(report, prompt)
    table = prompt_view(prompt) if prompt is not None and prompt.is_given else None
    return {
        "verdict": verdict,
        "summary": summary,
        "findings": [finding_view(bug) for bug in bugs],
        "source": table["source"] if table else "",
        "rows": table["rows"] if table else [],
        "notes": notes,
    }


def _on_the_rows(report: ComparisonReport) -> tuple[Verdict, str]:
    first = report.compared[0].index
    if broken := [at for at in report.compared if at.broken[1]]:
        return "bug", f"Row {broken[0].index - first + 1:,} of your logits holds NaN or +inf, or allows no token."
    if report.differing:
        at = report.differing[0]
        seen = f"Your logits first differ from the model's in row {at.index - first + 1:,}"
        if at.divisor or at.changed_tokens:
            return "unknown", f"{seen}, as they would after a sampler. Save them before any sampler changes them."
        if at.index > first:
            return "bug", f"{seen}. The rows before it match, so look at what your loop feeds in that step."
        return "unknown", f"{seen}. Check that your loop runs this very model, at the same precision."
    if report.guessed_from is not None:
        row = report.guessed_from - first + 1
        return "unknown", f"No token was found that gives row {row:,}. Give the ids that your loop chose, too."
    if report.on_choices:
        return "unknown", report.on_choices
    if report.doubts or report.faults:
        return "unknown", "Too little to tell: that needs every token's logit, from your loop and from a sound model."
    if len(report.compared) == 1:
        return "unknown", "Too little to tell: the one row is right, but bugs show in later steps. Save a dozen rows."
    return "correct", f"Your loop is right: all {len(report.compared):,} rows are the model's own logits."


def _what_is_left(report: ComparisonReport, prompt: PromptReport | None) -> list[str]:
    notes = [report.on_written_text] if report.on_written_text else []
    if prompt is not None and prompt.may_lack_template:
        notes.append(f"{PLAIN_ON_A_CHAT_MODEL} {_SAY_WHICH}")
    return [*notes, "Not checked: how your loop chooses a token, when it stops, and how it turns ids into text."]


def _found(bugs: Sequence[Finding]) -> str:
    return f"Found {plural(len(bugs), 'bug')}."
