"""What the sampler did to one token: its row in every chart, table and JSON document, and a sentence on why."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from playground.sampling.formatting import marked, number, percent
from playground.sampling.maths import rank
from playground.sampling.sampler import Outcome
from playground.sampling.stage import TokenAtStage
from playground.sampling.stages.processors import Processor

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


def explain(outcome: Outcome, token: int) -> str:
    """Why the token was cut and which penalties or biases put it there, or how it got through each stage."""
    if outcome.raw.listed is not None and token not in outcome.raw.listed:
        return "not among the listed tokens, so its probability is not known"
    clauses: list[str] = []
    adjustments: list[str] = []  # They are told only of a token that is cut.
    is_cut = outcome.logits[token] == -np.inf
    for place, result in enumerate(outcome.stages):
        stage = result.stage
        if result.before[token] == -np.inf:
            if result.logits[token] > -np.inf:
                clauses.append(f"put back by {stage.title}, with the logit {number(result.logits[token])}")
            elif all(later.logits[token] == -np.inf for later in outcome.stages[place:]):
                return "impossible from the start: its logit is -∞"
            continue
        if stage.adjusts and result.before[token] == result.logits[token]:
            if isinstance(stage.value, Processor):
                clauses.append(f"left as it is by {stage.title}")
            if is_cut and (was := rank(result.before, token)) != (now := rank(result.logits, token)):
                adjustments.append(f"{stage.title} moved other tokens, which took it from rank {was:,} to {now:,}")
            continue
        if result.name == "temperature" and not result.cut(token):
            continue  # It treats all tokens alike, so it says nothing about this one.
        context = outcome.context.after(outcome.stages[:place])
        reason = stage.reason(TokenAtStage(token, result.with_stand_ins or result, context))
        if result.cut(token) and any(later.logits[token] > -np.inf for later in outcome.stages[place:]):
            clauses.append(f"cut by {stage.title}: {reason}")
            continue
        if result.cut(token):
            earlier = f"; before that, {'; then '.join(adjustments)}" if adjustments else ""
            return f"cut by {stage.title}: {reason}{earlier}"
        if stage.adjusts:
            adjustments.append(f"under {stage.title}: {reason}")
        clauses.append(f"{'under' if stage.adjusts else 'kept by'} {stage.title}: {reason}")
    before = marked(percent(outcome.raw_probs[token]), outcome.raw.is_estimate)
    after = outcome.marked(percent(outcome.probs[token]))
    return "; ".join([f"{before} from the model and {after} from the sampler", *clauses])


def stretch(outcome: Outcome, token: int) -> tuple[float, float]:
    """The start and the end of the range of random numbers that pick the token."""
    start = outcome.drawable.mass_before(token)
    return start, start + float(outcome.probs[token])
