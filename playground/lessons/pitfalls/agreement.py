"""Why a lesson's two sides agree. A cause is named only if changing it, and nothing else, makes them differ."""

from collections.abc import Iterator
from dataclasses import replace

from playground.errors import PlaygroundError
from playground.lessons.pitfalls.prose import prose_of
from playground.lessons.pitfalls.runner import LessonRunner, LessonSetup, NothingToSee
from playground.lessons.pitfalls.trial import Trial
from playground.sampling.formatting import percent
from playground.sampling.settings import SPECS

#: Damage below this would go unseen on a chart.
NOTICEABLE = 0.02
#: Two ways to the same answer differ by less than this.
ROUNDING = 1e-9
#: What shows most pitfalls. The others' prose has a section "Prompt".
_ANY_PROMPT = "Try one that can go on in many ways, such as the start of a story."


def why_no_difference(runner: LessonRunner, setup: LessonSetup, trial: Trial) -> NothingToSee | None:
    """None if there is a difference to see, or if the lesson is that there is none."""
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
    agree = "the two sides agree" if share < ROUNDING else "the two sides nearly agree"
    for suspect in _suspects(setup, agree, advice):
        if suspect.shown_with is not None and suspect.shown_with not in tried:
            tried.append(suspect.shown_with)
            if (_damage(runner, suspect.shown_with) or 0) >= NOTICEABLE:
                return suspect
    own_share = share if setup == own else _damage(runner, own)
    if own_share is None:  # That proves nothing about the model.
        return NothingToSee("prompt", f"With this prompt and these settings, the two sides barely differ. {advice}")
    why = lesson.why_hidden(trial) or f"Even on the lesson's own prompt, the two sides differ by {percent(own_share)}."
    return NothingToSee("model", f"This model hides it. {why}", lesson.shown_by)


def _suspects(setup: LessonSetup, agree: str, advice: str) -> Iterator[NothingToSee]:
    """Each thing that the visitor may have changed, smallest first, with the setup that takes it back."""
    own, lesson = setup.reset(), setup.lesson
    for name in lesson.sliders:
        at = f"With {SPECS[name].label} at {getattr(setup.settings, name):g}"
        restored = replace(setup, settings=setup.settings.replace(**{name: getattr(own.settings, name)}))
        if setup.settings.is_on(name):
            yield NothingToSee("settings", f"{at}, {agree}.", None, restored)
        else:
            missed = "" if setup.pitfall.kind == "surprise" else " A test at this value would miss the bug."
            yield NothingToSee("off", f"{at} that stage is off, so {agree}.{missed}", None, restored)
    if lesson.dial:
        why = f"With “{lesson.dial.label}” at {setup.amount}, {agree}."
        yield NothingToSee("settings", why, None, replace(setup, amount=own.amount))
    # The visitor's own value of the lesson's slider comes first, since it may be all that shows the bug on this model.
    amounts = (setup.amount, own.amount)
    for amount in amounts:
        why = f"With these settings, {agree}."
        yield NothingToSee("settings", why, None, replace(setup, settings=own.settings, amount=amount))
    yield NothingToSee("prompt", f"With this prompt, {agree}. {advice}", None, replace(setup, prompt=own.prompt))
    for amount in amounts:
        why = f"With this prompt and these settings, {agree}. The prompt matters too. {advice}"
        yield NothingToSee("prompt", why, None, replace(own, amount=amount))


def _damage(runner: LessonRunner, setup: LessonSetup) -> float | None:
    """None if the model cannot take this setup, as when the lesson's own prompt is too long for it."""
    try:
        trial = runner.trial(setup)
    except PlaygroundError:
        return None
    return 0.0 if setup.lesson.unfit(trial) else setup.lesson.damage(trial).share
