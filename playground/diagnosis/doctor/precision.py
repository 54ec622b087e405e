"""How much of one case's numbers may be rounding: in the logits as given, and in the sampler's own arithmetic."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from playground.diagnosis.doctor.answers import CLOSE_ERROR, Probabilities, ProcessedLogits, is_typed, printing_error
from playground.diagnosis.doctor.case import Case
from playground.diagnosis.doctor.causes import Evidence, predict
from playground.logits.kinds import rounding_error
from playground.sampling import STAGES
from playground.sampling.maths import Floats

Numbers = TypeVar("Numbers", bound=Probabilities | ProcessedLogits)

ROUNDS_TO_16_BITS = (
    "The output is off by no more than it would be if a right sampler rounds to 16 bits. Run the sampler in float32, "
    "or if it already is, try other logits."
)
#: The most that rounding moves a number from 1 to 2.
_FLOAT16, _BFLOAT16 = 2.0**-11, 2.0**-8
#: A running sum in 16 bits may be this many roundings off.
_ROUNDINGS_IN_A_SUM = 10
#: Probabilities that agree to this share of themselves came from the very same logits.
_SAME_LOGITS = 2e-5
#: With a wider allowance for the logits' rounding, probabilities would fit almost any sampler.
_MOST_INPUT_ERROR = 0.05


def with_its_precision(case: Case, answer: Numbers) -> Numbers:
    """The answer, with the allowance that its own digits and those of the logits call for."""
    numbers = _numbers(answer)
    is_short = np.allclose(numbers, numbers.round(4), rtol=1e-7, atol=0)  # Such as 0.5, which any type holds.
    is_16_bits = not is_short and _rounding_of_type(numbers)
    if not (is_16_bits and _rounding_of_type(case.logits)) and not _has_exact_logits(case, answer):
        error = 2 * float(rounding_error(case.logits).max()) * _stretch(case)
        if isinstance(answer, Probabilities):
            error = min(error, _MOST_INPUT_ERROR)
        answer = replace(answer, input_error=error)
    return in_16_bits(case, answer) if is_16_bits else answer


def in_16_bits(case: Case, answer: Numbers) -> Numbers:
    """The answer, with the allowance for a sampler that rounds the logits to 16 bits, and again in each stage."""
    numbers = _numbers(answer)
    rounding = _BFLOAT16 if not is_typed(answer.values) and _may_be_of_type(numbers, _BFLOAT16) else _FLOAT16
    temperature = case.settings.temperature or 1
    best = float(case.logits.max())
    largest = max(abs(best), abs(max(best - 10 * temperature, float(case.logits.min()))), 1)
    stored, divided = (rounding * 2 ** math.floor(math.log2(size)) for size in (largest, largest / temperature))
    is_stored = (_rounding_of_type(case.logits) or 0) >= rounding
    roundings = (0 if is_stored else 1) + (1 if case.history else 0)
    error = 2 * (stored * roundings * _stretch(case) + divided)
    return replace(answer, input_error=max(answer.input_error, error), threshold_error=_ROUNDINGS_IN_A_SUM * rounding)


def fits_in_16_bits(case: Case, answer: Probabilities | ProcessedLogits) -> bool:
    """Whether a right sampler gives the answer when its first stages, or all of them, run in float16 or bfloat16."""
    for rounding in (_FLOAT16, _BFLOAT16):
        allowed = replace(answer, relative_error=CLOSE_ERROR, threshold_error=0.0, stray_mass=0.0)
        if _may_be_of_type(_numbers(answer), rounding):
            allowed = replace(answer, relative_error=3 * rounding, threshold_error=3 * rounding)
        if any(Evidence(each, allowed).fits() for each in _rounded_cases(case, rounding)):
            return True
    return False


def _rounded_cases(case: Case, rounding: float) -> Iterator[Case]:
    """The case with its logits rounded, and with them rounded again after the penalties and the temperature."""
    stored = replace(case, logits=_rounded(case.logits, rounding))
    yield stored
    temperature = case.settings.temperature or 1
    scores = _rounded(predict(stored).scores, rounding)
    rest = case.settings.replace(**{name: None for name in case.stages if STAGES[name].adjusts})
    for divisor in {temperature, float(_rounded(np.array(temperature), rounding))}:
        yield replace(case, logits=_rounded(scores / divisor, rounding) * temperature, settings=rest)


def _rounded(numbers: Floats, rounding: float) -> Floats:
    """To the nearest number that has the digits of a 16-bit type, whatever its size."""
    fractions, exponents = np.frexp(numbers)
    return np.ldexp(np.round(fractions / rounding) * rounding, exponents)


def _may_be_of_type(numbers: Floats, rounding: float) -> bool:
    """Whether the numbers may be those of a 16-bit type, whole or as printed."""
    slack = printing_error(numbers) if not _rounding_of_type(numbers) and not is_typed(numbers) else 0
    return bool(np.all(np.abs(_rounded(numbers, rounding) - numbers) <= slack + 1e-7 * (1 + np.abs(numbers))))


def _stretch(case: Case) -> float:
    """The most that the settings multiply an error in a logit by."""
    penalty = case.settings.repetition_penalty
    return max(penalty, 1 / penalty) / (case.settings.temperature or 1)


def _numbers(answer: Probabilities | ProcessedLogits) -> Floats:
    with np.errstate(invalid="ignore"):
        numbers = answer.logits[~answer.masked] if isinstance(answer, ProcessedLogits) else answer.values
    return numbers[np.isfinite(numbers)]


def _rounding_of_type(numbers: Floats) -> float | None:
    """Of the 16-bit type that holds all these numbers exactly, if one does."""
    return next((each for each in (_BFLOAT16, _FLOAT16) if np.array_equal(_rounded(numbers, each), numbers)), None)


def _has_exact_logits(case: Case, answer: Probabilities | ProcessedLogits) -> bool:
    """Whether logits that look rounded are what the sampler had, as with a model in 16 bits. Its output shows that."""
    right = predict(case)
    if replace(answer, relative_error=_SAME_LOGITS, threshold_error=0.0, stray_mass=0.0).fits(right):
        return True
    # It may cut in the wrong place, and still give the survivors their exact proportions.
    shared = (answer.values > 0) & (right.probs > 0)
    ratios = answer.values[shared] / right.probs[shared]
    return (
        isinstance(answer, Probabilities) and len(ratios) >= 3 and bool(np.ptp(ratios) <= _SAME_LOGITS * ratios.max())
    )
