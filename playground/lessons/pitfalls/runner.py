"""Running a lesson's right and wrong code on a model, and saying why the two charts agree when they do."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from playground.errors import PlaygroundError
from playground.lessons.pitfalls.content import prose_of
from playground.lessons.pitfalls.loop import GeneratedText, Loop
from playground.lessons.pitfalls.record import Lesson, Pitfall, Variant
from playground.lessons.pitfalls.registry import find_pitfall
from playground.lessons.pitfalls.trial import NOTICEABLE, ROUNDING, Trial, TrialSide
from playground.lessons.requirements import why_unsuited
from playground.models import Model
from playground.sampling import Settings
from playground.sampling.formatting import percent
from playground.sampling.settings import SPECS
from playground.sampling.values import Number, OneOf

SideName = Literal["right", "wrong"]
SIDES: tuple[SideName, SideName] = ("right", "wrong")
#: Given a key and a function that runs the model, returns the function's result, perhaps from an earlier call.
GetOrCompute = Callable[[tuple[object, ...], Callable[[], Any]], Any]
#: What shows most pitfalls. The others' prose has a section "Prompt".
_ANY_PROMPT = "Try one that can go on in many ways, such as the start of a story."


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
    """Why there is next to no difference to see in the charts."""

    #: "off" means that the stage which has the bug is switched off.
    by: Literal["off", "settings", "prompt", "model"]
    why: str
    #: The catalogue's name of a model that shows it.
    shown_by: str | None = None
    #: The nearest choices that show it on this model.
    shown_with: LessonSetup | None = None
    #: What to add if the texts show nothing either.
    advice: str = ""


@dataclass(frozen=True)
class LessonRunner:
    model: Model
    remember: GetOrCompute = lambda key, compute: compute()

    def obstacle(self, setup: LessonSetup) -> NothingToSee | None:
        """Why this model cannot run the lesson at all."""
        lacks = (self.model.info.missing.get(ability) for ability in setup.lesson.needs)
        if reason := why_unsuited(self.model, setup.lesson.has_source) or next(filter(None, lacks), None):
            return NothingToSee("model", f"This model cannot run the lesson. {reason}", setup.lesson.shown_by)
        return None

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


def why_no_difference(runner: LessonRunner, setup: LessonSetup, trial: Trial) -> NothingToSee | None:
    """None if the charts differ, or if the lesson is that they do not.

    A cause is named only if changing it, and nothing else, makes the charts differ.
    """
    lesson, own = setup.lesson, setup.reset()
    advice = " ".join(prose_of(setup.pitfall.id).prompt.split()) or _ANY_PROMPT
    if unfit := lesson.unfit(trial):
        if why := lesson.why_hidden(trial):
            return NothingToSee("model", f"This model hides it. {why}", lesson.shown_by)
        with_own_prompt = replace(setup, prompt=own.prompt) if setup.prompt != own.prompt else None
        return NothingToSee("prompt", f"{unfit} {advice}", None, with_own_prompt)
    share = lesson.damage(trial).share
    if lesson.harmless or lesson.is_fixed(trial) or share >= NOTICEABLE:
        return None
    tried: list[LessonSetup] = [setup]
    agree = "the charts agree" if share < ROUNDING else "the charts nearly agree"
    for suspect in _suspects(setup, agree, advice):
        if suspect.shown_with is not None and suspect.shown_with not in tried:
            tried.append(suspect.shown_with)
            if (_damage(runner, suspect.shown_with) or 0) >= NOTICEABLE:
                return suspect
    own_share = share if setup == own else _damage(runner, own)
    if own_share is None:  # That proves nothing about the model.
        return NothingToSee("prompt", f"With this prompt and these settings, {agree}.", advice=advice)
    why = lesson.why_hidden(trial) or f"Even on the lesson's own prompt, they differ by only {percent(own_share)}."
    hidden = NothingToSee("model", f"On this model {agree}. {why}", lesson.shown_by)
    if dial := lesson.dial:
        for end in (replace(setup, amount=dial.low), replace(setup, amount=dial.high)):
            if (_damage(runner, end) or 0) >= NOTICEABLE:
                drag = f"Drag “{dial.label}” to {end.amount} to see a difference."
                return replace(hidden, shown_with=end, advice=drag)
    return hidden


def _suspects(setup: LessonSetup, agree: str, advice: str) -> Iterator[NothingToSee]:
    """Each thing that the visitor may have changed, smallest first, with the setup that takes it back."""
    own, lesson = setup.reset(), setup.lesson
    for name in lesson.sliders:
        at = f"With {SPECS[name].label} at {getattr(setup.settings, name):g}"
        restored = replace(setup, settings=setup.settings.replace(**{name: getattr(own.settings, name)}))
        if setup.settings.is_on(name):
            yield NothingToSee("settings", f"{at}, {agree}.", None, restored)
        else:
            missed = "" if setup.pitfall.kind == "surprise" else "A test at this value would miss the bug."
            yield NothingToSee("off", f"{at} that stage is off, so {agree}.", None, restored, missed)
    if lesson.dial:
        why = f"With “{lesson.dial.label}” at {setup.amount}, {agree}."
        yield NothingToSee("settings", why, None, replace(setup, amount=own.amount))
    # The visitor's own value of the lesson's slider comes first, since it may be all that shows the bug on this model.
    amounts = (setup.amount, own.amount)
    for amount in amounts:
        why = f"With these settings, {agree}."
        yield NothingToSee("settings", why, None, replace(setup, settings=own.settings, amount=amount))
    yield NothingToSee("prompt", f"With this prompt, {agree}.", None, replace(setup, prompt=own.prompt), advice)
    for amount in amounts:
        why = f"With this prompt and these settings, {agree}."
        yield NothingToSee("prompt", why, None, replace(own, amount=amount), f"The prompt matters too. {advice}")


def _damage(runner: LessonRunner, setup: LessonSetup) -> float | None:
    """None if the model cannot take this setup, as when the lesson's own prompt is too long for it."""
    try:
        trial = runner.trial(setup)
    except PlaygroundError:
        return None
    return 0.0 if setup.lesson.unfit(trial) else setup.lesson.damage(trial).share
