"""The doctor's verdict on one case, as the page shows it."""

from typing import Any

import numpy as np

from playground.diagnosis.doctor.report import Disagreement, DoctorReport
from playground.lessons.pitfalls import SAMPLER_BUGS
from playground.sampling.candidate import Labeller
from playground.sampling.formatting import precise_percent
from playground.sampling.maths import top_ids

_ROWS = 8


def verdict_view(report: DoctorReport, label: Labeller) -> dict[str, Any]:
    case = report.findings[0].case if report.findings else report.unexplained
    seen = f" {case.symptom[0].upper()}{case.symptom[1:]}." if case and report.findings else ""
    return {
        "verdict": report.verdict,
        "presets": report.presets,
        "pitfalls": report.pitfalls,
        "summary": report.summary + seen,
        "findings": [{"id": f.id, "title": f.title, "cause": f.cause, "fix": f.fix} for f in report.findings],
        "alternatives": [
            [{"id": name, "title": SAMPLER_BUGS[name].title} for name in theory.split(" with ")]
            for theory in report.alternatives
        ],
        "rows": _rows(case, label) if case else [],
        "notes": list(filter(None, [case and case.remark, *report.notes])),
    }


def _rows(case: Disagreement, label: Labeller) -> list[list[str]]:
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
