"""How well a row of logits explains a token, for each way in which a loop may choose one."""

from dataclasses import dataclass, field

import numpy as np

from playground.models.runtime.session import Array

#: How often a greedy loop takes another token than the top one, as after a penalty.
LAPSE = 0.05
#: A sampling loop is taken to draw at one of these. The low one also stands for top-k and top-p.
_TEMPERATURES = np.array([[1.0], [0.6], [2.5]], np.float32)
#: The ways of choosing are greedy decoding, and then sampling at each temperature.
WAYS = 1 + len(_TEMPERATURES)
GREEDY, PLAIN, HOT = 0, 1, WAYS - 1


@dataclass(frozen=True, eq=False)
class Fit:
    chances: Array = field(default_factory=lambda: np.zeros(WAYS))
    top: int = -1
    #: How many tokens are likelier, and the probability of all the others.
    rank: int = 2**31
    tail: float = 0.0

    @property
    def prob(self) -> float:
        return float(self.chances[PLAIN])

    @property
    def is_top(self) -> bool:
        return self.rank == 0


class Logits:
    """One row of logits, or of probabilities if the graph ends in a softmax. It is normalised only once."""

    def __init__(self, values: Array) -> None:
        self.values, self.size, self.top = values, len(values), int(values.argmax())
        self._is_probs = values.min() >= 0 and abs(values.sum(dtype=np.float32) - 1) < 0.01
        self._sums = self._weights(slice(None)).sum(axis=1, keepdims=True)

    def probs(self, tokens: slice | list[int] = slice(None)) -> Array:
        """[temperatures, tokens]"""
        return np.asarray(self._weights(tokens) / self._sums)

    def chances(self, token: int) -> Array:
        """The token's probability for each way of choosing."""
        if not (0 <= token < self.size and self._sums.min() > 0):
            return np.zeros(WAYS)
        probs, is_top = self.probs([token])[:, 0], self.values[token] == self.values[self.top]
        return np.array([(1 - LAPSE) * is_top + LAPSE * probs[0], *probs], float)

    def fit(self, token: int) -> Fit:
        if not (chances := self.chances(token)).any():
            return Fit(top=self.top)
        is_likelier = self.values > self.values[token]
        return Fit(chances, self.top, int(is_likelier.sum()), float(self.probs()[0] @ ~is_likelier))

    def _weights(self, tokens: slice | list[int]) -> Array:
        values = self.values[tokens].astype(np.float32, copy=False)
        scores = np.log(np.maximum(values, 1e-30)) if self._is_probs else values - self.values[self.top]
        return np.asarray(np.exp(np.maximum(scores / _TEMPERATURES, -70)))  # Subnormal numbers are slow.


def certain(is_hit: bool) -> Array:
    """The chances of a token that is named outright, or is not. That is a greedy loop, with the same lapses."""
    return np.where(np.arange(WAYS) == GREEDY, (1 - LAPSE) * is_hit, 0)
