"""Distributions over one vocabulary. A token that has been cut has the logit -inf and the probability 0."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ids = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def softmax(logits: Floats) -> Floats:
    """Logits to probabilities along the last axis, in float64."""
    logits = np.asarray(logits)
    if logits.ndim == 1 and 0 < np.count_nonzero(is_alive := logits != -np.inf) < len(logits):
        alive = is_alive.nonzero()[0]
        probs = np.zeros(len(logits))  # Exponentials are most of the cost, and a cut token needs none.
        probs[alive] = _softmax_of_all(logits[alive])
        return probs
    return _softmax_of_all(logits)


def _softmax_of_all(logits: Floats) -> Floats:
    weights = _shifted(logits)
    np.exp(weights, out=weights)
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


def log_softmax(logits: Floats) -> Floats:
    """Logits to log-probabilities along the last axis, in float64."""
    shifted = _shifted(logits)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def _shifted(logits: Floats) -> Floats:
    # Softmax ignores a constant, and with the largest logit at 0 no exponential can overflow.
    logits = np.asarray(logits, dtype=np.float64)
    return logits - logits.max(axis=-1, keepdims=True)


def log(probs: Floats) -> Floats:
    """The natural logarithm, with -inf for 0."""
    with np.errstate(divide="ignore"):
        return np.log(probs)


def entropy(probs: Floats) -> float:
    """In nats; see `bits`."""
    possible = probs[probs > 0]
    return abs(float((possible * np.log(possible)).sum()))


def bits(nats: float) -> float:
    return nats / float(np.log(2))


def total_variation(probs: Floats, other_probs: Floats) -> float:
    """The share of the probability that would have to move to turn one distribution into the other."""
    return float(np.abs(probs - other_probs).sum() / 2)


def descending(values: Floats) -> Floats:
    return np.sort(values)[::-1]


def top_mask(values: Floats, count: int) -> Mask:
    """True for exactly the `count` largest values. Among equals the lower id wins, here and everywhere."""
    if not 0 < count < len(values):
        return np.full(len(values), count > 0)
    last = np.partition(values, -count)[-count]
    mask = values > last
    mask[np.flatnonzero(values == last)[: count - np.count_nonzero(mask)]] = True
    return mask


def top_ids(values: Floats, count: int) -> Ids:
    """The ids of the `count` largest values, best first, without sorting the rest."""
    ids = np.flatnonzero(top_mask(values, count))
    return ids[np.argsort(-values[ids], kind="stable")]


def above(values: Floats, token: int) -> Mask:
    """True for the tokens that rank before `token`."""
    mask = values > values[token]
    mask[:token] |= values[:token] == values[token]
    return mask


def rank(values: Floats, token: int) -> int:
    """1 for the best token."""
    return int(np.count_nonzero(above(values, token))) + 1
