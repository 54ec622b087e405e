"""How well a row of logits explains a token, for each way in which a loop may choose one."""

from dataclasses import dataclass

import numpy as np

from playground.models.runtime.session import Array

#: How often a greedy loop takes another token than the top one, as after a penalty.
LAPSE = 0.05
#: A sampling loop is taken to draw at one of these.
_TEMPERATURES = np.array([[1.0], [2.5]], np.float32)


@dataclass(frozen=True)
class Fit:
    prob: float = 0.0
    #: Its probability at the high temperature.
    hot: float = 0.0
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
        plain, hot = probs
        top = int(plain.argmax())
        if not 0 <= token < len(plain) or not plain[top] > 0:
            return cls(top=top)
        is_likelier = hot > hot[token]
        return cls(float(plain[token]), float(hot[token]), top, int(is_likelier.sum()), float(plain @ ~is_likelier))

    @property
    def is_top(self) -> bool:
        return self.rank == 0

    @property
    def chances(self) -> Array:
        """In a greedy loop, a sampling one and a hot one."""
        return np.array([(1 - LAPSE) * self.is_top + LAPSE * self.prob, self.prob, self.hot])


def tempered(logits: Array) -> Array:
    """[temperatures, vocab]: the probabilities. A graph that ends in a softmax gives those in place of logits."""
    values = logits.astype(np.float32, copy=False)
    is_probs = values.min() >= 0 and abs(values.sum() - 1) < 0.01
    scores = np.log(np.maximum(values, 1e-30)) if is_probs else np.maximum(values - values.max(), -80)
    weights = np.exp(scores / _TEMPERATURES)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def certain(is_hit: bool) -> Array:
    """The chances of a token that is named outright, or is not. That is a greedy loop, with the same lapses."""
    return np.array([(1 - LAPSE) * is_hit, 0, 0])
