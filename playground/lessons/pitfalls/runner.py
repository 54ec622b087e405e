"""Running a lesson's right and wrong code on a model."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

from playground.errors import PlaygroundError
from playground.lessons.pitfalls.loop import GeneratedText, Loop
from playground.lessons.pitfalls.record import Lesson, Pitfall, Variant
from playground.lessons.pitfalls.registry import find_pitfall
from playground.lessons.pitfalls.trial import Trial, TrialSide
from playground.sampling import Settings
from playground.sampling.values import Number, OneOf

if TYPE_CHECKING:
    from playground.models import Model

SideName = Literal["right", "wrong"]
SIDES: tuple[SideName, SideName] = ("right", "wrong")
#: Given a key and a function that runs the model, returns the function's result, perhaps from an earlier call.
GetOrCompute = Callable[[tuple[object, ...], Callable[[], Any]], Any]


@dataclass(frozen=True)
class LessonSetup:
    """A lesson, with the visitor's choices."""

    pitfall: Pitfall
    variant: Variant
    prompt: str
    settings: Settings
    amount: int

    @classmethod
    def of(
        cls,
        name: str,
        variant: str | None = None,
        prompt: str | None = None,
        values: Mapping[str, Any] | None = None,
        amount: int | None = None,
    ) -> Self:
        """Whatever is left out is as the lesson has it. `values` holds the seed and the lesson's sliders."""
        pitfall = find_pitfall(name)
        lesson, variants = pitfall.lesson, {variant.name: variant for variant in pitfall.taught_variants}
        chosen = variants[OneOf(tuple(variants)).check("variant", variant)] if variant else pitfall.variants[0]
        movable = ("seed", *lesson.sliders)
        for setting in values or ():
            if setting not in movable:
                raise PlaygroundError(f"This lesson has no setting {setting[:80]!r}. It has {', '.join(movable)}.")
        settings = (chosen.settings or lesson.settings).replace(**{"seed": lesson.seed, **(values or {})})
        return cls(pitfall, chosen, lesson.prompt if prompt is None else prompt, settings, _amount(lesson, amount))

    @property
    def lesson(self) -> Lesson:
        return self.pitfall.lesson

    def reset(self) -> Self:
        return self.of(self.pitfall.id, self.variant.name)


def _amount(lesson: Lesson, amount: int | None) -> int:
    dial = lesson.dial
    if dial is None:
        return 0
    return dial.start if amount is None else int(Number(dial.low, dial.high, whole=True).check(dial.label, amount))


@dataclass(frozen=True)
class NothingToSee:
    """Why there is next to no difference to see."""

    #: "off" means that the stage which has the bug is switched off.
    by: Literal["off", "settings", "prompt", "model"]
    why: str
    #: The catalogue's name of a model that shows it.
    shown_by: str | None = None
    #: The nearest choices that show it on this model.
    shown_with: LessonSetup | None = None


@dataclass(frozen=True)
class LessonRunner:
    model: "Model"
    remember: GetOrCompute = lambda key, compute: compute()

    def obstacle(self, setup: LessonSetup) -> NothingToSee | None:
        """Why this model cannot run the lesson at all."""
        reason = self.model.info.missing.get(setup.lesson.needs) if setup.lesson.needs else None
        if self.model.tokenizer.is_ids_only:
            reason = "It has no tokenizer, and the lessons start from text."
        if not self.model.can("graph"):
            reason = "It runs on a server, and the lessons need its own logits and calls. Choose a local model."
        return (
            NothingToSee("model", f"This model cannot run the lesson. {reason}", setup.lesson.shown_by)
            if reason
            else None
        )

    def trial(self, setup: LessonSetup) -> Trial:
        """Both sides at the prompt's end. Only a new prompt or variant runs the model; a slider never does."""
        return Trial(self.model, setup.settings, self._side(setup, "right"), self._side(setup, "wrong"))

    def stream(self, setup: LessonSetup, which: SideName) -> Iterator[GeneratedText]:
        """One side's text, after each token."""
        return self.loop(setup, which).stream(setup.prompt, setup.lesson.chat, setup.settings, setup.lesson.new_tokens)

    def text(self, setup: LessonSetup, which: SideName) -> GeneratedText:
        *_, text = self.stream(setup, which)
        return text

    def loop(self, setup: LessonSetup, which: SideName) -> Loop:
        code = setup.variant.fixed_code if which == "right" else setup.variant.code
        if issubclass(code, Loop):
            return code(self.model, setup.amount)
        return setup.lesson.loop(self.model, setup.amount, code)

    def _side(self, setup: LessonSetup, which: SideName) -> TrialSide:
        loop, arguments = self.loop(setup, which), (setup.prompt, setup.lesson.chat)
        reading = self.remember(("reading", type(loop), *arguments), lambda: loop.read(*arguments))
        return TrialSide(loop, reading, loop.sample(reading, setup.settings))
