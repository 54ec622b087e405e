"""The report on a sampler."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from playground.diagnosis.doctor.answers import FALSE_ALARM
from playground.diagnosis.doctor.findings import SamplerFinding
from playground.diagnosis.report import Details, Finding, Report, Section, Verdict
from playground.sampling.formatting import plural

BY_STATISTICS = (
    f"Draws are judged by statistics: a correct sampler is found wrong at most once in {1 / FALSE_ALARM:,.0f} runs."
    " They cannot show a fault that moves only a little probability."
)


@dataclass(frozen=True, repr=False, kw_only=True)
class DoctorReport(Report):
    #: Where there was only one case to go by: the other pitfalls that it does not rule out, likeliest first.
    #: Each is one pitfall's id, or those of two that give the output together.
    other_causes: list[tuple[str, ...]] = field(default_factory=list)
    #: The engines whose conventions it follows, its bugs aside.
    presets: list[str] = field(default_factory=list)
    #: For each matter on which engines differ, those that it sides with.
    conventions: Mapping[str, list[str]] = field(default_factory=dict)
    #: Where the examination stopped, because the sampler hung, crashed or printed rubbish.
    stopped: Finding | None = None
    #: Settings that it lacks, and that were not tested.
    unsupported: list[str] = field(default_factory=list)
    #: For a sampler that only draws: the chance, at most, that a correct one is found wrong.
    error_rate: float | None = None

    @property
    def alternatives(self) -> list[str]:
        return [" with ".join(pitfalls) for pitfalls in self.other_causes]

    @property
    def problem(self) -> str | None:
        return self.stopped.remark if self.stopped else None

    @property
    def unexplained(self) -> Finding | None:
        """The first wrong answer that no pitfall gives."""
        return next((bug for bug in self.bugs if not bug.id), self.stopped)

    @property
    def verdict(self) -> Verdict:
        return "bug" if self.bugs else "unknown" if self.stopped else "inconclusive" if self.doubts else "correct"

    @property
    def summary(self) -> str:
        names = list(dict.fromkeys(bug.name for bug in self.bugs if isinstance(bug, SamplerFinding)))
        if names and self.alternatives:
            *first, last = " with ".join(names), *self.alternatives
            return f"Bug found: {', '.join(first)} or {last}. This case does not show which."
        if names and self.doubts and not self.pitfalls:
            return f"Wrong, but too little to tell why: {names[0]}. {self.doubts[0]}"
        if names:
            found = f"{plural(len(names), 'bug')} found: {('; ' if self.unexplained else ', ').join(names)}."
            return " ".join([found, *self.doubts[:1]])
        if self.stopped:
            return "Unknown: the sampler could not be tested."
        if self.doubts:
            return f"Too little to tell. {self.doubts[0]}"
        untested = f" That does not cover {' or '.join(self.untested)}." if self.untested else ""
        if self.unsupported:
            untested += f" Not tested: {plural(len(self.unsupported), 'setting')} that it lacks."
        if not self.presets:
            return f"Correct, though its conventions are a mixture that no single engine has.{untested}"
        return f"Correct. It agrees with {', '.join(self.presets)}.{untested}"

    def sections(self) -> list[Section]:
        sections: list[Section] = [bug.details() for bug in self.bugs]
        if self.stopped:
            sections.append(Details("It stopped here:", self.stopped.evidence()))
        if self and not self.presets:
            sides = [("", f"{name}: as {', '.join(engines) or 'none'}") for name, engines in self.conventions.items()]
            sections.append(Details("Where engines differ:", sides))
        lacking = [f"Not supported, so not tested: {', '.join(self.unsupported)}."] if self.unsupported else []
        return [*sections, [*lacking, *self.notes]]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "presets": self.presets,
            "alternatives": self.alternatives,
            "conventions": self.conventions,
            "unexplained": self.unexplained and self.unexplained.to_dict(),
            "problem": self.problem,
            "unsupported": self.unsupported,
            "untested": self.untested,
            "error_rate": self.error_rate,
            "needs": next(iter(self.doubts), None),
        }
