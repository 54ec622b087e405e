"""How far apart two sides' scores are at one position. All sums run over the whole vocabulary, in float64.

A server may list only its top tokens. Those that both sides list are then compared one by one, and all the others as
one group, which gives a lower bound.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from playground.logits.kinds import as_logits
from playground.sampling.distribution import HIDDEN_MASS, Distribution
from playground.sampling.maths import Floats, Ids, log_softmax, rank, softmax, top_ids, total_variation

#: The places in which a change of rank is counted, and whose tokens are kept as candidates.
TOP = 10
ESTIMATE, LOWER_BOUND = "≈", "≥"
#: Two correct float32 implementations of one model give logits this close.
ROUNDING = 2e-3
#: Or this close relative to their size, which matters for a model such as Pythia, whose logits are near 1,000.
_RELATIVE_ROUNDING, _LARGEST_LOGIT = 3e-5, 2000
#: Padding with more of the probability than this is a fault, and stays in the comparison.
MAX_PADDING_PROB = 1e-3
#: Fewer shared tokens than this can match by chance.
FEWEST_SHARED = 5
#: A difference in logits that is far beyond rounding, so that its pattern means something.
_CLEAR_GAP = 0.05
UNLISTED = (
    "A server's other tokens could not be compared, so the true KL may be of any size. To settle it, compare with the "
    "file that the server runs, or with a server that lists every token, as llama-server does."
)

#: A row of logits, which may hold NaN, or a server's answer.
Scores = Floats | Distribution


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
class ComparedPosition:
    """A pair of values holds A's and B's."""

    #: KL(A || B) in nats. Infinite if B rules out a token that A allows, or if either is broken.
    kl: float
    #: The share of the probability that would have to move. Unlike KL, it is always finite.
    total_variation: float
    #: The largest difference in size among tokens that both allow, and its token; None if they allow none in common.
    logit_gap: float | None
    gap_token: int | None
    #: The largest difference in a logit that float32's rounding explains.
    rounding: float
    #: How many of the first `TOP` places hold different tokens.
    rank_changes: int
    #: None if no token is possible.
    tops: tuple[int | None, int | None]
    #: Whether a token that a server could not name may be likelier than the best that it lists.
    unnamed_tops: tuple[bool, bool]
    #: Whether it has NaN or +inf, or allows no token.
    broken: tuple[bool, bool]
    #: Why its distribution is only an estimate, if it is.
    caveats: tuple[str | None, str | None]
    #: A's best tokens, and then those that are among the best for B alone.
    pairs: tuple[PairedCandidate, ...]
    #: The log-probability of the token that follows in the text, if that is known.
    next_logprobs: tuple[float, float] | None
    #: The probability that the wider side gives to ids that the other does not have.
    padding: float
    #: A side lists only its top tokens, so the true differences may be larger.
    is_lower_bound: bool
    #: B less A is much the same for every token, and is more than rounding.
    is_offset: bool
    #: B's logits are A's divided by this, give or take a constant. None if no such number explains the difference.
    divisor: float | None
    #: How many tokens' logits differ, if they are few and all the others match.
    changed_tokens: int | None
    #: The logits here score the token after ids[index]. That is `token`, if the text is known.
    index: int = 0
    token: int | None = None
    #: For samplers: what A and B draw with the same random number.
    drawn: tuple[int, int] | None = None
    #: The text up to here holds a guessed token, so a difference proves nothing.
    is_guessed: bool = False

    @property
    def severity(self) -> tuple[float, float]:
        return self.kl, self.total_variation

    @property
    def has_other_top(self) -> bool:
        """Two rows that allow no token do not have the same top token."""
        return self.tops[0] != self.tops[1] or (self.tops[0] is None and any(self.broken))

    @property
    def mark(self) -> str:
        """What goes before each of these figures, wherever it is shown."""
        return ESTIMATE if any(self.caveats) else LOWER_BOUND if self.is_lower_bound else ""

    def to_dict(self, label: Callable[[int], str]) -> dict[str, Any]:
        return {
            "position": self.index,
            "id": self.token,
            "guessed": self.is_guessed,
            "lower_bound": self.mark == LOWER_BOUND,
            "estimate": self.mark == ESTIMATE,
            "kl": self.kl,
            "total_variation": self.total_variation,
            "max_logit_difference": self.logit_gap,
            "max_logit_difference_id": self.gap_token,
            "rank_changes": self.rank_changes,
            "top_ids": self.tops,
            "drawn_ids": self.drawn,
            "next_logprobs": self.next_logprobs,
            "candidates": [
                {"id": pair.token, "token": label(pair.token), "a": asdict(pair.a), "b": asdict(pair.b)}
                for pair in self.pairs
            ],
        }


def weakest(marks: Iterable[str]) -> str:
    """The mark of a total over figures that have these marks."""
    return max(marks, key=("", LOWER_BOUND, ESTIMATE).index, default="")


def float32_rounding(best_logit: float) -> float:
    return max(ROUNDING, _RELATIVE_ROUNDING * min(abs(best_logit), _LARGEST_LOGIT))


def caveat_of(raw: Distribution) -> str | None:
    """Why a server's answer may not be the model's own, if it may not."""
    return raw.caveat or next(iter(raw.guessed.values()), None)


class _Row:
    def __init__(self, scores: Scores, values: Floats, as_logprobs: bool) -> None:
        """`values` are the scores at the width that is compared."""
        raw = scores if isinstance(scores, Distribution) else None
        self.is_listed = raw is not None and not raw.is_whole
        self.has_unnamed_top = raw is not None and bool(raw.ceiling > values.max())
        self.caveat = caveat_of(raw) if raw else None
        self.is_broken = not np.isfinite(values.max())
        logits = as_logits(values, "logits")
        self.allowed = logits > -np.inf
        self.logprobs = logits if self.is_listed or not self.allowed.any() else log_softmax(logits)
        self.logits = self.logprobs if as_logprobs else logits
        self.probs = np.exp(self.logprobs)
        self.best: list[int] = [token for token in top_ids(logits, TOP).tolist() if self.allowed[token]]

    def rating(self, token: int) -> TokenRating:
        if self.allowed[token]:
            return TokenRating(float(self.logits[token]), float(self.probs[token]), rank(self.logits, token))
        return TokenRating(math.nan, math.nan, None) if self.is_listed else TokenRating(-math.inf, 0.0, None)

    def top(self, other: "_Row") -> int | None:
        """An unnamed top token may be the other side's, unless that one is listed further down."""
        if not self.has_unnamed_top:
            return next(iter(self.best), None)
        return None if other.has_unnamed_top or not other.best or self.allowed[other.best[0]] else other.best[0]

    def grouped(self, tokens: Ids) -> Floats:
        """The log-probabilities of these tokens, and then of all the others as one."""
        return np.append(self.logprobs[tokens], math.log(max(1 - self.probs[tokens].sum(), HIDDEN_MASS)))


