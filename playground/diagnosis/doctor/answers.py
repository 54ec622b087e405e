"""What a sampler can answer, and whether an answer fits a prediction."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from playground.lazy import lazy
from playground.logits.kinds import rounding_error, significant_digits_error
from playground.sampling.maths import Floats, Ids, Mask, log, softmax

#: The chance, at most, that a correct sampler's draws are found wrong anywhere in one examination.
FALSE_ALARM = 1e-6
#: That chance is shared out among this many sets of draws.
MOST_TESTS = 2200
#: Naming a cause accuses nobody, so draws are held to one more closely: this is the chance of missing the true one.
NAMING_ERROR = 0.01
#: How far rounding may move a probability, as a share of it. It allows for a softmax in float16.
RELATIVE_ERROR = 5e-3
#: The same in float32. Among hundreds of hypotheses one would fit by chance, if it were allowed more.
CLOSE_ERROR = 2e-4
#: Probability that may be misplaced beyond that, in all: few bits hold a long tail poorly.
STRAY_MASS = 1e-4
#: A smaller probability counts as 0. float32 underflows near here, and a finite mask such as -100 leaves less.
NEGLIGIBLE = 1e-30
#: Beside a probability this small, a 0 may be the next one down.
_NEAR_UNDERFLOW = 1e-25
#: How far rounding may move a cut's threshold, as a share of it.
THRESHOLD_ERROR = 2e-4


@dataclass(frozen=True, eq=False)
class Prediction:
    probs: Floats
    #: The logits after the penalties. Among tokens that are equal here, a cut may keep any.
    scores: Floats
    #: The processed logits that `probs` come from.
    logits: Floats
    #: Takes a threshold's error and the logits' error. For each token that these could put on either side of a cut, it
    #: gives the probability if kept, on the scale of `probs`. Every other token has NaN.
    borderline: Callable[[float, float], Floats]

    @property
    def is_broken(self) -> bool:
        return bool(np.isnan(self.probs).any())

    def paired_with(self, values: Floats, among: Mask) -> tuple[Ids, Ids]:
        """The ids in `among`, worst first: once for the prediction, and once for `values`.

        The two lists differ only among tied tokens, which they pair up whichever way the sampler broke the tie.
        """
        ids = np.flatnonzero(among)
        scores = self.scores[ids]
        order = np.argsort(scores)
        if not np.any(scores[order][1:] == scores[order][:-1]):
            return ids[order], ids[order]
        return ids[np.lexsort((self.logits[ids], scores))], ids[np.lexsort((values[ids], scores))]


def printing_error(values: Floats) -> Floats:
    """How far printing may have moved each number, whether it kept some decimals or some significant digits."""
    with np.errstate(all="ignore"):
        return np.maximum(rounding_error(values), significant_digits_error(values))


def is_typed(values: Floats) -> bool:
    """Whether the numbers are so short, like [1, 0, 0], that they do not show how finely they were printed."""
    finite = values[np.isfinite(values)]
    return bool(np.allclose(finite, finite.round(1), rtol=1e-7, atol=0))


@dataclass(frozen=True, eq=False, kw_only=True)
class _Allowances:
    """How much of an answer may be the sampler's rounding."""

    relative_error: float = RELATIVE_ERROR
    threshold_error: float = THRESHOLD_ERROR
    stray_mass: float = STRAY_MASS
    #: How far the sampler's logits may be from those that the prediction used, after temperature.
    input_error: float = 0.0

    def _across_the_cut(self, prediction: Prediction, ids: Ids, crossing: Mask) -> Floats:
        """The probabilities of `ids`, once rounding has taken the `crossing` ones across a cut, where it can."""
        probs, if_kept = prediction.probs[ids], prediction.borderline(self.threshold_error, self.input_error)[ids]
        moved = np.where(crossing & ~np.isnan(if_kept), np.where(probs > 0, 0, if_kept), probs)
        return moved / (moved.sum() or 1)


