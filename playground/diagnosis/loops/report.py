"""What the checks of a watched loop have found so far, and the report on it."""

from dataclasses import dataclass, field
from typing import Any

from playground.diagnosis.report import Finding, Report, Section, Verdict
from playground.sampling.formatting import plural

#: Ends each doubt that only the loop's author can settle.
IF_NOT_FORCED = "If your loop chooses every token after the prompt from the logits, pass forces_tokens=False to watch."


@dataclass
class CheckResults:
    """Each pitfall and each kind of doubt is kept once, as it first appeared."""

    bugs: dict[str, Finding] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    checked: set[str] = field(default_factory=set)
    #: Checks that some call escaped, with the reason. They do not count as made, however many other calls they passed.
    skipped: dict[str, str] = field(default_factory=dict)

    def add_bug(self, name: str, call: int, cause: str, fed: str, expected: str, fix: str = "") -> None:
        if name not in self.bugs or call < (self.bugs[name].call or 0):
            self.bugs[name] = Finding.of(name, cause, fed, expected, call=call, fix=fix)

    def add_doubt(self, kind: str, sentence: str) -> None:
        self.doubts.setdefault(kind, sentence)

    def skip(self, check: str, reason: str) -> None:
        self.skipped.setdefault(check, reason)

    def copy(self) -> "CheckResults":
        return CheckResults(dict(self.bugs), dict(self.doubts), set(self.checked), dict(self.skipped))


@dataclass(frozen=True, repr=False, kw_only=True)
class LoopReport(Report):
    calls: int

    @property
    def verdict(self) -> Verdict:
        return "bug" if self.bugs else "unknown" if self.doubts or not self.checked else "correct"

    @property
    def summary(self) -> str:
        calls = plural(self.calls, "call")
        if self.bugs:
            return f"{plural(len(self.bug_names), 'bug')} found in {calls}: {', '.join(self.bug_names)}."
        if not self.checked:
            return " ".join([f"Unknown: nothing was checked in {calls}.", *self.doubts[:1]])
        if self.doubts:
            return f"Unknown: no bug was found in {calls}, but not everything could be checked."
        return f"Correct in {calls}, as far as these go: {', '.join(self.checked)}."

    def sections(self) -> list[Section]:
        doubts = self.doubts if self.bugs or self.checked else self.doubts[1:]  # The summary has the first.
        return [*(bug.details() for bug in self.bugs), doubts, self.notes]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"calls": self.calls, "doubts": self.doubts, "checked": self.checked}
