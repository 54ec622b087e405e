"""What every diagnosis returns: a verdict, its findings, what was tested and what was not.

A tool's subclass adds its own data, words its summary and lists its sections. This file prints those sections as text,
and `views/notebook.py` as HTML.
"""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, Self

from playground.displayed import Displayed
from playground.lessons.pitfalls import PITFALLS

#: `compare` says "agree" and "differ" where the other tools say "correct" and "bug".
Verdict = Literal["correct", "bug", "unknown", "inconclusive", "agree", "differ"]

#: Where `logit-playground` serves the lessons, unless it is told otherwise.
_LESSONS = "http://127.0.0.1:7860/?lesson="
#: The most numbers that are printed in one list.
_MOST_NUMBERS = 64
#: Of a long list of tokens, this many are shown at each end.
_ENDS = 5


@dataclass(frozen=True)
class Details:
    """A title over values. A value's name may be empty."""

    title: str
    rows: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    #: The format string that makes a line of text from a row.
    line: str


#: A list holds paragraphs.
Section = list[str] | Details | Table


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong. It need not be a known pitfall."""

    #: A sentence on the form that the bug takes here. Empty if only its effect is known.
    cause: str = ""
    _: KW_ONLY
    #: The pitfall that fits, if one does.
    id: str | None = None
    fix: str = ""
    #: Where it shows: a loop's first bad call, counted from 1; a position; a server's setting; or a sampler's input.
    call: int | None = None
    position: int | None = None
    setting: str | None = None
    input: dict[str, Any] | None = None
    #: The graph's input that a loop fed wrongly, such as "position_ids".
    input_name: str | None = None
    #: The text that the model really read, where that is not the loop's own.
    read: str | None = None
    #: What was seen and what was expected: in words, or for a sampler's input, a probability for each token.
    actual: str | list[float] | None = ""
    expected: str | list[float] = ""
    #: A clause that says how those two differ, and nothing of the cause.
    symptom: str = ""
    #: How to read `actual`, or why it is None.
    remark: str = ""

    @classmethod
    def of(
        cls, pitfall: str, cause: str, fed: str = "", expected: str = "", *, call: int | None = None, fix: str = ""
    ) -> Self:
        """A known pitfall in a decode loop or its prompt. Without `fix`, it has the pitfall's own."""
        return cls(cause, id=pitfall, fix=fix or PITFALLS[pitfall].fix, call=call, actual=fed, expected=expected)

    @property
    def fed(self) -> str:
        """What was seen in a loop is what it fed."""
        return self.actual if isinstance(self.actual, str) else ""

    @property
    def title(self) -> str:
        if self.id:
            return PITFALLS[self.id].title
        return f"Wrong {self.input_name}" if self.input_name else "No known pitfall"

    @property
    def lesson(self) -> str | None:
        return _LESSONS + self.id if self.id else None

    @property
    def report(self) -> str | None:
        """A public report of the same pitfall."""
        return PITFALLS[self.id].report if self.id else None

    def to_dict(self) -> dict[str, Any]:
        """The cause's fields if there is one, and those of the evidence. A number that is not finite is None."""
        names = ["id", "title", "cause", "fix", "lesson", "report"] if self.cause else []
        if self.input is None:
            names += ["call", "fed", "expected"]
        else:
            names += ["setting", "input", "expected", "remark", "symptom"]
        names += [name for name in ("position", "setting", "input_name", "read") if getattr(self, name) is not None]
        document = {name: getattr(self, name) for name in names}
        if not isinstance(self.actual, str):
            document["actual"] = self.actual and [value if math.isfinite(value) else None for value in self.actual]
        return document

    def details(self) -> Details:
        rows = [("", self.cause), ("seen", self.symptom), *self.evidence(), ("fix", self.fix), ("lesson", self.lesson)]
        title = f"{self.id}: {self.title}" if self.id else self.title
        return Details(title, [(name, value) for name, value in rows if value])

    def evidence(self) -> list[tuple[str, str]]:
        """Where it shows, what was seen there and what was expected, by name."""
        places = {"call": self.call, "position": self.position, "setting": self.setting, "input": self.input_name}
        rows = [(name, str(place)) for name, place in places.items() if place is not None]
        actual = f"{_printed(self.actual)} {self.remark}".strip()
        if self.input is None:
            return [*rows, ("fed", actual), ("expected", _printed(self.expected)), ("read", self.read or "")]
        given = self.input
        if len(given["logits"]) > _MOST_NUMBERS:
            given = given | {"logits": f"{len(given['logits']):,} numbers, which the JSON report holds"}
        return [*rows, ("input", json.dumps(given)), ("expected", _printed(self.expected)), ("actual", actual)]


@dataclass(frozen=True, repr=False, kw_only=True)
class Report(Displayed, ABC):
    """True only if the check passed, so that a test can be `assert report`."""

    bugs: list[Finding] = field(default_factory=list)
    #: Why finding no bug would prove too little, and what would settle it. Any of these rules out a pass.
    doubts: list[str] = field(default_factory=list)
    #: What was tested, where the tool has separate checks.
    checked: list[str] = field(default_factory=list)
    #: What a pass does not cover.
    untested: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    @abstractmethod
    def verdict(self) -> Verdict: ...

    @property
    @abstractmethod
    def summary(self) -> str: ...

    @abstractmethod
    def sections(self) -> list[Section]:
        """What is shown after the summary."""

    @property
    def findings(self) -> Sequence[Finding | str]:
        """The bugs, except that `compare` gives sentences under this name."""
        return self.bugs

    @property
    def pitfalls(self) -> list[str]:
        return list(dict.fromkeys(bug.id for bug in self.bugs if bug.id))

    @property
    def bug_names(self) -> list[str]:
        """For a summary: each pitfall once, and every bug that has no id."""
        names = {
            bug.id or place: bug.id or (f"wrong {bug.input_name}" if bug.input_name else "one with no name")
            for place, bug in enumerate(self.bugs)
        }
        return list(names.values())

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "pitfalls": self.pitfalls,
            "summary": self.summary,
            "findings": [bug.to_dict() for bug in self.bugs],
            "notes": self.notes,
        }

    def __bool__(self) -> bool:
        return self.verdict in ("correct", "agree") and not self.bugs

    def __repr__(self) -> str:
        return "\n\n".join([self.summary, *("\n".join(_lines(section)) for section in self.sections() if section)])


def _lines(section: Section) -> list[str]:
    match section:
        case Details(title, rows):
            return [title, *(f"  {name:<10}{value}" if name else f"  {value}" for name, value in rows)]
        case Table(headers, rows, line):
            return [line.format(*row).rstrip() for row in (headers, *rows) if any(row)]
    return section


def _printed(value: str | list[float] | None) -> str:
    if not isinstance(value, list):
        return value or ""
    more = ", ..." if len(value) > _MOST_NUMBERS else ""
    return f"[{', '.join(f'{number:.4g}' for number in value[:_MOST_NUMBERS])}{more}]"


def listed(items: Sequence[object]) -> str:
    """In brackets, without the middle of a long list."""
    shown = [*items[:_ENDS], "...", *items[-_ENDS:]] if len(items) > 2 * _ENDS + 1 else items
    return f"[{', '.join(map(str, shown))}]"


def capitalised(clause: str) -> str:
    return clause[0].upper() + clause[1:]