@dataclass(frozen=True, eq=False)
class Probabilities(_Allowances):
    values: Floats
    #: The largest probability that the sampler prints as 0, if its other answers have shown that.
    resolution: float | None = None

    @lazy
    def error(self) -> Floats:
        unseen = NEGLIGIBLE if self.resolution is not None or not is_typed(self.values) else STRAY_MASS
        return np.maximum(printing_error(self.values), max(unseen, self.resolution or 0))

    def fits(self, prediction: Prediction) -> bool:
        if prediction.is_broken:
            # NaN comes out as it is, as zeros, or as whichever token a search through it ends on.
            return bool(not np.isfinite(self.values).all() or np.count_nonzero(self.values) <= 1)
        relative = self.relative_error + self.input_error
        last_survivor = prediction.probs.min(where=prediction.probs > 0, initial=1)
        if not abs(self.values.max() - prediction.probs.max()) <= 0.01 + relative + last_survivor:
            return False  # Most hypotheses end here, without a sort.
        if np.all(np.abs(self.values - prediction.probs) <= relative * prediction.probs + NEGLIGIBLE):
            return True  # And most right answers end here.
        ours, theirs = prediction.paired_with(self.values, (self.values != 0) | (prediction.probs > 0))
        probs, values, error = prediction.probs[ours], self.values[theirs], self.error[theirs]
        extra = (prediction.logits[ours] == -np.inf) & (np.abs(values) > NEGLIGIBLE)
        missing = (values == 0) & (probs * (1 - relative) > error)

        def is_close(probs: Floats) -> bool:
            return bool((np.abs(values - probs) - error - relative * probs).clip(min=0).sum() <= self.stray_mass)

        if not (extra | missing).any():
            return is_close(probs)
        # Asking what rounding could do at a cut is slow, so first suppose that it could do anything.
        rest = np.where(missing, 0, probs)
        if not rest.any() or not is_close(np.where(extra, values, rest * (1 - values[extra].sum()) / rest.sum())):
            return False
        probs = self._across_the_cut(prediction, ours, extra | missing)
        return bool(probs[extra].all()) and not probs[missing].any() and is_close(probs)

    @lazy
    def zeros_are_exact(self) -> bool:
        """Whether a 0 means that a token was cut, and cannot be a small probability that was rounded."""
        is_zero = self.values == 0
        at_zero = self.error.max(where=is_zero, initial=0)
        if is_zero.any() and self.values.min(where=~is_zero, initial=1) < _NEAR_UNDERFLOW:
            return False
        # A format such as %.2g never prints 0 for anything else. By chance, few numbers end in so many zeros.
        return bool(at_zero <= NEGLIGIBLE or np.log10(self.error[~is_zero] / at_zero).sum() >= 6)


@dataclass(frozen=True, eq=False)
class ProcessedLogits(_Allowances):
    """Logits after the penalties, the temperature and the cuts. A constant added to all of them does not matter."""

    logits: Floats

    @lazy
    def values(self) -> Floats:
        with np.errstate(invalid="ignore"):
            return softmax(self.logits)

    @lazy
    def masked(self) -> Mask:
        """The tokens that look cut: at -inf, or at a stand-in for it such as -1e9 or -100."""
        gap = self.logits.max() - self.logits
        return (gap > 9000) | ((gap > 60) & (self.logits == self.logits.min()))

    @lazy
    def _error(self) -> Floats:
        unmasked = np.where(self.masked, -np.inf, self.logits)
        return printing_error(unmasked) + 1e-5 * np.abs(np.nan_to_num(self.logits, neginf=0)) + self.input_error + 1e-3

    def fits(self, prediction: Prediction) -> bool:
        is_broken = not np.isfinite(self.logits.max())
        if is_broken or prediction.is_broken:
            return is_broken and prediction.is_broken
        if abs(self.values.max() - prediction.probs.max()) > 0.5:
            return False
        ours, theirs = prediction.paired_with(self.logits, ~self.masked | (prediction.logits > -np.inf))
        expected, given, error = prediction.logits[ours], self.logits[theirs], self._error[theirs]
        best = int(given.argmax())
        with np.errstate(invalid="ignore"):
            agree = np.abs((given - given[best]) - (expected - expected[best])) <= error + error[best]
        is_cut, should_be_cut = self.masked[theirs], expected == -np.inf
        # So far below the best, a surviving logit cannot be told from a mask.
        agree |= is_cut & (should_be_cut | (expected < expected[best] - 9000))
        if np.any(~agree & (is_cut == should_be_cut)):
            return False
        return bool(
            agree.all()
            or np.isfinite(prediction.borderline(self.threshold_error, self.input_error)[ours[~agree]]).all()
        )


