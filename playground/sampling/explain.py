"""One plain sentence on what the sampler did to a token."""

import numpy as np

from playground.sampling.formatting import marked, number, percent
from playground.sampling.maths import rank
from playground.sampling.outcome import Outcome
from playground.sampling.stage import TokenAtStage
from playground.sampling.stages.processors import Processor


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
