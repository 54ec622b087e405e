"""A faster top-p in float32, for the clear cases. `cuts.top_p` is the definition, and decides every close case."""

import numpy as np

from playground.sampling.maths import Floats, Mask, descending, top_mask

# More than float32 can move a cumulative probability: a weight that matters is off by less than 1e-6 of itself.
_MARGIN = 2e-6
#: A vocabulary this small is as quick to sort.
FEW = 1024


class RoughSoftmax:
    """The softmax of some logits to about six figures, as weights and their total."""

    def __init__(self, logits: Floats) -> None:
        self.logits = logits
        with np.errstate(over="ignore"):
            shifted = np.subtract(logits, logits.max(), out=np.empty(len(logits), np.float32), casting="same_kind")
        self._weights = np.exp(shifted, out=shifted)
        self._total = float(self._weights.sum(dtype=np.float64))

    def mass(self, tokens: Mask) -> float:
        """The probability that these tokens hold, which is exact enough for a sentence."""
        return float(self._weights[tokens].sum(dtype=np.float64)) / self._total

    def clear_nucleus(self, p: float) -> Floats | None:
        """The logits cut to their nucleus, found without a full sort. None if rounding could matter."""
        if p >= 1:
            return None
        logits, total = self.logits, self._total
        # All the tokens below this floor together hold less than 1 - p, so the nucleus lies among the others.
        contenders = np.flatnonzero(self._weights >= total * (1 - p) / len(logits))
        mass = descending(self._weights[contenders]).cumsum(dtype=np.float64)
        surely_short, maybe_short = mass.searchsorted([(p - _MARGIN) * total, (p + _MARGIN) * total])
        if surely_short != maybe_short or maybe_short == len(mass):
            return None
        nucleus = contenders[top_mask(logits[contenders], int(maybe_short) + 1)]
        result = np.full_like(logits, -np.inf)
        result[nucleus] = logits[nucleus]
        return result