@dataclass(frozen=True, eq=False)
class Draws(_Allowances):
    """How often each token came up in independent draws."""

    counts: Ids
    #: The chance, at most, that `fits` rejects the distribution that the draws really came from.
    error_rate: float = FALSE_ALARM / MOST_TESTS

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @lazy
    def values(self) -> Floats:
        return self.counts / self.total

    def fits(self, prediction: Prediction) -> bool:
        if prediction.is_broken:
            return bool(np.count_nonzero(self.counts) == 1)
        ours, theirs = prediction.paired_with(self.values, (self.counts > 0) | (prediction.probs > 0))
        probs, shares, scores = prediction.probs[ours], self.values[theirs], prediction.scores[ours]
        if self._may_come_from(probs, shares, scores):
            return True
        crossing = (shares > 0) != (probs > 0)
        return bool(crossing.any()) and self._may_come_from(
            self._across_the_cut(prediction, ours, crossing), shares, scores
        )

    def _may_come_from(self, probs: Floats, shares: Floats, scores: Floats) -> bool:
        """Tests each token's share, and the share of each token together with all worse ones.

        By Chernoff's bound, a share strays from p with a chance of at most 2 exp(-n KL(share || p)), for any n. Half of
        the error rate is spread evenly over the tokens and half by probability, so a long tail does not blunt the test.
        """
        if np.any(shares[probs == 0]):
            return False
        limits = np.log(8 / (self.error_rate * (probs + 1 / len(probs)))) / self.total
        last_of_tie = np.append(scores[1:] != scores[:-1], True)
        running = divergence(np.cumsum(shares).clip(max=1), np.cumsum(probs))
        return bool(np.all(divergence(shares, probs) <= limits) and np.all((running <= limits)[last_of_tie]))

    def log_likelihood(self, prediction: Prediction) -> float:
        ours: Ids = np.flatnonzero(self.counts)
        theirs = ours
        if not prediction.probs[ours].all():
            ours, theirs = prediction.paired_with(self.values, (self.counts > 0) | (prediction.probs > 0))
            ours, theirs = ours[self.counts[theirs] > 0], theirs[self.counts[theirs] > 0]
        return float(self.counts[theirs] @ log(prediction.probs[ours]))


def divergence(shares: Floats, probs: Floats) -> Floats:
    """KL(share || p) between two coins, for the p nearest to the share that rounding allows."""
    nearest = shares.clip(probs * (1 - RELATIVE_ERROR), probs * (1 + RELATIVE_ERROR))
    with np.errstate(all="ignore"):
        terms = np.stack([shares * np.log(shares / nearest), (1 - shares) * np.log((1 - shares) / (1 - nearest))])
    return np.asarray(np.nansum(terms, axis=0))


class FixedRandomNumber(NamedTuple):
    """The one random number of a sampler that reseeds, and how it lays the tokens end to end."""

    value: float
    error: float
    best_first: bool


@dataclass(frozen=True, eq=False)
class FixedDraw:
    """The token that a sampler always draws for one case."""

    #: 1 for that token, and 0 for the others.
    values: Floats
    number: FixedRandomNumber | None

    def fits(self, prediction: Prediction) -> bool:
        if prediction.is_broken:
            return True
        token, probs, scores = self.values.argmax(), prediction.probs, prediction.scores
        if self.number is None or probs[token] == 0:
            return bool(probs[token] > 1e-6)
        start = probs[scores > scores[token]].sum() if self.number.best_first else probs[:token].sum()
        return bool(start - self.number.error <= self.number.value <= start + probs[token] + self.number.error)


@dataclass(frozen=True)
class Fault:
    """No usable answer."""

    #: "failed" is an exception, an error reply or an impossible token, after which the sampler can go on.
    kind: Literal["failed", "crashed", "hung", "rubbish"]
    #: A sentence.
    message: str

    def fits(self, prediction: Prediction) -> bool:
        return prediction.is_broken and self.kind != "rubbish"


#: What a visitor can give as their sampler's output.
Output = Probabilities | ProcessedLogits | Draws
Answer = Output | FixedDraw | Fault
