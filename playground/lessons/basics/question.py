"""A lesson's opening question, and the answers that a class can vote for."""

import re
from dataclasses import dataclass
from typing import Self

_CHOICE = re.compile(r"^[-*] \[([ xX])\] +(.+(?:\n +\S.*)*)\n?", re.MULTILINE)


@dataclass(frozen=True)
class Question:
    """Every text is Markdown."""

    text: str
    answer: str
    choices: tuple[str, ...] = ()
    #: The places of the right choices. A question of opinion has none.
    right: tuple[int, ...] = ()

    @classmethod
    def parse(cls, question: str, answer: str) -> Self:
        """The choices are a task list in the question, with `[x]` at the right one."""
        found = _CHOICE.findall(question)
        choices = tuple(" ".join(text.split()) for _, text in found)
        right = tuple(place for place, (mark, _) in enumerate(found) if mark != " ")
        return cls(_CHOICE.sub("", question).strip(), answer, choices, right)
