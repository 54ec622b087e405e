"""A small summary of one position's logits, which is kept when the logits themselves are evicted."""

from dataclasses import dataclass

import numpy as np

from playground.errors import PlaygroundError
from playground.sampling.maths import Floats, Ids, rank, top_ids

#: Candidates kept for each position.
TOP = 10


@dataclass(frozen=True, slots=True, eq=False)
class TokenScore:
    """How the model rated one token of a text, and what it rated best there."""

    token: int
    logit: float
    rank: int
    #: Subtract it from a logit to get a log-probability.
    logsumexp: float
    #: In nats.
    entropy: float
    top_ids: Ids
    top_logits: Floats

    @property
    def logprob(self) -> float:
        return min(self.logit - self.logsumexp, 0.0)

    @property
    def nbytes(self) -> int:
        return self.top_ids.nbytes + self.top_logits.nbytes + 640  # 640: the objects themselves, and a cache's entry


def finite_max(logits: Floats) -> float:
    best = float(logits.max())
    if not np.isfinite(best):
        raise PlaygroundError(f"The model returned a logit of {best}. If it is a float16 export, try a float32 one.")
    return best


def score_of(logits: Floats, token: int) -> TokenScore:
    best = finite_max(logits)
    # The floor keeps 0 * -inf out of the entropy; exp of it is 0 all the same.
    shifted = np.maximum(logits.astype(np.float64) - best, -1e4)
    weights = np.exp(shifted)
    total = float(weights.sum())
    entropy = max(np.log(total) - float((weights * shifted).sum()) / total, 0.0)
    top = top_ids(logits, TOP)
    logsumexp = best + float(np.log(total))
    return TokenScore(token, float(logits[token]), rank(logits, token), logsumexp, float(entropy), top, logits[top])
