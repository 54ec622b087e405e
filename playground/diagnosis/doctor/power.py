"""What one case that looks right has really ruled out, and what more it would take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from playground.diagnosis.doctor.answers import THRESHOLD_ERROR, Draws, Prediction, Probabilities, ProcessedLogits
from playground.diagnosis.doctor.case import Case
from playground.diagnosis.doctor.hypotheses.conventions import is_nudged
from playground.diagnosis.doctor.hypotheses.search import CATALOGUE, Evidence, predict
from playground.lessons.pitfalls.bugs.draw import RESEED_EACH_STEP
from playground.lessons.pitfalls.bugs.repeated_softmax import DOUBLE_SOFTMAX
from playground.lessons.pitfalls.bugs.softmax import SOFTMAX_OVERFLOW
from playground.sampling import SPECS, Settings
from playground.sampling.formatting import plural
from playground.sampling.settings import active_stages

#: What a visitor can give as their sampler's output.
Output = Probabilities | ProcessedLogits | Draws

#: Draws rule a cause out when they are 1,000 times likelier without it. This is the logarithm of that.
STRONG_EVIDENCE = math.log(1000)
#: Past this many draws, asking for the probabilities is the only practical advice.
_MOST_DRAWS = 100_000
#: A running sum in float32 is no finer than this, so a bug that moves a cut by less is no different from none.
_FLOAT32_SUM = 1e-6


@dataclass(frozen=True)
class Power:
    #: A sentence that says what would settle the case. None if it is settled.
    needs: str | None
    #: Pitfalls that would change the true output, and that could have given this one.
    not_ruled_out: list[str]
    #: Pitfalls with a form that gives the right output for this input, to within rounding.
    invisible: list[str]
    #: The labels of settings that are on, but change nothing for this input.
    idle_settings: list[str]


def without_each_setting(case: Case, settings: Settings) -> dict[str, Prediction]:
    """By the label of each stage that is on: what comes out with it off."""
    return {SPECS[name].label: predict(case, settings.replace(**{name: None})) for name in active_stages(settings)}


def assess(case: Case, answer: Output) -> Power:
    """Runs each form of each bug, and each setting switched off, beside the correct sampler that the answer fits."""
    conventions = Evidence(case, answer).conventions
    stated = conventions[0]
    settings, right = _closest_correct(case, answer, conventions)
    # Where it takes another convention to make the answer right, a bug under the stated one may be the truth.
    truths = {stated: predict(case, stated), settings: right}
    forms = [(name, form) for name, each in CATALOGUE.items() for form in each if form.acts_on(settings)]
    still_open: dict[str, list[Prediction]] = {}
    invisible: dict[str, None] = {}
    for convention in (each for each in conventions if each in truths or not is_nudged(each, stated)):
        truth = truths.get(convention)
        for name, form in forms:
            if truth is None and name in invisible:
                continue
            is_unseen = form.code.is_in_the_draw and isinstance(answer, ProcessedLogits)
            rival = predict(case, convention, () if is_unseen else (form,))
            # Short of NaN, arithmetic in fewer bits is only rounding.
            if truth and name != SOFTMAX_OVERFLOW.id and _is_open(rival, truth, right, answer):
                still_open.setdefault(name, []).append(rival)
            elif _gives_the_answer(rival, right, answer):
                invisible[name] = None
    pitfalls = list(still_open)
    if not isinstance(answer, Draws) or right.probs.max() >= 0.999:
        invisible[RESEED_EACH_STEP.id] = None  # No single step shows it.
    elif answer.counts.max() == answer.total:
        pitfalls.append(RESEED_EACH_STEP.id)

    switched_off = without_each_setting(case, settings)
    still_open |= {label: [rival] for label, rival in switched_off.items() if _is_open(rival, right, right, answer)}
    idle = [label for label, rival in switched_off.items() if _is_same(rival, right, answer)]

    needs = None
    rivals = [rival for each in still_open.values() for rival in each]
    if switched_off and len(idle) == len(switched_off):
        needs = f"Here {' and '.join(idle)} would change nothing. {_what_shows(settings)}"
    elif not switched_off and _is_same(predict(case, settings, CATALOGUE[DOUBLE_SOFTMAX.id][:1]), right, answer):
        needs = "These logits give the same output whatever the sampler does. Try ones that differ, such as 4, 2, 0."
    elif rivals and (is_nudged(settings, stated) or _is_at_a_threshold(rivals, right, answer)):
        needs = (
            "A token lies within rounding of a cut's threshold, so a right sampler and a faulty one could both give "
            "this. Try other logits, or a cut that keeps fewer tokens."
        )
    elif settings != stated and any(_is_same(rival, right, answer) for rival in rivals):
        needs = (
            "Another engine gives this output, and so does a bug in the one that is chosen here. Set the engine and "
            "the order that your sampler has."
        )
    elif rivals and isinstance(answer, Draws):
        needs = _more_draws(answer, right, rivals)
    elif rivals:
        needs = "Its rounding could hide a bug. Give the logits and the output with more digits, or as .npy files."
        if not isinstance(answer, Draws) and answer.threshold_error > THRESHOLD_ERROR:
            needs = "Its rounding to 16 bits could hide a bug. Run the sampler in float32."
    return Power(needs, pitfalls, [name for name in invisible if name not in pitfalls], idle)


def _closest_correct(case: Case, answer: Output, conventions: Sequence[Settings]) -> tuple[Settings, Prediction]:
    """The first convention that fits as well as any. The case's own comes first."""
    predictions = ((each, predict(case, each)) for each in conventions)
    fitting = [pair for pair in predictions if answer.fits(pair[1])]
    if isinstance(answer, Draws):
        best = max(answer.log_likelihood(prediction) for _, prediction in fitting)
        return next(pair for pair in fitting if answer.log_likelihood(pair[1]) > best - STRONG_EVIDENCE)
    close = answer.to_the_digit()
    return next((pair for pair in fitting if close.fits(pair[1])), fitting[0])


