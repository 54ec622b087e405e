"""The report on a prompt's ids."""

from dataclasses import dataclass
from typing import Any, Literal

from playground.diagnosis.prompts.difference import TokenPair, token_pairs
from playground.diagnosis.report import Report, Section, Table, Verdict
from playground.lazy import lazy
from playground.models import Tokenizer
from playground.models.readers import common_length
from playground.sampling.formatting import plural

PLAIN_ON_A_CHAT_MODEL = (
    "The prompt is plain text, and this model has a chat template. If the model should answer it and not continue it, "
    "the template is missing."
)
#: Runs of equal tokens are printed with this many at each end.
_CONTEXT_ROWS = 8


@dataclass(frozen=True, repr=False, kw_only=True)
class PromptReport(Report):
    tokenizer: Tokenizer
    ids: list[int]
    expected: list[int]
    #: What `expected` comes from.
    source: Literal["the tokenizer", "the chat template", "the model's config"]
    #: The ids are plain text for a chat model, and nobody said whether that is meant.
    may_lack_template: bool = False
    #: The user said what the ids should be: the text that they spell, or that it has no chat template.
    is_given: bool = False
    #: How many ids on the left and on the right were taken for padding.
    padding: tuple[int, int] = (0, 0)

    @lazy
    def rows(self) -> list[TokenPair]:
        return list(token_pairs(self.tokenizer, self.ids, self.expected))

    @property
    def is_right(self) -> bool:
        """Whether or not a chat template belongs round them."""
        return self.ids == self.expected and not self.doubts

    @property
    def verdict(self) -> Verdict:
        if self.bugs:
            return "bug"
        return "correct" if self.is_right and not self.may_lack_template else "unknown"

    @property
    def summary(self) -> str:
        if self.bugs:
            return " ".join(bug.cause for bug in self.bugs)
        if self.doubts:
            return f"Too little to tell. {self.doubts[0]}"
        if self.ids != self.expected:
            place = common_length(self.ids, self.expected)
            return f"The ids part from those of {self.source} at position {place}, and no known mistake explains it."
        if self.may_lack_template:
            return f"The ids are those that the tokenizer gives. {PLAIN_ON_A_CHAT_MODEL}"
        apart = ", apart from padding" if any(self.padding) else ""
        return f"Correct: {self.source} gives the same {plural(len(self.ids) - sum(self.padding), 'id')}{apart}."

    def shown_rows(self) -> list[TokenPair | None]:
        """The rows near an end or a difference. None stands for the equal rows that are left out."""
        marks = [0, len(self.rows) - 1, *(place for place, row in enumerate(self.rows) if row.fed != row.expected)]
        near = {mark + offset for mark in marks for offset in range(-_CONTEXT_ROWS, _CONTEXT_ROWS + 1)}
        return [
            row if place in near else None
            for place, row in enumerate(self.rows)
            if not near.isdisjoint((place, place - 1))
        ]

    def sections(self) -> list[Section]:
        headers = ["", "", "yours", "", f"from {self.source}", ""]
        rows = [row.cells() if row else ["", "...", "", "", "", ""] for row in self.shown_rows()]
        table = Table(headers, rows, "{:1} {:>5}{:>7} {:<22} {:>6} {}")
        return [table, *(bug.details() for bug in self.bugs), self.notes]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "ids": self.ids,
            "expected": self.expected,
            "rows": [vars(row) for row in self.rows],
            "source": self.source,
            "may_lack_template": self.may_lack_template,
            "padding": self.padding,
            "doubt": next(iter(self.doubts), None),
        }
