"""The report on one case of a sampler, as the Doctor tab shows it."""

import numpy as np
from typing_extensions import TypedDict

from playground.diagnosis.doctor.report import DoctorReport
from playground.diagnosis.report import Finding, Verdict, capitalised
from playground.lessons.pitfalls import PITFALLS
from playground.sampling.candidate import Labeller
from playground.sampling.formatting import precise_percent
from playground.sampling.maths import top_ids

#: Rows in the table of probabilities.
_ROWS = 8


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
    tokens = top_ids(gaps + expected / 1e3, _ROWS)
    return [
        [label(token), precise_percent(expected[token]), _as_given(actual[token])]
        for token in sorted(tokens.tolist(), key=lambda token: -expected[token])
    ]


def _as_given(value: float) -> str:
    return f"{value:g}" if value < 0 or value > 1 else precise_percent(value)
