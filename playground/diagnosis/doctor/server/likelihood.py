"""A sequential likelihood-ratio test between guesses at a sampler.

Under a true guess, the likelihood ratio of any rival has a mean of at most 1 at each draw. So the chance that it ever
reaches R is at most 1/R (Ville's inequality), and the test may stop as soon as it is settled.
"""

from collections.abc import Sequence

import numpy as np

from playground.diagnosis.doctor.server.observations import Matrix, Observations
from playground.diagnosis.doctor.server.predictions import HiddenCuts, SamplerGuess
from playground.sampling.maths import Mask

#: The most that one draw counts, even an impossible one. So one misreported token accuses nobody.
_MOST_PER_DRAW = 1000.0
#: The least that one draw counts, so that a rival that is only nearly right can still refute a guess.
_LEAST_PER_DRAW = 0.02
_TINY = 1e-100


class LikelihoodTest:
    def __init__(self, guesses: int, hidden: HiddenCuts) -> None:
        #: For each guess: the cuts that may be hidden after its temperature, if it is true.
        self._hidden_after = [hidden] * guesses
        #: [guess, rival]: the log of how much likelier the draws are under the rival.
        self._log_ratios = np.zeros((guesses, guesses))
        #: For each guess, how many draws it says are impossible.
        self.impossible = np.zeros(guesses, dtype=np.intp)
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
        self.impossible += (~allowed[at]).sum(axis=1)
        self.draws += len(seen)

    def refuted(self, odds: float) -> Mask:
        """The guesses that the rivals and the impossible draws together refute. A true one is, once in `odds` tests."""
        evidence = np.column_stack([self._log_ratios, self.impossible * np.log(_MOST_PER_DRAW)])
        return _log_mean(evidence) >= np.log(odds)

    def beaten_by(self, rivals: Mask, odds: float) -> Mask:
        """The guesses under which the draws are `odds` times less likely than under these rivals, on average."""
        return _log_mean(self._log_ratios[:, rivals]) >= np.log(odds)


def _shared_mass(weights: Matrix, known: Mask) -> Matrix:
    """[guess, rival, position]: the guess's weight on the tokens that the rival knows."""
    mass = weights.transpose(1, 0, 2) @ known.transpose(1, 2, 0).astype(np.float64)
    return np.asarray(mass.transpose(1, 2, 0).clip(min=_TINY))


def _log_mean(logs: Matrix) -> Matrix:
    return np.asarray(np.logaddexp.reduce(logs, axis=1) - np.log(logs.shape[1]))
