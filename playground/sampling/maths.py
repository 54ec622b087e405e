"""Distributions over one vocabulary. A token that has been cut has the logit -inf and the probability 0."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ids = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

# A long array is narrowed down by the largest value in each of this many groups.
_GROUPS = 512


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


def rough_weights(logits: Floats) -> Floats:
    """Softmax before its division, in float32: good to about six figures, and several times quicker."""
    with np.errstate(over="ignore"):
        shifted = np.subtract(logits, logits.max(), out=np.empty(len(logits), np.float32), casting="same_kind")
    return np.exp(shifted, out=shifted)


def rough_entropy(probs: Floats) -> float:
    """`entropy` to about six figures, which is enough for a sentence. Logarithms are far quicker in float32."""
    possible = np.fmax(probs, np.finfo(np.float32).tiny, dtype=np.float32, casting="same_kind")
    return abs(float((possible * np.log(possible)).sum(dtype=np.float64)))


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
    last = np.partition(_contenders(values, count), -count)[-count]
    mask = values > last
    mask[np.flatnonzero(values == last)[: count - np.count_nonzero(mask)]] = True
    return mask


def _contenders(values: Floats, count: int) -> Floats:
    """A few of a long array's values, with the `count` largest among them."""
    if len(values) < 16 * _GROUPS or count > _GROUPS // 2:
        return values
    maxima = values[: len(values) // _GROUPS * _GROUPS].reshape(-1, _GROUPS).max(axis=0)
    return values[~(values < np.sort(maxima)[-count])]  # NaN stays, as it sorts last.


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
