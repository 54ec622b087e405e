"""What a sampler can answer, and whether an answer fits a prediction."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from playground.diagnosis.kinds import rounding_error
from playground.lazy import lazy
from playground.sampling.maths import Floats, Ids

#: The chance, at most, that a correct sampler's draws are found wrong anywhere in one examination.
FALSE_ALARM = 1e-6
#: That chance is shared out among this many cases.
MOST_CASES = 100
#: How far rounding may move a probability, as a share of it. It allows for a softmax in float16.
RELATIVE_ERROR = 5e-3
#: Probability that may be anywhere: in a long tail, rounding decides which token is the last to stay.
STRAY_MASS = 1e-4


@dataclass(frozen=True, eq=False)
class Prediction:
    probs: Floats
    #: The logits after the penalties. Among tokens that are equal here, a cut may keep any.
    scores: Floats

    @property
    def is_broken(self) -> bool:
        return bool(np.isnan(self.probs).any())

    def aligned_with(self, values: Floats) -> tuple[Floats, Ids]:
        """Its probabilities, and the order of `values` that matches them whichever way ties were broken."""
        return self.probs[np.lexsort((self.probs, self.scores))], np.lexsort((values, self.scores))


@dataclass(frozen=True, eq=False)
class Probabilities:
    values: Floats
    relative_error: float = RELATIVE_ERROR

    @lazy
    def _printing_error(self) -> Floats:
        return rounding_error(self.values)

    def fits(self, prediction: Prediction) -> bool:
        if prediction.is_broken:
            # NaN comes out as it is, as zeros, or as whichever token a search through it ends on.
            return bool(not np.isfinite(self.values).all() or np.count_nonzero(self.values) <= 1)
        if not abs(self.values.max() - prediction.probs.max()) <= 0.01 + self.relative_error:
            return False  # Most hypotheses end here, without a sort.
        probs, order = prediction.aligned_with(self.values)
        excess = np.abs(self.values[order] - probs) - self._printing_error[order] - self.relative_error * probs
        return bool(excess.clip(min=0).sum() <= STRAY_MASS)


@dataclass(frozen=True, eq=False)
class Draws:
    """How often each token came up in independent draws."""

    counts: Ids

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def values(self) -> Floats:
        return self.counts / self.total

    def fits(self, prediction: Prediction) -> bool:
        """By Chernoff's bound, a share strays from p with a chance of at most 2 exp(-n KL(share || p)), for any n."""
        if prediction.is_broken:
            return bool(np.count_nonzero(self.counts) == 1)
        probs, order = prediction.aligned_with(self.values)
        shares = self.values[order]
        nearest = shares.clip(probs * (1 - RELATIVE_ERROR), probs * (1 + RELATIVE_ERROR))
        with np.errstate(all="ignore"):
            terms = np.stack([shares * np.log(shares / nearest), (1 - shares) * np.log((1 - shares) / (1 - nearest))])
        divergence = np.nansum(terms, axis=0).max()
        return bool(self.total * divergence <= math.log(2 * len(probs) * MOST_CASES / FALSE_ALARM))


@dataclass(frozen=True)
class FixedRandomNumber:
    """The one random number of a sampler that reseeds, and how it lays the tokens end to end."""

    value: float
    error: float
    best_first: bool


@dataclass(frozen=True, eq=False)
class FixedDraw:
    """The token that a sampler always draws for one case."""

    token: int
    vocab_size: int
    number: FixedRandomNumber | None

    @property
    def values(self) -> Floats:
        return (np.arange(self.vocab_size) == self.token).astype(np.float64)

    def fits(self, prediction: Prediction) -> bool:
        if prediction.is_broken:
            return True
        probs, scores = prediction.probs, prediction.scores
        if self.number is None or probs[self.token] == 0:
            return bool(probs[self.token] > 1e-6)
        start = probs[scores > scores[self.token]].sum() if self.number.best_first else probs[: self.token].sum()
        return bool(start - self.number.error <= self.number.value <= start + probs[self.token] + self.number.error)


@dataclass(frozen=True)
class Fault:
    """No usable answer."""

    #: "failed" is an exception, an error reply or an impossible token, after which the sampler can go on.
    kind: Literal["failed", "crashed", "hung", "rubbish"]
    #: A sentence.
    message: str

    def fits(self, prediction: Prediction) -> bool:
        return prediction.is_broken and self.kind != "rubbish"


Answer = Probabilities | Draws | FixedDraw | Fault
