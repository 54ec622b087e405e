"""A lesson, as it is read from its file. docs/lessons.md describes the format."""

from collections.abc import Mapping
from dataclasses import dataclass

from playground.lessons.basics.question import Question
from playground.sampling import Settings

PANELS = ("tokens", "softmax", "candidates", "draw", "text")
FORMULAS = (
    *("tokens", "softmax", "greedy", "draw", "temperature", "top_k", "top_p", "min_p"),
    *("repetition_penalty", "frequency_penalty", "presence_penalty"),
)


@dataclass(frozen=True)
class Goal:
    """One condition of a challenge: a measure or a slider must lie between two values, both included."""

    name: str
    low: float | None
    high: float | None

    def is_met(self, value: float) -> bool:
        return (self.low is None or value >= self.low) and (self.high is None or value <= self.high)


@dataclass(frozen=True, kw_only=True)
class MarkdownLesson:
    id: str
    title: str
    #: The name of the model that it was written for.
    model: str | None
    prompt: str
    chat: bool
    settings: Settings
    #: Where each of `OWN_SLIDERS` that it uses starts.
    starts: Mapping[str, float]
    controls: tuple[str, ...]
    panels: tuple[str, ...]
    formulas: tuple[str, ...]
    #: The challenge is solved when all are met.
    goals: tuple[Goal, ...]

    # The rest is Markdown.
    text: str
    question: Question | None
    challenge: str
    hint: str
