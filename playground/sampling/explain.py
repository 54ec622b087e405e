"""One plain sentence on what the chain did to a token."""

from dataclasses import replace

import numpy as np

from playground.sampling.chain import Outcome
from playground.sampling.formatting import percent
from playground.sampling.maths import above
from playground.sampling.settings import SPECS, STAGES
from playground.sampling.stages.reasons import TokenAtStage


def stage_title(name: str, outcome: Outcome) -> str:
    """The stage with its value, such as "top-p 0.9"."""
    value = _value(name, outcome)
    return f"{SPECS[name].label} {value:g}" if isinstance(value, int | float) else SPECS[name].label


def explain(outcome: Outcome, token: int) -> str:
    """The stage that cut the token and why, or how it got through each stage that concerned it."""
    clauses = []
    for place, result in enumerate(outcome.stages):
        stage = STAGES[result.name]
        if result.before[token] == -np.inf:
            return "impossible from the start: its logit is -∞"
        if stage.adjusts and result.before[token] == result.logits[token]:
            continue
        step = replace(outcome.step, earlier=outcome.stages[:place])
        reason = stage.reason(TokenAtStage(token, result, _value(result.name, outcome), step))
        title = stage_title(result.name, outcome)
        if result.cut(token):
            return f"cut by {title}: {reason}"
        if result.name != "temperature":  # It treats all tokens alike, so it says nothing about this one.
            clauses.append(f"{'under' if stage.adjusts else 'kept by'} {title}: {reason}")
    before, after = percent(outcome.raw_probs[token]), percent(outcome.probs[token])
    return "; ".join([f"{before} from the model and {after} from the sampler", *clauses])


def stretch(outcome: Outcome, token: int) -> tuple[float, float]:
    """The random numbers that pick the token: from the first up to the second."""
    start = float(outcome.probs[above(outcome.probs, token)].sum())
    return start, start + float(outcome.probs[token])


def _value(name: str, outcome: Outcome) -> object:
    settings = outcome.step.settings
    return 0.0 if name == "temperature" and settings.strategy == "greedy" else getattr(settings, name)
