"""How far apart two rows of logits are. All sums run over the whole vocabulary, in float64."""

import math
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from playground.diagnosis.kinds import as_logits
from playground.sampling.maths import Floats, log_softmax, rank, top_ids, total_variation

#: The places in which a change of rank is counted, and whose tokens are kept as candidates.
TOP = 10


@dataclass(frozen=True, slots=True)
class Rating:
    logit: float
    prob: float
    #: None for a token that is ruled out.
    rank: int | None


@dataclass(frozen=True, slots=True)
class Pair:
    token: int
    a: Rating
    b: Rating


@dataclass(frozen=True, slots=True)
class Difference:
    #: KL(A || B) in nats. Infinite if B rules out a token that A allows, or if either is broken.
    kl: float
    #: The share of the probability that would have to move. Unlike KL, it is always finite.
    total_variation: float
    #: The largest difference in size among tokens that both allow, and its token; None if they allow none in common.
    logit_gap: float | None
    gap_token: int | None
    #: B less A, if that is much the same for every token and is more than rounding.
    offset: float | None
    #: How many of the first `TOP` places hold different tokens.
    rank_changes: int
    #: For A and for B. None if no token is possible.
    tops: tuple[int | None, int | None]
    #: For A and for B: whether it has NaN or +inf, or allows no token.
    broken: tuple[bool, bool]
    #: A's best tokens, and then those that are among the best for B alone.
    pairs: tuple[Pair, ...]


class _Row:
    def __init__(self, values: Floats) -> None:
        self.is_broken = not np.isfinite(values.max())
        self.logits = as_logits(values, "logits")
        self.allowed = self.logits > -np.inf
        self.logprobs = log_softmax(self.logits) if self.allowed.any() else self.logits
        self.probs = np.exp(self.logprobs)
        self.best: list[int] = [token for token in top_ids(self.logits, TOP).tolist() if self.allowed[token]]

    def rating(self, token: int) -> Rating:
        place = rank(self.logits, token) if self.allowed[token] else None
        return Rating(float(self.logits[token]), float(self.probs[token]), place)


def difference(logits_a: Floats, logits_b: Floats) -> Difference:
    a, b = _Row(logits_a), _Row(logits_b)
    shared = np.flatnonzero(a.allowed & b.allowed)
    gaps = b.logits[shared] - a.logits[shared]
    widest = int(np.abs(gaps).argmax()) if len(shared) else None
    is_offset = len(shared) > 1 and abs(gaps[0]) > max(0.01, 100 * np.ptp(gaps))
    return Difference(
        kl=_kl(a, b),
        total_variation=total_variation(a.probs, b.probs) if a.best and b.best else 1.0,
        logit_gap=None if widest is None else abs(float(gaps[widest])),
        gap_token=None if widest is None else int(shared[widest]),
        offset=float(gaps.mean()) if is_offset else None,
        rank_changes=sum(mine != theirs for mine, theirs in zip_longest(a.best, b.best)),
        tops=(next(iter(a.best), None), next(iter(b.best), None)),
        broken=(a.is_broken, b.is_broken),
        pairs=tuple(Pair(token, a.rating(token), b.rating(token)) for token in dict.fromkeys(a.best + b.best)),
    )


def _kl(a: _Row, b: _Row) -> float:
    # From log-probabilities: a probability of B's can underflow to 0 while its logit is finite.
    possible = a.probs > 0
    if a.is_broken or b.is_broken or not b.allowed[possible].all():
        return math.inf
    return max(float((a.probs[possible] * (a.logprobs[possible] - b.logprobs[possible])).sum()), 0.0)
