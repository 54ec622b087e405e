"""What a sampler may draw at each position, as far as a list of the likeliest tokens settles it.

The playground's own sampler gives one distribution from every logit. These are bounds instead. They hold whatever the
unlisted tokens are, and whatever mild cut the server adds and cannot be told to leave out.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from playground.diagnosis.doctor.server.observations import TIE, Matrix, Observations
from playground.sampling.maths import Mask

#: A repetition penalty of 2 lowers a logit by at least this, unless the logit is between -0.5 and 1.
_LEAST_REPETITION = 0.5
#: A token with less than this share of the top token's chance is nearly never drawn, whether or not it is cut.
_FAINT = 0.003


@dataclass(frozen=True)
class HiddenCuts:
    """The harshest cuts that the server may apply unasked. Its top-k is taken to keep every listed token."""

    min_p: float = 0.1
    top_p: float = 0.8

    def narrowed(self, seen: Observations, temperature: float = 1) -> Self:
        """A token that was drawn was not cut, so each unlikely draw leaves less room for a cut after `temperature`."""
        at = np.arange(len(seen)), seen.drawn
        min_p = np.exp(-seen.gaps[at] / temperature).min(initial=self.min_p)
        return type(self)(float(min_p), float(_mass_above(seen, temperature, self)[0][at].max(initial=self.top_p)))


@dataclass(frozen=True)
class ExpectedDraws:
    #: The tokens that can be drawn.
    allowed: Mask
    #: The tokens whose chances are known, relative to one another. A token that is surely cut is one.
    known: Mask
    #: Those relative chances, and 0 for every other token.
    weights: Matrix
    #: The same, without the faint tokens that a hidden cut may remove.
    sure_weights: Matrix


@dataclass(frozen=True)
class SamplerGuess:
    """One thing that the server's sampler may be doing. It has at most one cut, and penalties only when greedy."""

    temperature: float = 1
    top_k: float = 0
    top_p: float = 1
    min_p: float = 0
    temperature_first: bool = True
    #: The bug in which top-p leaves out the token that crosses p.
    drops_crossing: bool = False
    frequency_penalty: float = 0
    presence_penalty: float = 0
    repetition_penalty: float = 1
    #: The temperature that turns the listed probabilities back into the raw ones.
    raw_temperature: float = 1

    def on_lists_scaled_by(self, scale: float) -> Self:
        """The same sampler, for a server whose listed gaps are `scale` times the raw ones."""
        return replace(self, temperature=self.temperature * scale, raw_temperature=scale)

    def predict(self, seen: Observations, hidden: HiddenCuts, hidden_after: HiddenCuts) -> ExpectedDraws:
        """A hidden cut may come before the temperature, or after it."""
        if self.temperature == 0:
            allowed = self._may_win(seen)
            sure = allowed & (allowed.sum(axis=1, keepdims=True) == 1)
            weights = (seen.reported & sure).astype(np.float64)
            return ExpectedDraws(allowed, seen.reported & (sure | ~allowed), weights, weights)
        sure, allowed = self._survivors(seen, hidden)
        for temperature, cuts in ((self.raw_temperature, hidden), (self.temperature, hidden_after)):
            sure &= seen.gaps / temperature < -np.log(max(cuts.min_p, 1e-30))
            sure &= _mass_above(seen, temperature, cuts)[1] < cuts.top_p
        weights = np.exp(-seen.gaps / self.temperature) * allowed
        known = seen.reported & (sure | (weights < _FAINT))
        return ExpectedDraws(allowed, known, weights * known, weights * (known & sure))

    def _may_win(self, seen: Observations) -> Mask:
        """Engines differ on whether a penalty counts the prompt, so each score has a least and a most."""
        most, least = (
            seen.logprobs - self.frequency_penalty * count - self.presence_penalty * (count > 0)
            for count in (seen.written, seen.written + seen.prompted)
        )
        if self.repetition_penalty != 1:  # It scales the logit itself, which log-probabilities do not show.
            most = most - _LEAST_REPETITION * (seen.written > 0)
            least = np.where(seen.may_repeat, -np.inf, least)
        is_listed = np.arange(seen.logprobs.shape[1]) < seen.logprobs.shape[1] - 1
        return np.asarray(most >= np.where(is_listed, least, -np.inf).max(axis=1, keepdims=True) - TIE)

    def _survivors(self, seen: Observations, hidden: HiddenCuts) -> tuple[Mask, Mask]:
        """The tokens that surely survive the cut, and those that may."""
        gaps, temperature = seen.gaps, self.temperature if self.temperature_first else self.raw_temperature
        if k := int(self.top_k):
            if k >= gaps.shape[1]:
                return gaps < gaps[:, -1:] - TIE, gaps >= 0
            return gaps < gaps[:, k, None] - TIE, gaps <= gaps[:, k - 1, None] + TIE
        if self.min_p:
            limit = -np.log(self.min_p) * temperature
            return gaps < limit - TIE, gaps <= limit + TIE
        if self.top_p < 1:
            least, most = _mass_above(seen, temperature, hidden, self.drops_crossing)
            is_top = gaps <= TIE
            is_only_top = is_top & (is_top.sum(axis=1, keepdims=True) == 1)
            return is_only_top | (most < self.top_p - 0.005), is_top | (least <= self.top_p + 0.005)
        return gaps >= 0, gaps >= 0


@lru_cache(maxsize=64)
def _mass_above(
    seen: Observations, temperature: float, hidden: HiddenCuts, with_own: bool = False
) -> tuple[Matrix, Matrix]:
    """The least and the most that the likelier tokens can hold, as a share of what reaches top-p."""
    weights = np.exp(-seen.gaps / temperature)
    listed = weights[:, :-1]
    before = weights.cumsum(axis=1) - weights
    rows = np.arange(len(seen))[:, None]
    surely, perhaps = before[rows, seen.best_rank], (before + weights)[rows, seen.worst_rank]
    if with_own:
        surely += weights
    else:
        perhaps -= weights
    # Below temperature 1, the unlisted tokens weigh most if each is as likely as the last listed one.
    unlisted = (1.001 - np.exp(seen.logprobs[:, :-1]).sum(axis=1, keepdims=True)).clip(min=0)
    tail = unlisted * np.exp(-seen.logprobs[:, -1:]) * weights[:, -1:] if temperature <= 1 else np.inf
    after_min_p = np.where(listed >= hidden.min_p, listed, 0).sum(axis=1, keepdims=True)
    return surely / (listed.sum(axis=1, keepdims=True) + tail), perhaps / after_min_p
