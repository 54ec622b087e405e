"""A sequential likelihood-ratio test between guesses at a sampler.

Under a true guess, the likelihood ratio of any rival has a mean of at most 1 at each draw. So the chance that it ever
reaches R is at most 1/R (Ville's inequality), and the test may stop as soon as it is settled.
"""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from playground.diagnosis.doctor.server.observations import Matrix, Observations
from playground.diagnosis.doctor.server.predictions import HiddenCuts, SamplerGuess
from playground.diagnosis.doctor.server.probes import SettingProbe
from playground.diagnosis.doctor.server.report import (
    NOT_TESTABLE,
    ODDS_AGAINST_NEAR_MISS,
    ODDS_TO_ACCUSE,
    ODDS_TO_CLEAR,
)
from playground.sampling.formatting import plural
from playground.sampling.maths import Mask

#: The most that one draw counts, even an impossible one. So one misreported token accuses nobody.
_MOST_PER_DRAW = 1000.0
#: The least that one draw counts, so that a rival that is only nearly right can still refute a guess.
_LEAST_PER_DRAW = 0.02
_TINY = 1e-100


class LikelihoodTest:
    def __init__(self, probe: SettingProbe, hidden: HiddenCuts) -> None:
        self._probe, guesses = probe, len(probe.hypotheses)
        #: For each guess: the cuts that may be hidden after its temperature, if it is true.
        self._hidden_after = [hidden] * guesses
        #: [guess, rival]: the log of how much likelier the draws are under the rival.
        self._log_ratios = np.zeros((guesses, guesses))
        #: For each guess, how many draws it says are impossible.
        self._impossible = np.zeros(guesses, dtype=np.intp)
        self.draws = 0

    def add(self, seen: Observations, guesses: Sequence[SamplerGuess], hidden: HiddenCuts) -> None:
        """Two guesses are compared on the tokens whose chances both know, given that one of those was drawn."""
        if not len(seen):
            return
        pairs = list(zip(guesses, self._hidden_after, strict=True))
        predictions = [guess.predict(seen, hidden, after) for guess, after in pairs]
        self._hidden_after = [after.narrowed(seen, guess.temperature or 1) for guess, after in pairs]
        allowed = np.array([each.allowed for each in predictions])
        known = np.array([each.known for each in predictions])
        weights = np.array([each.weights for each in predictions])
        at = (slice(None), np.arange(len(seen)), seen.drawn)
        chance = weights[at][:, None] / _shared_mass(weights, known)
        most_chance = weights[at][:, None] / _shared_mass(np.array([each.sure_weights for each in predictions]), known)
        is_shared = known[at][:, None] & known[at][None]
        ratios = np.where(is_shared, chance.transpose(1, 0, 2) / most_chance.clip(min=_TINY), 1.0)
        ratios = np.where(allowed[at][:, None], ratios, _MOST_PER_DRAW)
        ratios = np.where(allowed[at][None], ratios, ~allowed[at][:, None])
        softened = _LEAST_PER_DRAW + (1 - _LEAST_PER_DRAW) * ratios.clip(max=_MOST_PER_DRAW)
        self._log_ratios += np.log(softened).sum(axis=2)
        self._impossible += (~allowed[at]).sum(axis=1)
        self.draws += len(seen)

    @property
    def _refuted(self) -> Mask:
        """The guesses that the rivals and the impossible draws together refute."""
        evidence = np.column_stack([self._log_ratios, self._impossible * np.log(_MOST_PER_DRAW)])
        return _log_mean(evidence) >= np.log(ODDS_TO_ACCUSE)

    def fitting(self) -> list[tuple[str, SamplerGuess]]:
        """Each outcome that is not refuted, with what the sampler then does for the first request."""
        return [(outcome, guesses[0]) for outcome, guesses in compress(self._probe.hypotheses, ~self._refuted)]

    def outcome(self) -> str | None:
        """An outcome stands when the draws fit it and have ruled out every other. None asks for more draws."""
        refuted, near_miss, honoured = self._refuted, *map(self._probe.having, ("applied wrongly", "honoured"))
        if refuted[~near_miss].all():
            return "applied wrongly" if honoured.any() else NOT_TESTABLE
        odds = np.where(near_miss, ODDS_AGAINST_NEAR_MISS, ODDS_TO_CLEAR)
        for outcome in ("honoured", "ignored", "before", "after"):
            if ((own := self._probe.having(outcome)) & ~refuted & (self._impossible == 0)).any():
                beaten = _log_mean(self._log_ratios[:, own]) >= np.log(odds)
                if (own | np.where(honoured, refuted, beaten)).all():
                    return outcome
        return None

    def detail(self, field: Callable[[str], str]) -> str:
        """`field` gives a setting's name in the server's requests."""
        probe, draws, honoured = self._probe, plural(self.draws, "draw"), self._probe.having("honoured")
        texts = (" and ".join(f"{field(name)} {value:g}" for name, value in each.items()) for each in probe.requests)
        sent = ", then ".join(dict.fromkeys(texts))
        count = min(self._impossible[honoured], default=0)
        impossible = f" {count} of them cannot happen if it is honoured." if count else ""
        match outcome := self.outcome():
            case "honoured" if probe.rivals:
                return f"{draws} fit {sent}, and not {probe.rivals}."
            case "honoured":
                return f"In {draws} with {sent}, repeats lost their lead. Probabilities do not show its strength."
            case "ignored":
                return f"{draws} with {sent} fit a sampler that does not read it.{impossible}"
            case "applied wrongly":
                return f"{draws} with {sent} fit neither that nor ignoring it.{impossible}"
            case "before" | "after":
                return f"Temperature comes {outcome} the cut, in {draws} with {sent}."
            case None if honoured.any() and self._refuted[honoured].all():
                return f"{draws} did not settle it. They do not fit {sent}, but it may be ignored or applied wrongly."
            case None:
                return f"{draws} did not settle it. A larger --budget may."
        return f"{draws} with {sent} fit neither order."


def _shared_mass(weights: Matrix, known: Mask) -> Matrix:
    """[guess, rival, position]: the guess's weight on the tokens that the rival knows."""
    mass = weights.transpose(1, 0, 2) @ known.transpose(1, 2, 0).astype(np.float64)
    return np.asarray(mass.transpose(1, 2, 0).clip(min=_TINY))


def _log_mean(logs: Matrix) -> Matrix:
    return np.asarray(np.logaddexp.reduce(logs, axis=1) - np.log(logs.shape[1]))
