"""One position's logits as the model gave them, and what follows from them alone."""

import numpy as np
from numpy.typing import ArrayLike

from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.sampling.maths import Floats, Ids, entropy, softmax, top_ids


class Distribution:
    """`apply` takes one in place of logits. Kept while a slider moves, it saves working these out for every move."""

    def __init__(self, logits: ArrayLike) -> None:
        self.logits = _checked_logits(logits)
        self._best: Ids = np.zeros(0, dtype=np.int64)

    @lazy
    def probs(self) -> Floats:
        return softmax(self.logits)

    @lazy
    def entropy(self) -> float:
        return entropy(self.probs)

    def best(self, count: int) -> Ids:
        """The ids of the likeliest tokens, best first."""
        if len(best := self._best) < count:
            best = self._best = top_ids(self.logits, count)
        return best[:count]


def _checked_logits(logits: ArrayLike) -> Floats:
    try:
        row = np.array(logits, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise PlaygroundError(f"logits must be an array of numbers: {error}") from None
    if row.size == 0 or row.ndim == 0 or row.size != row.shape[-1]:
        raise PlaygroundError(
            f"logits must be one position's scores, shaped [vocab], not {list(row.shape)}. "
            "From [batch, positions, vocab], take logits[0, -1]."
        )
    row = row.reshape(-1)
    best = row.max()
    if best == -np.inf:
        raise PlaygroundError("Every logit is -inf, so no token can be chosen.")
    if not np.isfinite(best):
        token = int(np.flatnonzero(np.isnan(row) | (row == np.inf))[0])
        raise PlaygroundError(f"The logit of token {token} is {row[token]}. Logits must be finite, or -inf for a ban.")
    return row
