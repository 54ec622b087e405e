"""How far apart two rows of logits are. All sums run over the whole vocabulary, in float64."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from playground.logits.kinds import as_logits
from playground.sampling.maths import Floats, log_softmax, rank, top_ids, total_variation

#: The places in which a change of rank is counted, and whose tokens are kept as candidates.
TOP = 10
#: Row distances. Below `EXACT`, two rows differ by rounding. Below `CLOSE`, quantisation could explain the difference.
EXACT, CLOSE = 2e-3, 0.3
ESTIMATE, LOWER_BOUND = "≈", "≥"
#: A logit this far below the best is a mask, such as -1e9, and says nothing about the model.
_MASKED = 1e3
#: Fewer shared tokens than this can match by chance.
_FEWEST_SHARED = 5
#: A difference in logits that is far beyond rounding, so that its pattern means something.
_CLEAR_GAP = 0.05


@dataclass(frozen=True, slots=True)
class TokenRating:
    """What one side makes of a token."""

    logit: float
    prob: float
    #: None for a token that is ruled out, or that a server does not list. In that case the two numbers are NaN.
    rank: int | None


@dataclass(frozen=True, slots=True)
class PairedCandidate:
    token: int
    a: TokenRating
    b: TokenRating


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
    pairs: tuple[PairedCandidate, ...]
    #: A's and B's log-probability of the token that follows in the text, if that is known.
    next_logprobs: tuple[float, float] | None = None
    #: The probability that the wider side gives to ids that the other does not have.
    padding: float = 0.0
    #: The size of A's best logit, on which float32's rounding error depends.
    magnitude: float = 0.0
    #: B's logits are A's divided by this, give or take a constant. None if no such number explains the difference.
    divisor: float | None = None
    #: How many tokens' logits differ, if they are few and all the others match.
    changed_tokens: int | None = None
    #: A side lists only its top tokens, so the true differences may be larger.
    is_lower_bound: bool = False
    #: For A and for B: whether its distribution is only an estimate.
    estimated: tuple[bool, bool] = (False, False)

    @property
    def has_other_top(self) -> bool:
        """Two rows that allow no token do not have the same top token."""
        return self.tops[0] != self.tops[1] or (self.tops[0] is None and any(self.broken))

    @property
    def mark(self) -> str:
        """What goes before each of these figures, wherever it is shown."""
        return ESTIMATE if any(self.estimated) else LOWER_BOUND if self.is_lower_bound else ""


def weakest(marks: Iterable[str]) -> str:
    """The mark of a total over figures that have these marks."""
    return max(marks, key=("", LOWER_BOUND, ESTIMATE).index, default="")


class _Row:
    def __init__(self, values: Floats) -> None:
        self.is_broken = not np.isfinite(values.max())
        self.logits = as_logits(values, "logits")
        self.allowed = self.logits > -np.inf
        self.logprobs = log_softmax(self.logits) if self.allowed.any() else self.logits
        self.probs = np.exp(self.logprobs)
        self.best: list[int] = [token for token in top_ids(self.logits, TOP).tolist() if self.allowed[token]]

    def score(self, token: int) -> TokenRating:
        place = rank(self.logits, token) if self.allowed[token] else None
        return TokenRating(float(self.logits[token]), float(self.probs[token]), place)


def difference(logits_a: Floats, logits_b: Floats, next_token: int | None = None) -> Difference:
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
        magnitude=abs(float(a.logits[a.best[0]])) if a.best else 0.0,
        divisor=_divisor(a.logits[shared], gaps),
        changed_tokens=_changed_tokens(gaps),
        pairs=tuple(PairedCandidate(token, a.score(token), b.score(token)) for token in dict.fromkeys(a.best + b.best)),
        next_logprobs=None
        if next_token is None or next_token >= len(a.logits)
        else (float(a.logprobs[next_token]), float(b.logprobs[next_token])),
    )


def _divisor(logits: Floats, gaps: Floats) -> float | None:
    if len(gaps) < _FEWEST_SHARED or np.ptp(gaps) < _CLEAR_GAP or not np.ptp(logits):
        return None
    centred = logits - logits.mean()
    slope = float(centred @ gaps / (centred @ centred))
    fits = np.ptp(gaps - slope * centred) < np.ptp(gaps) / 100
    return 1 / (1 + slope) if fits and slope > -0.999 else None


def _changed_tokens(gaps: Floats) -> int | None:
    count = int(np.count_nonzero(np.abs(gaps) > EXACT))
    return count if 0 < count <= len(gaps) / 10 and np.abs(gaps).max() > _CLEAR_GAP else None


def row_distance(one: Floats, other: Floats) -> float:
    """How unlike two rows of logits are, ignoring an offset and a temperature: 0 if alike, about 1.4 if unrelated.

    It tells which position or token a row belongs to. Only the tokens that both rows allow count.
    """
    width = min(len(one), len(other))
    shared = _unmasked(one[:width]) & _unmasked(other[:width])
    if np.count_nonzero(shared) < min(_FEWEST_SHARED, width):
        return math.inf
    return float(np.std(standardised(one[:width][shared]) - standardised(other[:width][shared])))


def standardised(row: Floats) -> Floats:
    """With a mean of 0 and a standard deviation of 1. Masked tokens get 0."""
    kept, result = _unmasked(row), np.zeros(len(row))
    values = row[kept].astype(np.float64)
    if values.size and (spread := values.std()):
        result[kept] = (values - values.mean()) / spread
    return result


def _unmasked(row: Floats) -> NDArray[np.bool_]:
    finite = np.isfinite(row)
    return finite & (row > row.max(where=finite, initial=-np.inf) - _MASKED)


def _kl(a: _Row, b: _Row) -> float:
    # From log-probabilities: a probability of B's can underflow to 0 while its logit is finite.
    possible = a.probs > 0
    if a.is_broken or b.is_broken or not b.allowed[possible].all():
        return math.inf
    return max(float((a.probs[possible] * (a.logprobs[possible] - b.logprobs[possible])).sum()), 0.0)
