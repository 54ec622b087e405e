"""One candidate token, as every chart, table and JSON document lists it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from playground.sampling.outcome import Outcome

#: Gives the name to show for a token id.
Labeller = Callable[[int], str]


@dataclass(frozen=True)
class Candidate:
    #: None for a row that stands for many tokens together.
    id: int | None
    #: The token's own text.
    token: str
    #: The same for display, with blanks made visible.
    label: str
    logit: float
    prob: float
    sampler_logit: float
    sampler_prob: float
    #: The name of the stage that removed it.
    cut_by: str | None
    #: The sampler's three values are an estimate. `Outcome.estimate_reason` says why.
    is_estimate: bool

    @classmethod
    def of(cls, outcome: Outcome, token: int, label: Labeller, text: Labeller | None = None) -> Self:
        return cls.of_each(outcome, [token], label, text)[0]

    @classmethod
    def of_each(cls, outcome: Outcome, tokens: list[int], label: Labeller, text: Labeller | None = None) -> list[Self]:
        ids = np.array(tokens, dtype=np.intp)
        arrays = (outcome.raw_logits, outcome.raw_probs, outcome.logits, outcome.probs)
        candidates = []
        for token, logit, prob, left, share in zip(tokens, *(array[ids].tolist() for array in arrays), strict=True):
            name, cut_by = label(token), None if left > -np.inf else outcome.cut_by(token)
            own_text = text(token) if text else name
            candidates.append(cls(token, own_text, name, logit, prob, left, share, cut_by, not outcome.is_exact))
        return candidates
