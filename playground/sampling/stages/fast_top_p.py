"""A faster top-p in float32, for the clear cases. `cuts.top_p` is the definition, and decides every close case."""

import numpy as np

from playground.sampling.maths import Floats, Ids, above, descending, top_mask

# More than float32 can move a weight that matters, as a share of it: 1e-6 from the logit and 3e-7 from the exponential.
_ERROR = 2e-6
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
        self._nucleus: Ids | None = None

    def ahead_of(self, token: int) -> tuple[int, float]:
        """How many tokens rank before this one, and their probability, which is exact enough for a sentence."""
        ids = self._nucleus
        if ids is not None and (place := int(ids.searchsorted(token))) < len(ids) and ids[place] == token:
            weights = self._weights[ids[above(self.logits[ids], place)]]
        else:
            weights = self._weights.compress(above(self.logits, token))
        return len(weights), float(weights.sum(dtype=np.float64)) / self._total

    def clear_nucleus(self, p: float) -> Floats | None:
        """The logits cut to their nucleus, found without a full sort. None if rounding could matter."""
        if p >= 1:
            return None
        logits, total = self.logits, self._total
        # All the tokens below this floor together hold less than 1 - p, so the nucleus lies among the others.
        contenders = (self._weights >= total * (1 - p) / len(logits)).nonzero()[0]
        weights = self._weights.take(contenders)
        ranked = descending(weights)
        mass = ranked.cumsum(dtype=np.float64)
        # A sum of p is furthest off if all its weights err one way and all the others the other way.
        margin = 2 * _ERROR * p * (1 - p) + 1e-9
        last = int(mass.searchsorted((p - margin) * total))
        if last == len(mass) or mass[last] < (p + margin) * total:
            return None
        nucleus = contenders.compress(weights >= ranked[last] * (1 - _ERROR))
        if len(nucleus) > last + 1:  # Several are level with the last in float32.
            nucleus = nucleus[top_mask(logits[nucleus], last + 1)]
        self._nucleus = nucleus
        result = np.full_like(logits, -np.inf)
        result[nucleus] = logits[nucleus]
        return result
