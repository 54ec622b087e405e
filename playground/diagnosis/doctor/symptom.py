"""How an answer differs from the right one, in words that claim only what was seen."""

import numpy as np

from playground.diagnosis.doctor.answers import (
    NEGLIGIBLE,
    Draws,
    Fault,
    FixedDraw,
    Prediction,
    Probabilities,
    ProcessedLogits,
)
from playground.diagnosis.doctor.hypotheses.search import Evidence
from playground.sampling.formatting import number, plural, precise_percent


def symptom(evidence: Evidence, expected: Prediction) -> str:
    """A clause such as "with top_k 50, 51 tokens survive where 50 should"."""
    return f"with {evidence.case.describe_settings()}, {_difference(evidence, expected)}"


def _difference(evidence: Evidence, expected: Prediction) -> str:
    answer = evidence.answer
    if isinstance(answer, Fault):
        return "it gives no answer" if answer.kind in ("hung", "rubbish") else "it fails"
    if not np.isfinite(answer.values).all():
        return "it gives NaN or infinity"
    if isinstance(answer, FixedDraw):
        return f"it always draws token {answer.token}"
    if isinstance(answer, Draws):
        return _in_draws(answer, expected)
    if isinstance(answer, ProcessedLogits):
        return _in_logits(answer, expected)
    return _in_probabilities(answer, expected)


def _survivors(count: int, right: int) -> str:
    return f"{plural(count, 'token')} {'survives' if count == 1 else 'survive'} where {right:,} should"


def _in_probabilities(answer: Probabilities, expected: Prediction) -> str:
    values = answer.values
    count, right = int(np.count_nonzero(values > NEGLIGIBLE)), int(np.count_nonzero(expected.logits > -np.inf))
    if values.min() >= 0 and count > right:
        return _survivors(count, right) if answer.zeros_are_exact else f"at least {_survivors(count, right)}"
    if values.min() >= 0 and count < np.count_nonzero(expected.probs > NEGLIGIBLE) and answer.zeros_are_exact:
        return _survivors(count, right)
    # Beyond the allowance, so that a wrong unlikely token is named before a likely one that is only rounded.
    gaps = np.abs(values - expected.probs)
    excess = gaps - answer.error - answer.relative_error * expected.probs
    token = int((excess if excess.max() > 0 else gaps).argmax())
    return f"token {token} gets {values[token]:.4g} where it should get {expected.probs[token]:.4g}"


def _in_logits(answer: ProcessedLogits, expected: Prediction) -> str:
    should_be = expected.logits > -np.inf
    # A low temperature puts the worst token as far down as a stand-in for -inf would.
    alive = ~answer.masked | (should_be & (answer.logits > -1e4) & (np.count_nonzero(answer.masked) == 1))
    if alive.sum() != should_be.sum():
        return _survivors(int(alive.sum()), int(should_be.sum()))
    if np.any(alive != should_be):
        return f"token {int((alive & ~should_be).argmax())} survives where it should be cut"
    ids = np.flatnonzero(alive)
    gaps = answer.logits[ids] - expected.logits[ids]
    shift = gaps[np.abs(gaps - np.median(gaps)).argmin()]
    token = int(ids[np.abs(gaps - shift).argmax()])
    right = number(expected.logits[token] + shift)
    given = number(answer.logits[token])
    return f"token {token} has the logit {given} where, beside the others, it should have {right}"


def _in_draws(answer: Draws, expected: Prediction) -> str:
    if len(impossible := np.flatnonzero((answer.counts > 0) & (expected.probs == 0))):
        return f"it drew token {impossible[0]}, which should be cut"
    token = int(np.abs(answer.values - expected.probs).argmax())
    drawn = f"{answer.counts[token]:,} of {plural(answer.total, 'draw')}"
    return f"token {token} came up in {drawn}, where its chance is {precise_percent(expected.probs[token])}"
