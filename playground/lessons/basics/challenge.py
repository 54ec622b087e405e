"""Checking a lesson's challenge: what can be measured, and how each goal stands."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from playground.lessons.basics.experiment import Experiment, Text
from playground.lessons.basics.lesson import Goal, control_label
from playground.sampling.formatting import percent_such_that
from playground.sampling.maths import bits, entropy, rank


@dataclass(frozen=True)
class Measure:
    label: str
    of: Callable[[Experiment, Text], float]
    #: It runs from 0 to 1, and is shown as a percentage.
    is_share: bool = False
    #: It is not known until the lesson's text is written.
    needs_text: bool = False


def _second_probability(experiment: Experiment, text: Text) -> float:
    return float(experiment.outcome.probs[experiment.outcome.raw.best(2)[-1]])


def _kept_probability(experiment: Experiment, text: Text) -> float:
    outcome = experiment.outcome
    return min(float(outcome.raw_probs[outcome.logits > -np.inf].sum()), 1.0)


def own_tokens(experiment: Experiment) -> list[int]:
    """The prompt's tokens, without those that a tokenizer or a chat template adds."""
    return experiment.model.tokenizer.encode_text(experiment.prompt, add_special=False)


MEASURES: Mapping[str, Measure] = {
    "words": Measure("words", lambda at, _: len(at.prompt.split())),
    "tokens": Measure("tokens", lambda at, _: len(own_tokens(at))),
    "kept": Measure("tokens left", lambda at, _: at.outcome.survivors),
    "kept_probability": Measure("probability kept", _kept_probability, is_share=True),
    "best_probability": Measure("best token's chance", lambda at, _: at.outcome.probs.max(), is_share=True),
    "second_probability": Measure("second token's chance", _second_probability, is_share=True),
    "entropy": Measure("entropy in bits", lambda at, _: round(bits(entropy(at.outcome.probs)), 2)),
    "rank": Measure("place of the picked token", lambda at, _: rank(at.outcome.raw_logits, at.step.token)),
    "repeats": Measure("repeated tokens", lambda _, text: len(text.repeated), needs_text=True),
}


@dataclass(frozen=True)
class GoalStatus:
    label: str
    wanted: str
    #: None, like `is_met`, while the text that it is measured on is still to be written.
    value: str | None
    is_met: bool | None


def check_goals(experiment: Experiment, text: Text | None = None) -> list[GoalStatus]:
    return [_status(goal, experiment, text) for goal in experiment.lesson.goals]


def _status(goal: Goal, experiment: Experiment, text: Text | None) -> GoalStatus:
    measure = MEASURES.get(goal.name) or Measure(control_label(goal.name), lambda at, _: at.slider(goal.name))
    wanted = _wanted(goal, (lambda end: f"{end * 100:.10g}%") if measure.is_share else (lambda end: f"{end:,.10g}"))
    if measure.needs_text and text is None:
        return GoalStatus(measure.label, wanted, None, None)
    value = float(measure.of(experiment, text or Text(experiment.prompt_ids, len(experiment.prompt_ids))))
    is_met = goal.is_met(value)
    shown = percent_such_that(value, lambda near: goal.is_met(near) == is_met) if measure.is_share else f"{value:,.10g}"
    return GoalStatus(measure.label, wanted, shown, is_met)


def _wanted(goal: Goal, written: Callable[[float], str]) -> str:
    if goal.high is None:
        return f"{written(goal.low or 0)} or more"
    if goal.low is None:
        return f"at most {written(goal.high)}"
    return written(goal.low) if goal.low == goal.high else f"{written(goal.low)} to {written(goal.high)}"
