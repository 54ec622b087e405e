"""One candidate token, as every chart, table and JSON document lists it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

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

    @classmethod
    def of(cls, outcome: Outcome, token: int, label: Labeller, text: Labeller | None = None) -> Self:
        return cls(
            token,
            (text or label)(token),
            label(token),
            float(outcome.raw_logits[token]),
            float(outcome.raw_probs[token]),
            float(outcome.logits[token]),
            float(outcome.probs[token]),
            outcome.cut_by(token),
        )
