"""The verdict on a decode loop, as a value, as JSON and as text."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from playground.diagnosis.doctor.report import Verdict
from playground.displayed import Displayed
from playground.lessons.pitfalls import PITFALLS
from playground.sampling.formatting import plural

#: Where `logit-playground` serves the lessons, unless it is told otherwise.
_LESSONS = "http://127.0.0.1:7860/?lesson="
#: Of a long list, this many items are shown at each end.
_ENDS = 5


@dataclass(frozen=True)
class LoopFinding:
    id: str
    title: str
    #: The form that the bug takes here.
    cause: str
    fix: str
    lesson: str
    report: str | None
    #: The first bad call, counted from 1. None if no calls were watched.
    call: int | None = None
    #: What was fed, and what should have been.
    fed: str = ""
    expected: str = ""

    @classmethod
    def of(
        cls, name: str, cause: str, fed: str = "", expected: str = "", *, call: int | None = None, fix: str = ""
    ) -> Self:
        bug = PITFALLS[name]
        return cls(name, bug.title, cause, fix or bug.fix, _LESSONS + name, bug.report, call, fed, expected)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def lines(self) -> list[str]:
        rows = {"call": self.call, "fed": self.fed, "expected": self.expected, "fix": self.fix, "lesson": self.lesson}
        details = [self.cause, *(f"{name:<10}{value}" for name, value in rows.items() if value)]
        return [f"{self.id}: {self.title}", *(f"  {line}" for line in details)]


@dataclass(frozen=True, repr=False)
class LoopReport(Displayed):
    """True if the loop is correct, so that a test can be `assert session.report()`."""

    calls: int
    findings: list[LoopFinding] = field(default_factory=list)
    #: What could not be seen, or may be either a bug or meant. Any of these rules out "correct".
    doubts: list[str] = field(default_factory=list)
    #: The checks that were made.
    checked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def pitfalls(self) -> list[str]:
        return ids_of(self.findings)

    @property
    def verdict(self) -> Verdict:
        return "bug" if self.findings else "unknown" if self.doubts or not self.checked else "correct"

    @property
    def summary(self) -> str:
        calls = plural(self.calls, "call")
        if self.findings:
            return f"{plural(len(self.pitfalls), 'bug')} found in {calls}: {', '.join(self.pitfalls)}."
        if not self.checked:
            return " ".join([f"Unknown: nothing was checked in {calls}.", *self.doubts[:1]])
        if self.doubts:
            return f"Unknown: no bug was found in {calls}, but not everything could be checked."
        return f"Correct in {calls}, as far as these go: {', '.join(self.checked)}."

    def to_dict(self) -> dict[str, Any]:
        return {"verdict": self.verdict, "pitfalls": self.pitfalls, "summary": self.summary} | asdict(self)

    def __bool__(self) -> bool:
        return self.verdict == "correct"

    def __repr__(self) -> str:
        doubts = self.doubts if self.findings or self.checked else self.doubts[1:]  # The summary has the first.
        blocks = [[self.summary], *(finding.lines() for finding in self.findings), doubts, self.notes]
        return "\n\n".join("\n".join(block) for block in blocks if block)


def ids_of(findings: Iterable[LoopFinding]) -> list[str]:
    return list(dict.fromkeys(finding.id for finding in findings))


def listed(items: Sequence[object]) -> str:
    """In brackets, without the middle of a long list."""
    shown = [*items[:_ENDS], "...", *items[-_ENDS:]] if len(items) > 2 * _ENDS + 1 else items
    return f"[{', '.join(map(str, shown))}]"