def _is_same(rival: Prediction, truth: Prediction, answer: Output, threshold_error: float = 0.0) -> bool:
    """Whether the two would look alike in the answer's form, even with every digit of it."""
    if rival.is_broken:
        return False
    if isinstance(answer, ProcessedLogits):
        return ProcessedLogits(truth.logits, threshold_error=threshold_error).fits(rival)
    return Probabilities(truth.probs, resolution=0.0, threshold_error=threshold_error).fits(rival)


def _is_open(rival: Prediction, truth: Prediction, right: Prediction, answer: Output) -> bool:
    """Whether the rival departs from the truth under its convention, and explains the answer as well as `right`."""
    if rival.is_broken:
        return False
    if isinstance(answer, Draws):
        is_as_likely = answer.log_likelihood(right) - answer.log_likelihood(rival) < STRONG_EVIDENCE
        return is_as_likely and not _is_same(rival, truth, answer)
    if not answer.fits(rival):
        return False
    close = answer.to_the_digit()
    if close.fits(right):
        return close.fits(rival) and not _is_same(rival, truth, answer)
    if close.fits(rival):
        return True
    # The answer's cut is off by some rounding. Its other digits may still be good enough to rule the rival out.
    close = replace(close, threshold_error=answer.threshold_error)
    return (close.fits(rival) or not close.fits(right)) and not _is_same(rival, truth, answer, _FLOAT32_SUM)


def _gives_the_answer(rival: Prediction, right: Prediction, answer: Output) -> bool:
    if rival.is_broken:  # A search through NaN ends on token 0.
        return not isinstance(answer, ProcessedLogits) and answer.values[0] == 1 and not answer.values[1:].any()
    return _is_same(rival, right, answer) if isinstance(answer, Draws) else answer.fits(rival)


def _is_at_a_threshold(rivals: list[Prediction], right: Prediction, answer: Output) -> bool:
    """Whether some rival keeps other tokens than `right` does, and rounding alone could account for that."""
    if isinstance(answer, Draws):
        return False
    is_settled = np.isnan(right.borderline(answer.threshold_error, answer.input_error))
    differences = ((rival.probs > 0) != (right.probs > 0) for rival in rivals)
    return any(differs.any() and not is_settled[differs].any() for differs in differences)


def _more_draws(draws: Draws, right: Prediction, rivals: list[Prediction]) -> str:
    """After n draws, the chance of mistaking one distribution for another is at most their overlap to the power n."""
    overlap = max(float(np.sqrt(right.probs * rival.probs).sum()) for rival in rivals)
    count = max(STRONG_EVIDENCE / max(-math.log(max(overlap, 1e-9)), 1e-12), 2 * draws.total)
    unit = 10 ** int(math.log10(count))
    count = math.ceil(count / unit) * unit
    seen = f"{plural(draws.total, 'draw')} cannot rule out a bug."
    if count > _MOST_DRAWS:
        return f"{seen} Give the probabilities or the processed logits: it would take over {_MOST_DRAWS:,} draws."
    return f"{seen} About {count:,} draws would settle it, or the probabilities."


def _what_shows(settings: Settings) -> str:
    groups = {SPECS[name].group for name in active_stages(settings)}
    if "penalties" in groups:
        return "Give a history that holds one of the likeliest tokens."
    if "cuts" in groups:
        return "Try a value that cuts some of these tokens, such as top-k 2 or top-p 0.5."
    return "Try logits that are close but not equal, such as 2, 1, 0."
