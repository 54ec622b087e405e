"""Reports as the Doctor tab shows them: on one case of a sampler, on a prompt's ids and on a loop's saved logits."""

import numpy as np
from typing_extensions import TypedDict

from playground.diagnosis.compare import ComparisonReport
from playground.diagnosis.doctor.report import DoctorReport
from playground.diagnosis.prompts.report import PromptReport, TokenPair
from playground.diagnosis.report import Finding, Verdict, capitalised
from playground.lessons.pitfalls import PITFALLS
from playground.sampling.candidate import Labeller
from playground.sampling.formatting import precise_percent
from playground.sampling.maths import top_ids

#: Rows in the table of probabilities, and in that of ids.
_ROWS, _MAX_ID_ROWS = 8, 400
_ONE_ROW = (
    "Too little to tell: the one row matches the model's, but a loop's bugs show in its later steps. Save a dozen rows."
)


class PitfallView(TypedDict):
    id: str | None
    title: str


class FindingView(PitfallView):
    cause: str
    fix: str


class LoopFindingView(FindingView):
    lesson: str | None
    report: str | None
    call: int | None
    fed: str
    expected: str


class TokenPairView(TypedDict):
    place: int | None
    fed: int | None
    fed_label: str
    expected: int | None
    expected_label: str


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


class LoopView(TypedDict):
    verdict: Verdict
    summary: str
    findings: list[LoopFindingView]
    #: What the right ids come from. Empty, like `rows`, for saved logits.
    source: str
    #: None stands for equal rows that are left out.
    rows: list[TokenPairView | None]
    notes: list[str]


def verdict_view(report: DoctorReport, label: Labeller) -> VerdictView:
    case = next(iter(report.bugs), None)
    seen = f" {capitalised(case.symptom)}." if case and case.symptom not in report.summary else ""
    return {
        "verdict": report.verdict,
        "presets": report.presets,
        "pitfalls": report.pitfalls,
        "summary": report.summary + seen,
        "findings": [_finding(bug) for bug in report.bugs],
        "alternatives": [
            [{"id": name, "title": PITFALLS[name].title} for name in pitfalls] for pitfalls in report.other_causes
        ],
        "rows": _rows(case, label) if case else [],
        "notes": [case.remark, *report.notes] if case and case.remark else report.notes,
    }


def prompt_view(report: PromptReport) -> LoopView:
    shown = report.shown_rows()
    cut = [f"The table ends after {_MAX_ID_ROWS} rows."] if len(shown) > _MAX_ID_ROWS else []
    return {
        "verdict": report.verdict,
        "summary": f"Found: {', '.join(report.bug_names)}." if report.bugs else report.summary,
        "findings": [_loop_finding(bug) for bug in report.bugs],
        "source": report.source,
        "rows": [_token_pair(row) if row else None for row in shown[:_MAX_ID_ROWS]],
        "notes": [*cut, *report.notes],
    }


def saved_loop_view(report: ComparisonReport) -> LoopView:
    """The comparison of a model with a loop's logits, as a verdict on the loop."""
    verdict: Verdict
    if report.pitfalls:
        verdict, summary = "bug", f"Found: {', '.join(report.pitfalls)}."
    elif report and len(report.measurements.positions) == 1:
        verdict, summary = "unknown", _ONE_ROW
    else:
        verdict, summary = "correct" if report else "unknown", report.summary
    return {
        "verdict": verdict,
        "summary": summary,
        "findings": [_loop_finding(bug) for bug in report.bugs if bug.id],
        "source": "",
        "rows": [],
        "notes": [*report.remarks(), *report.notes],
    }


def _finding(bug: Finding) -> FindingView:
    return {"id": bug.id, "title": bug.title, "cause": bug.cause, "fix": bug.fix}


def _loop_finding(bug: Finding) -> LoopFindingView:
    return {
        **_finding(bug),
        "lesson": bug.lesson,
        "report": bug.report,
        "call": bug.call,
        "fed": bug.fed,
        "expected": str(bug.expected),
    }


def _token_pair(row: TokenPair) -> TokenPairView:
    return {
        "place": row.place,
        "fed": row.fed,
        "fed_label": row.fed_label,
        "expected": row.expected,
        "expected_label": row.expected_label,
    }


def _rows(case: Finding, label: Labeller) -> list[list[str]]:
    """The tokens on which the expected and the actual output differ most, likeliest first."""
    expected, actual = np.array(case.expected), np.array(case.actual)
    gaps = np.abs(np.nan_to_num(actual, nan=2, posinf=2, neginf=2) - expected)
    with np.errstate(invalid="ignore"):
        ratios = np.nan_to_num(gaps / (np.abs(actual) + expected))
    # Always show the token that is furthest off in proportion, such as one survivor too many, however unlikely.
    gaps[np.lexsort((gaps, ratios.round(3)))[-1]] += 1
    tokens = top_ids(gaps + expected / 1e3, _ROWS)
    return [
        [label(token), precise_percent(expected[token]), _as_given(actual[token])]
        for token in sorted(tokens.tolist(), key=lambda token: -expected[token])
    ]


def _as_given(value: float) -> str:
    return f"{value:g}" if value < 0 or value > 1 else precise_percent(value)
