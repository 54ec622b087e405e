"""A lesson, as it is read from its file. docs/lessons.md describes the format."""

from collections.abc import Mapping
from dataclasses import dataclass

from playground.lessons.basics.question import Question
from playground.sampling import Settings
from playground.sampling.presets import WINDOWED_PENALTIES
from playground.sampling.settings import SPECS
from playground.sampling.values import Number

PANELS = ("tokens", "softmax", "candidates", "draw", "text")
FORMULAS = (
    *("tokens", "softmax", "greedy", "draw", "temperature", "top_k", "top_p", "min_p"),
    *WINDOWED_PENALTIES,
)


@dataclass(frozen=True)
class OwnSlider:
    """A slider for something that is not a sampler setting."""

    label: str
    help: str
    range: Number
    step: float
    start: float


OWN_SLIDERS: Mapping[str, OwnSlider] = {
    "boost": OwnSlider(
        "added to one logit", "It moves the token marked “slider”, and no other.", Number(-5, 5), step=0.05, start=0
    ),
    "steps": OwnSlider(
        "tokens written", "The chart shows the choice that comes next.", Number(0, 40, whole=True), step=1, start=0
    ),
    "random_number": OwnSlider(
        "random number", "A computer rolls it. Here you may choose.", Number(0, 0.999), step=0.001, start=0.5
    ),
}
#: The settings that have a slider and act on a single step. The searches' settings do not.
SETTING_SLIDERS = tuple(name for name, spec in SPECS.items() if spec.slider and (spec.stage or spec.tunes))
CONTROLS = ("prompt", "seed", *OWN_SLIDERS, *SETTING_SLIDERS)


def control_label(name: str) -> str:
    return OWN_SLIDERS[name].label if name in OWN_SLIDERS else SPECS[name].label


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
