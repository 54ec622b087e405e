"""A quick way to top-p's usual answer. `cuts.top_p` is the definition; this answers only where the two must agree."""

import numpy as np

from playground.sampling.maths import Floats, descending, top_mask

# Several times the most that float32 can move a cumulative probability.
_MARGIN = 1e-5
# A vocabulary this small, or a nucleus that may be this large, is as quick to sort.
_FEW = 1024
_MANY = 8192


def clear_nucleus(logits: Floats, p: float) -> Floats | None:
    """The logits cut to their nucleus, which is found in float32 with no full sort. None if rounding could matter."""
    if len(logits) <= _FEW or p >= 1:
        return None
    with np.errstate(over="ignore"):
        weights = np.exp((logits - logits.max()).astype(np.float32))
    total = float(weights.sum())
    # All the tokens below this floor together hold less than 1 - p, so the nucleus lies among the others.
    contenders = np.flatnonzero(weights >= total * (1 - p) / len(logits))
    if len(contenders) > _MANY:
        return None
    mass = np.cumsum(descending(weights[contenders]), dtype=np.float64) / total
    surely_short, maybe_short = np.searchsorted(mass, [p - _MARGIN, p + _MARGIN])
    if surely_short != maybe_short or maybe_short == len(mass):
        return None
    nucleus = contenders[top_mask(logits[contenders], int(maybe_short) + 1)]
    result = np.full_like(logits, -np.inf)
    result[nucleus] = logits[nucleus]
    return result
