"""Distributions over one vocabulary. A token that has been cut has the logit -inf and the probability 0."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ids = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

# `top_ids` narrows a long array down by the largest value in each of this many groups.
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


def top_mask(values: Floats, count: int) -> NDArray[np.bool_]:
    """True for exactly the `count` largest values. Among equals the lower id wins, here and everywhere."""
    if (ids := _few_best(values, count)) is None:
        return _mask_by_partition(values, count)
    mask = np.zeros(len(values), dtype=bool)
    mask[ids] = True
    return mask


def _mask_by_partition(values: Floats, count: int) -> Mask:
    if count >= len(values):
        return np.ones(len(values), dtype=bool)
    if count <= 0:
        return np.zeros(len(values), dtype=bool)
    last = np.partition(values, -count)[-count]
    mask = values > last
    mask[np.flatnonzero(values == last)[: count - np.count_nonzero(mask)]] = True
    return mask


def _few_best(values: Floats, count: int) -> Ids | None:
    """`top_ids` for a few of many values. None where this way would save no time."""
    if len(values) < 16 * _GROUPS or not 0 < count <= _GROUPS // 2:
        return None
    maxima = np.sort(values[: len(values) // _GROUPS * _GROUPS].reshape(-1, _GROUPS).max(axis=0))
    if np.isnan(maxima[-1]) or np.isnan(values[-_GROUPS:]).any():
        return None
    ids = np.flatnonzero(values >= maxima[-count])
    return ids[np.argsort(-values[ids], kind="stable")[:count]] if len(ids) <= 2 * _GROUPS else None


def top_ids(values: Floats, count: int) -> Ids:
    """The ids of the `count` largest values, best first, without sorting the rest."""
    if (best := _few_best(values, count)) is not None:
        return best
    ids = np.flatnonzero(_mask_by_partition(values, count))
    return ids[np.argsort(-values[ids], kind="stable")]


def above(values: Floats, token: int) -> NDArray[np.bool_]:
    """True for the tokens that rank before `token`."""
    mask = values > values[token]
    mask[:token] |= values[:token] == values[token]
    return mask


def rank(values: Floats, token: int) -> int:
    """1 for the best token."""
    return int(np.count_nonzero(above(values, token))) + 1
