"""What is known about one pitfall. The lessons, the doctor and the Explore tab all read these records."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from playground.lessons.pitfalls.loop import Loop
from playground.lessons.pitfalls.pieces import Piece
from playground.lessons.pitfalls.trial import Damage, EvidenceTable, Trial, TrialSide, probability_moved
from playground.sampling import Settings

PitfallKind = Literal["sampler", "loop", "surprise"]

_COOL = Settings(temperature=0.7)
STORY = "The lighthouse keeper climbed the stairs and"
# Names in the catalogue.
CHAT_MODEL = "SmolLM2-135M-Instruct"
GPT2_MODEL = "distilgpt2"
LARGE_LOGITS_MODEL = "pythia-70m"
TRANSLATION_MODEL = "t5-small"


@dataclass(frozen=True)
class Probe:
    """The smallest input that shows a sampler bug, with probabilities worked out by hand to three places."""

    logits: tuple[float, ...]
    settings: Settings
    right: tuple[float, ...]
    wrong: tuple[float, ...]
    history: tuple[int, ...] = ()
    #: Settings that the pasted probe passes although they are at their off values.
    explicit: tuple[str, ...] = ()
    #: No single step shows the bug. `right` and `wrong` are the tokens' shares of one long text, largest first.
    over_steps: bool = False


#: For a pitfall outside the sampler. Its probe needs a model, and is written out in its lesson's Markdown.
NO_PROBE = Probe((), Settings(), (), ())


@dataclass(frozen=True)
class Variant:
    """One way of making the mistake."""

    name: str
    description: str
    #: A direct subclass of the correct code.
    code: type[Piece]
    probe: Probe = NO_PROBE
    #: The settings that make this variant show, where the lesson's own do not.
    settings: Settings | None = None
    #: Whether the lesson offers it. Either way `faulty_hooks` takes a sampler bug's variant.
    taught: bool = True

    @property
    def fixed_code(self) -> type[Piece]:
        return self.code.__bases__[0]


class Form(NamedTuple):
    """A way of making the mistake that diagnosis looks for. It needs no id, probe or readable diff."""

    description: str
    code: type[Piece]


def forms_of(base: type[Piece], method: str, rules: Mapping[str, Callable[..., Any]]) -> tuple[Form, ...]:
    """For each description, the correct code with that rule in place of one of its methods."""
    return tuple(Form(description, type(base.__name__, (base,), {method: rule})) for description, rule in rules.items())


@dataclass(frozen=True)
class LessonSlider:
    """A lesson's slider for something that is not a sampler setting. The lesson's loop reads it as `amount`."""

    label: str
    help: str
    low: int
    high: int
    start: int
    #: It applies to the right side too. Otherwise it is the size of the mistake, on the wrong side only.
    both_sides: bool = False
    #: The value at which there is no mistake left.
    right_at: int | None = None


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """How to make a pitfall show. The prose is in assets/lessons/<id>.md."""

    prompt: str = STORY
    chat: bool = False
    #: The prompt is the source of an encoder-decoder.
    has_source: bool = False
    settings: Settings = _COOL
    #: Before changing it, read the texts that the new seed writes: they go on a projector.
    seed: int = 7
    #: The settings that the visitor can move.
    sliders: tuple[str, ...] = ("temperature",)
    dial: LessonSlider | None = None
    #: Its place in the course, from 1. The rest are the reference.
    course: int | None = None
    #: The decode loop in which a sampler bug runs.
    loop: type[Loop] = Loop
    new_tokens: int = 24
    #: The abilities that it needs, of those that not every model has.
    needs: tuple[Literal["positions", "cache", "graph"], ...] = ()

    #: `{amount}` stands for the dial's value.
    sides: tuple[str, str] = ("Without the bug", "With the bug")
    #: What the bars measure.
    axis: str = "probability"
    #: Chart on a log scale, with the line 1/V.
    against_uniform: bool = False
    label: Callable[[TrialSide, int], str] = TrialSide.token_label
    table: Callable[[Trial], EvidenceTable] | None = None
    shows_logprob: bool = False
    damage: Callable[[Trial], Damage] = probability_moved
    #: The two sides agree, and that is the lesson.
    harmless: bool = False

    #: Why the prompt gives the charts nothing true to show, or None if it does.
    unfit: Callable[[Trial], str | None] = lambda trial: None
    #: Why a model hides the bug, or None if that is not the reason.
    why_hidden: Callable[[Trial], str | None] = lambda trial: None
    shown_by: str = CHAT_MODEL

    def is_fixed(self, trial: Trial) -> bool:
        """Whether the lesson's slider is at the value that removes the mistake."""
        return self.dial is not None and trial.wrong.loop.amount == self.dial.right_at


@dataclass(frozen=True, kw_only=True)
class Pitfall:
    id: str
    title: str
    #: One sentence.
    fix: str
    #: The address of a public report.
    report: str | None = None
    #: It looks like a bug, and is none.
    is_surprise: bool = False
    #: The first is the one that the plain id means.
    variants: tuple[Variant, ...]
    #: More forms that it takes in real code.
    other_forms: tuple[Form, ...] = ()
    #: For a sampler bug: the doctor's groups of probes that may be the first to show it, from `probing/probes.py`.
    revealed_by: tuple[str, ...] = ()
    #: Among the pitfalls that one group reveals, those with a lower rank are tried, and reported, first.
    search_rank: int = 0
    lesson: Lesson = Lesson()

    @property
    def kind(self) -> PitfallKind:
        return "surprise" if self.is_surprise else "loop" if issubclass(self.variants[0].code, Loop) else "sampler"

    @property
    def forms(self) -> tuple[Form, ...]:
        return *(Form(variant.description, variant.code) for variant in self.variants), *self.other_forms

    @property
    def probe(self) -> Probe:
        return self.variants[0].probe

    @property
    def taught_variants(self) -> tuple[Variant, ...]:
        return tuple(variant for variant in self.variants if variant.taught)

    @property
    def variant_ids(self) -> Mapping[str, Variant]:
        """By the ids that `faulty_hooks` takes, which have the form "pitfall:variant"."""
        return {f"{self.id}:{variant.name}": variant for variant in self.variants}