def difference(
    scores_a: Scores,
    scores_b: Scores,
    next_token: int | None = None,
    as_logprobs: bool = False,
    caveats: tuple[str | None, str | None] = (None, None),
) -> ComparedPosition:
    """`as_logprobs` compares the log-probabilities in place of the logits, for a side that gives only those."""
    both = scores_a, scores_b
    rows, padding = _same_width([each.logits if isinstance(each, Distribution) else each for each in both])
    a, b = (_Row(scores, row, as_logprobs) for scores, row in zip(both, rows, strict=True))
    is_whole, broken = not (a.is_listed or b.is_listed), (a.is_broken, b.is_broken)
    shared = np.flatnonzero(a.allowed & b.allowed)
    mine, theirs = (a.logprobs, b.logprobs) if is_whole else (a.grouped(shared), b.grouped(shared))
    gaps = b.logits[shared] - a.logits[shared]
    widest = int(np.abs(gaps).argmax()) if len(shared) else None
    places = zip_longest(a.best, b.best) if is_whole else zip(a.best, b.best, strict=False)
    has_next = is_whole and next_token is not None and next_token < len(mine)
    return ComparedPosition(
        kl=math.inf if any(broken) else _kl(mine, theirs),
        total_variation=min(total_variation(np.exp(mine), np.exp(theirs)), 1.0) if a.best and b.best else 1.0,
        logit_gap=None if widest is None else abs(float(gaps[widest])),
        gap_token=None if widest is None else int(shared[widest]),
        rounding=float32_rounding(a.logits[a.best[0]] if a.best else 0),
        rank_changes=sum(one != other for one, other in places),
        tops=(a.top(b), b.top(a)),
        unnamed_tops=(a.has_unnamed_top, b.has_unnamed_top),
        broken=broken,
        caveats=(a.caveat or caveats[0], b.caveat or caveats[1]),
        pairs=tuple(PairedCandidate(each, a.rating(each), b.rating(each)) for each in dict.fromkeys(a.best + b.best)),
        next_logprobs=(float(mine[next_token]), float(theirs[next_token])) if has_next else None,
        padding=padding,
        is_lower_bound=not is_whole,
        is_offset=is_whole and len(gaps) > 1 and abs(gaps[0]) > max(0.01, 100 * np.ptp(gaps)),
        divisor=_divisor(a.logits[shared], gaps) if is_whole else None,
        changed_tokens=_changed_tokens(gaps) if is_whole else None,
    )


def _same_width(rows: list[Floats]) -> tuple[list[Floats], float]:
    """The two rows at one width, and the probability that the wider one's padding holds."""
    width, wide = min(map(len, rows)), max(rows, key=len)
    if len(wide) == width:
        return rows, 0.0
    is_sound = bool(np.isfinite(wide.max()))
    padding = float(softmax(wide)[width:].sum()) if is_sound else 0.0
    if is_sound and padding <= MAX_PADDING_PROB:
        return [row[:width] for row in rows], padding
    return [np.pad(row, (0, len(wide) - len(row)), constant_values=-np.inf) for row in rows], padding


def _kl(logprobs_a: Floats, logprobs_b: Floats) -> float:
    # From log-probabilities: a probability of B's can underflow to 0 while its logit is finite.
    probs = np.exp(logprobs_a)
    possible = probs > 0
    return max(float((probs[possible] * (logprobs_a[possible] - logprobs_b[possible])).sum()), 0.0)


def _divisor(logits: Floats, gaps: Floats) -> float | None:
    if len(gaps) < FEWEST_SHARED or np.ptp(gaps) < _CLEAR_GAP or not np.ptp(logits):
        return None
    centred = logits - logits.mean()
    slope = float(centred @ gaps / (centred @ centred))
    fits = np.ptp(gaps - slope * centred) < np.ptp(gaps) / 100
    return 1 / (1 + slope) if fits and slope > -0.999 else None


def _changed_tokens(gaps: Floats) -> int | None:
    count = int(np.count_nonzero(np.abs(gaps) > ROUNDING))
    return count if 0 < count <= len(gaps) / 10 and np.abs(gaps).max() > _CLEAR_GAP else None
