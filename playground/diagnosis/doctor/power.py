"""What one case that looks right has really ruled out, and what more it would take."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from playground.diagnosis.doctor.answers import Draws, Prediction, Probabilities, ProcessedLogits
from playground.diagnosis.doctor.case import Case
from playground.diagnosis.doctor.hypotheses.search import BUG_FORMS, RESEED, Evidence, hypotheses, predict
from playground.sampling import SPECS, Settings
from playground.sampling.formatting import plural
from playground.sampling.order import active_stages

#: What a visitor can give as their sampler's output.
Output = Probabilities | ProcessedLogits | Draws

#: Draws rule a cause out when they are 1,000 times likelier without it. This is the logarithm of that.
STRONG_EVIDENCE = math.log(1000)
#: Past this many draws, asking for the probabilities is the only practical advice.
_MOST_DRAWS = 100_000


@dataclass(frozen=True)
class Power:
    #: A sentence that says what would settle the case. None if it is settled.
    needs: str | None
    #: Pitfalls that would change the true output, but by too little to see in what was given.
    not_ruled_out: list[str]
    #: Pitfalls that would change nothing for this input.
    invisible: list[str]
    #: The labels of settings that are on, but change nothing for this input.
    idle_settings: list[str]


def without_each_setting(settings: Settings) -> Iterator[tuple[str, Settings]]:
    """For each stage that is on: its label, and the settings with it off."""
    for name in active_stages(settings):
        yield SPECS[name].label, settings.replace(**{name: SPECS[name].off})


def assess(case: Case, answer: Output) -> Power:
    """Runs each bug, and each setting switched off, beside the correct sampler that the answer fits."""
    settings, right = _closest_correct(case, answer)
    exact = ProcessedLogits(right.logits) if isinstance(answer, ProcessedLogits) else Probabilities(right.probs)
    exact = replace(exact, resolution=0.0) if isinstance(exact, Probabilities) else exact
    rivals = {label: [predict(case, off)] for label, off in without_each_setting(settings)}
    labels = list(rivals)
    for (form,) in hypotheses(BUG_FORMS, 1, [settings]):
        is_unseen = form.is_in_the_draw and isinstance(answer, ProcessedLogits)
        rival = right if is_unseen else predict(case, settings, (form,))
        # Short of NaN, arithmetic in fewer bits is only rounding.
        if form.pitfall != "softmax-overflow" or rival.is_broken:
            rivals.setdefault(form.pitfall, []).append(rival)

    different = {name: [r for r in each if r.is_broken or not exact.fits(r)] for name, each in rivals.items()}
    still_open = {name: [r for r in each if _is_open(r, right, answer)] for name, each in different.items()}
    still_open = {name: each for name, each in still_open.items() if each}
    idle = [label for label in labels if not different[label]]
    invisible = [name for name in rivals if name not in labels and not different[name]]
    pitfalls = [name for name in still_open if name not in labels]

    needs = None
    if isinstance(answer, Draws):
        if answer.counts.max() == answer.total and right.probs.max() < 0.999:
            pitfalls.append(RESEED)
        if still_open:
            needs = _more_draws(answer, right, [rival for each in still_open.values() for rival in each])
    elif still_open:
        needs = "Its rounding could hide a bug. Give the logits and the output with more digits, or as .npy files."
    if labels and idle == labels:
        needs = f"Here {' and '.join(idle)} would change nothing. {_what_shows(settings)}"
    elif not labels and "double-softmax" in invisible:
        needs = "These logits give the same output whatever the sampler does. Try ones that differ, such as 4, 2, 0."
    return Power(needs, pitfalls, invisible, idle)


def _closest_correct(case: Case, answer: Output) -> tuple[Settings, Prediction]:
    predictions = ((each, predict(case, each)) for each in Evidence(case, answer).conventions)
    fitting = (pair for pair in predictions if answer.fits(pair[1]))
    return max(fitting, key=lambda pair: answer.log_likelihood(pair[1])) if isinstance(answer, Draws) else next(fitting)


def _is_open(rival: Prediction, right: Prediction, answer: Output) -> bool:
    """Whether the answer could as well have come from the rival."""
    if rival.is_broken:
        return False
    if isinstance(answer, Draws):
        return answer.log_likelihood(right) - answer.log_likelihood(rival) < STRONG_EVIDENCE
    return answer.fits(rival)


def _more_draws(draws: Draws, right: Prediction, rivals: list[Prediction]) -> str:
    """After n draws, the chance of mistaking one distribution for another is at most their overlap to the power n."""
    overlap = max(float(np.sqrt(right.probs * rival.probs).sum()) for rival in rivals)
    count = max(STRONG_EVIDENCE / max(-math.log(max(overlap, 1e-9)), 1e-12), 2 * draws.total)
    unit = 10 ** int(math.log10(count))
    count = math.ceil(count / unit) * unit
    seen = f"{plural(draws.total, 'draw')} cannot rule out a bug."
    if count > _MOST_DRAWS:
        return f"{seen} Give the probabilities or the processed logits: it would take over {_MOST_DRAWS:,} draws."
    return f"{seen} About {count:,} draws would settle it, or the probabilities."


def _what_shows(settings: Settings) -> str:
    groups = {SPECS[name].group for name in active_stages(settings)}
    if "penalties" in groups:
        return "Give a history that holds one of the likeliest tokens."
    if "cuts" in groups:
        return "Try a value that cuts some of these tokens, such as top-k 2 or top-p 0.5."
    return "Try logits that are close but not equal, such as 2, 1, 0."
