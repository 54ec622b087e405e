"""A faster top-p in float32, for the clear cases. `cuts.top_p` is the definition, and decides every close case."""

import numpy as np
from numpy.typing import NDArray

from playground.sampling.maths import Floats, descending, top_mask

# More than float32 can move a cumulative probability: a weight that matters is off by less than 1e-6 of itself.
_MARGIN = 2e-6
# A vocabulary this small is as quick to sort.
_FEW = 1024


def clear_nucleus(logits: Floats, p: float) -> Floats | None:
    """The logits cut to their nucleus, found without a full sort. None if rounding could matter."""
    if len(logits) <= _FEW or p >= 1:
        return None
    weights = _weights(logits)
    total = float(weights.sum(dtype=np.float64))
    # All the tokens below this floor together hold less than 1 - p, so the nucleus lies among the others.
    contenders = np.flatnonzero(weights >= total * (1 - p) / len(logits))
    mass = np.cumsum(descending(weights[contenders]), dtype=np.float64)
    surely_short, maybe_short = np.searchsorted(mass, [(p - _MARGIN) * total, (p + _MARGIN) * total])
    if surely_short != maybe_short or maybe_short == len(mass):
        return None
    nucleus = contenders[np.flatnonzero(top_mask(logits[contenders], int(maybe_short) + 1))]
    result = np.full_like(logits, -np.inf)
    result[nucleus] = logits[nucleus]
    return result


def rough_mass(logits: Floats, tokens: NDArray[np.bool_]) -> float:
    """The probability that these tokens hold, to about six figures: enough for a sentence."""
    weights = _weights(logits)
    return float((weights * tokens).sum(dtype=np.float64) / weights.sum(dtype=np.float64))


def _weights(logits: Floats) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        shifted = np.subtract(logits, logits.max(), out=np.empty(len(logits), np.float32), casting="same_kind")
    return np.exp(shifted, out=shifted)
