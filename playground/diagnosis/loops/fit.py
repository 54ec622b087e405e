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
    #: The token's probability for each way of choosing.
    chances: Array = field(default_factory=lambda: np.zeros(WAYS))
    top: int = -1
    #: How many tokens are likelier, and the probability of all the others.
    rank: int = 2**31
    tail: float = 0.0

    @classmethod
    def of(cls, logits: Array, token: int) -> "Fit":
        return cls.under(tempered(logits), token)

    @classmethod
    def under(cls, probs: Array, token: int) -> "Fit":
        """`probs` are from `tempered`."""
        plain, hot = probs[0], probs[-1]
        top = int(plain.argmax())
        if not 0 <= token < len(plain) or not plain[top] > 0:
            return cls(top=top)
        is_likelier = hot > hot[token]
        rank = int(is_likelier.sum())
        greedy = (1 - LAPSE) * (rank == 0) + LAPSE * plain[token]
        return cls(np.array([greedy, *probs[:, token]], float), top, rank, float(plain @ ~is_likelier))

    @property
    def prob(self) -> float:
        return float(self.chances[PLAIN])

    @property
    def is_top(self) -> bool:
        return self.rank == 0


def tempered(logits: Array) -> Array:
    """[temperatures, vocab]: the probabilities. A graph that ends in a softmax gives those in place of logits."""
    values = logits.astype(np.float32, copy=False)
    is_probs = values.min() >= 0 and abs(values.sum() - 1) < 0.01
    scores = np.log(np.maximum(values, 1e-30)) if is_probs else values - values.max()
    weights = np.exp(np.maximum(scores / _TEMPERATURES, -70))  # Subnormal numbers are slow.
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def certain(is_hit: bool) -> Array:
    """The chances of a token that is named outright, or is not. That is a greedy loop, with the same lapses."""
    return np.where(np.arange(WAYS) == GREEDY, (1 - LAPSE) * is_hit, 0)
