"""The doctor's verdict, as a value, as JSON and as text."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np

from playground.diagnosis.doctor.answers import FALSE_ALARM, Draws, Fault, FixedDraw, Probabilities
from playground.diagnosis.doctor.hypotheses.conventions import as_engine
from playground.diagnosis.doctor.hypotheses.search import BugForm, Evidence, predict
from playground.diagnosis.doctor.symptom import symptom
from playground.displayed import Displayed
from playground.lessons.pitfalls import SAMPLER_BUGS
from playground.lessons.pitfalls.bugs.penalties import FREQUENCY_SIGN
from playground.sampling import ENGINES
from playground.sampling.formatting import plural

Verdict = Literal["correct", "bug", "unknown", "inconclusive"]

#: Where `logit-playground` serves the lessons, unless it is told otherwise.
_PAGE = "http://127.0.0.1:7860/"
#: The most numbers that the text report prints in one list.
_MOST_PRINTED = 64


@dataclass(frozen=True)
class Disagreement:
    """One input, with what a correct sampler gives and what this one gave."""

    input: dict[str, Any]
    expected: list[float]
    #: Probabilities, or the tokens' shares of the draws. None if there was no answer.
    actual: list[float] | None
    remark: str
    #: A clause that says what was seen, and nothing of its cause.
    symptom: str

    @classmethod
    def of(cls, evidence: Evidence, engine: str) -> Self:
        case, answer = evidence.case, evidence.answer
        expected = predict(case, as_engine(case.settings, engine))
        actual = None if isinstance(answer, Fault) else answer.values.tolist()
        return cls(case.request(), expected.probs.tolist(), actual, _remark(evidence), symptom(evidence, expected))

    def to_dict(self) -> dict[str, Any]:
        if self.actual is None:
            return dict(vars(self))
        return vars(self) | {"actual": [value if math.isfinite(value) else None for value in self.actual]}

    def lines(self) -> list[str]:
        actual = " ".join(filter(None, [_numbers(self.actual) if self.actual else "", self.remark]))
        given = json.dumps(self.input)
        if len(logits := self.input["logits"]) > _MOST_PRINTED:
            given = json.dumps(self.input | {"logits": f"{len(logits):,} numbers, which the JSON report holds"})
        return [f"input     {given}", f"expected  {_numbers(self.expected)}", f"actual    {actual}"]


def _remark(evidence: Evidence) -> str:
    match evidence.answer:
        case Fault(message=message):
            return message
        case Draws(total=total):
            return f"Shares of {plural(total, 'draw')}."
        case FixedDraw(token=token):
            return f"It always draws token {token}."
        case Probabilities(values=values) if not np.isfinite(values).all():
            return "Not all of these are finite numbers."
        case Probabilities(values=values) if values.min() < 0:
            return "Some are negative: give probabilities, not logits."
        case Probabilities(values=values, error=error) if abs(values.sum() - 1) > 0.02 + error.sum():
            return f"They sum to {values.sum():.3g}: give the chance that each token really has."
    return ""


def _numbers(values: Sequence[float]) -> str:
    return f"[{', '.join(f'{value:.4g}' for value in values[:_MOST_PRINTED])}{', ...' * (len(values) > _MOST_PRINTED)}]"


@dataclass(frozen=True)
class Finding:
    id: str
    title: str
    #: The form that the bug takes here.
    cause: str
    fix: str
    lesson: str
    report: str | None
    case: Disagreement

    @classmethod
    def of(cls, forms: Sequence[BugForm], case: Disagreement) -> Self:
        """`forms` are of one pitfall, and all give the answer, so the cause lists them as alternatives."""
        bug = SAMPLER_BUGS[forms[0].pitfall]
        cause = "; or ".join(dict.fromkeys(form.variant.description for form in forms))
        cause = f"{cause[0].upper()}{cause[1:]}."
        if bug.id == FREQUENCY_SIGN.id:
            cause += "".join(f" {name} does this too." for name, engine in ENGINES.items() if engine.adds_below_zero)
        return cls(bug.id, bug.title, cause, bug.fix, f"{_PAGE}?lesson={bug.id}", bug.report, case)

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "case"} | self.case.to_dict()

    def lines(self) -> list[str]:
        details = [
            self.cause,
            f"seen      {self.case.symptom}",
            *self.case.lines(),
            f"fix       {self.fix}",
            f"lesson    {self.lesson}",
        ]
        return [f"{self.id}: {self.title}", *(f"  {line}" for line in details)]


@dataclass(frozen=True, repr=False)
class DoctorReport(Displayed):
    """True if the sampler is correct, so that a test can be `assert playground.doctor(fn)`."""

    findings: list[Finding] = field(default_factory=list)
    #: Where there was only one case to go by: the other pitfalls that it does not rule out, likeliest first.
    alternatives: list[str] = field(default_factory=list)
    #: The engines whose conventions it follows, its bugs aside.
    presets: list[str] = field(default_factory=list)
    #: For each matter on which engines differ, those that it sides with.
    conventions: Mapping[str, list[str]] = field(default_factory=dict)
    #: The smallest input that disagrees in a way that no pitfall explains.
    unexplained: Disagreement | None = None
    #: Why the examination could not be finished: the sampler hung, crashed or printed rubbish.
    problem: str | None = None
    #: Settings that it lacks, and that were not tested.
    unsupported: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: For a sampler that only draws: the chance, at most, that a correct one is found wrong.
    error_rate: float | None = None
    #: Where there is too little to tell: a sentence that says what would settle it.
    needs: str | None = None
    #: What a verdict of correct leaves out: settings that changed nothing in one case, or inputs that it refused.
    untested: list[str] = field(default_factory=list)

    @property
    def pitfalls(self) -> list[str]:
        return [finding.id for finding in self.findings]

    @property
    def verdict(self) -> Verdict:
        if self.findings:
            return "bug"
        return "unknown" if self.unexplained else "inconclusive" if self.needs else "correct"

    @property
    def summary(self) -> str:
        if self.findings and self.alternatives:
            *first, last = " with ".join(self.pitfalls), *self.alternatives
            return f"Bug found: {', '.join(first)} or {last}. This case does not show which."
        if self.findings:
            return f"{plural(len(self.findings), 'bug')} found: {', '.join(self.pitfalls)}."
        if self.problem:
            return "Unknown: the sampler could not be tested."
        if self.unexplained and self.needs:
            return f"Wrong, but too little to tell why: {self.unexplained.symptom}. {self.needs}"
        if self.unexplained:
            return f"Unknown: {self.unexplained.symptom}. No engine and no known pitfall gives this."
        if self.needs:
            return f"Too little to tell. {self.needs}"
        untested = f" That does not cover {' or '.join(self.untested)}." if self.untested else ""
        if self.unsupported:
            untested += f" Not tested: {plural(len(self.unsupported), 'setting')} that it lacks."
        if not self.presets:
            return f"Correct, though its conventions are a mixture that no single engine has.{untested}"
        return f"Correct. It agrees with {', '.join(self.presets)}.{untested}"

    def to_dict(self) -> dict[str, Any]:
        verdict = {"verdict": self.verdict, "presets": self.presets, "pitfalls": self.pitfalls, "summary": self.summary}
        findings = [finding.to_dict() for finding in self.findings]
        unexplained = self.unexplained and self.unexplained.to_dict()
        return verdict | vars(self) | {"findings": findings, "unexplained": unexplained}

    def __bool__(self) -> bool:
        return self.verdict == "correct"

    def __repr__(self) -> str:
        blocks = [[self.summary], *(finding.lines() for finding in self.findings)]
        if self.unexplained:
            heading = "It stopped here:" if self.problem else "The smallest input that no pitfall explains:"
            blocks.append([heading, *(f"  {line}" for line in self.unexplained.lines())])
        if self and not self.presets:
            sides = (f"  {name}: as {', '.join(engines) or 'none'}" for name, engines in self.conventions.items())
            blocks.append(["Where engines differ:", *sides])
        untested = [f"Not supported, so not tested: {', '.join(self.unsupported)}."] if self.unsupported else []
        blocks.append([*untested, *self.notes])
        return "\n\n".join("\n".join(block) for block in blocks if block)


BY_STATISTICS = (
    f"Draws are judged by statistics: a correct sampler is found wrong at most once in {1 / FALSE_ALARM:,.0f} runs."
    " They cannot show a fault that moves only a little probability."
)
