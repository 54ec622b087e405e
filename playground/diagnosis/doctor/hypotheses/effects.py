"""What a setting really does: which change to a right sampler's stage makes it give the answers that were seen."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from statistics import median_low
from typing import Any

import numpy as np

from playground.diagnosis.doctor.answers import Fault
from playground.diagnosis.doctor.case import COMMON
from playground.diagnosis.doctor.hypotheses.search import UNNAMED, Cause, Evidence, Hypothesis, predict
from playground.sampling import SPECS, STAGES, SamplerHooks
from playground.sampling.maths import Floats, softmax
from playground.sampling.stage import SamplerContext
from playground.sampling.stages.cuts import keep

#: What runs in place of a stage. It gets the right stage, as a function of the logits and the value, and those two.
_Rule = Callable[[Callable[..., Floats], Floats, Any], Floats]
#: The values that a setting may act as, from the one that was sent.
_LAWS: dict[str, Callable[[float], float]] = {
    "its square": lambda value: value**2,
    "1 divided by its value": lambda value: value and 1 / value,
    "1 minus its value": lambda value: 1 - value,
    "its value without the sign": abs,
    "its value rounded down to a whole number": math.floor,
    "its value rounded to one decimal": lambda value: round(value, 1),
}
#: Laws with a constant c, and how to get c from a value that was sent and the one that it acted as.
_FITTED_LAWS: dict[str, tuple[Callable[[float, float], float], Callable[[float, float], float]]] = {
    "acts as {}": (lambda c, value: c, lambda sent, real: real),
    "acts as {} times its value": (lambda c, value: c * value, lambda sent, real: sent and real / sent),
    "acts as its value plus {}": (lambda c, value: value + c, lambda sent, real: real - sent),
    "acts as at most {}": (min, lambda sent, real: real),
    "acts as at least {}": (max, lambda sent, real: real),
}
_GRID = [-300, -30, -5, -1, -0.2, 0, 0.01, 0.1, 0.3, 0.6, 0.9, 1.2, 2, 4, 10, 40, 300, 3000, 30_000]
#: A constant is measured on this many wrong answers, and must then give all the answers.
_MEASURED = 3


def effects(names: Collection[str], evidence: Sequence[Evidence], known: Hypothesis = ()) -> list[Cause]:
    """The effects of these settings that, beside the `known` bugs, give all the answers. If none is on, of any."""
    if not (wrong := [each for each in evidence if not each.fits(known)]):
        return []
    # The more tokens survive, the more closely they give the value of a cut.
    wrong = sorted((each for each in wrong if each.survivors), key=lambda each: each.survivors)[-_MEASURED:]

    def fits(cause: Cause) -> bool:
        # Any fault can give NaN or a crash, so those alone show no cause.
        return all(each.fits((*known, cause)) for each in evidence) and any(
            not predict(each.case, each.case.settings, (*known, cause)).is_broken for each in evidence
        )

    def measured(make: Callable[[float], Cause]) -> list[float]:
        return [_measure(make, each, known) for each in wrong]

    def fitted(make: Callable[[float], Cause], constants: list[float]) -> Iterator[Cause]:
        """With the roundest constant that fits."""
        rounded = dict.fromkeys(round(c, decimals) + 0.0 for decimals in range(5) for c in constants)
        yield from filter(None, [next(filter(fits, map(make, rounded)), None)])

    if found := ignored(names, evidence, known):
        return found
    # One survivor is what any strict enough cut gives, so it measures no value.
    cuts = [name for name in names if SPECS[name].group == "cuts"]
    if cuts and len(evidence) > 1 and all(each.survivors == 1 for each in evidence):
        return list(filter(fits, (_instead(name, "keeps only the best token", _best_only) for name in cuts)))
    found = list(filter(fits, UNNAMED))
    for name in COMMON if not names else ():
        low, high = (1, math.inf) if name == "top_k" else (SPECS[name].slider or (0, 0))[:2]
        found += fitted(partial(_always, name), [c for c in measured(partial(_always, name)) if low <= c <= high])
    for name in (name for name in names if name in STAGES and isinstance(SPECS[name].off, int | float)):
        # A single value that was sent fits every law, so it is only said what that value acts as.
        is_varied = len({getattr(each.case.settings, name) for each in evidence}) > 1
        found += filter(fits, _fixed_effects(name, is_varied))
        real = measured(partial(_by_law, name, "acts as {}"))
        for law, (_, constant) in list(_FITTED_LAWS.items())[: None if is_varied else 1]:
            sent = (getattr(each.case.settings, name) for each in wrong)
            found += fitted(partial(_by_law, name, law), list(map(constant, sent, real)))
        if SPECS[name].group in ("cuts", "penalties"):
            make = partial(_masks_with if SPECS[name].group == "cuts" else _looks_back, name)
            found += fitted(make, measured(make))
    return found


def ignored(names: Collection[str], evidence: Sequence[Evidence], known: Hypothesis = ()) -> list[Cause]:
    """That a setting has no effect, for each one where that gives all the answers."""
    causes = (_no_effect(name) for name in names if name in STAGES)
    return [cause for cause in causes if all(each.fits((*known, cause)) for each in evidence)]


def _measure(make: Callable[[float], Cause], evidence: Evidence, known: Hypothesis) -> float:
    """The constant whose prediction is nearest to the answer. The gaps beside the best points are halved repeatedly."""
    assert not isinstance(evidence.answer, Fault)
    case, roots = evidence.case, np.sqrt(evidence.answer.values.clip(min=0))
    distances: dict[float, float] = {}
    points = _GRID
    for _ in range(16):
        for c in points:
            probs = predict(case, case.settings, (*known, make(c))).probs
            distances[c] = float(np.nan_to_num(np.square(np.sqrt(probs) - roots).sum(), nan=np.inf))
        least = min(distances.values())
        gaps = pairwise(sorted(distances) if least > 1e-12 else ())
        points = [(a + b) / 2 for a, b in gaps if (distances[a] == least) != (distances[b] == least)]
    return median_low(c for c, distance in distances.items() if distance == least)


def _instead(name: str, text: str, rule: _Rule) -> Cause:
    def install(hooks: SamplerHooks) -> SamplerHooks:
        def stage(logits: Floats, value: Any, context: SamplerContext) -> Floats:
            return rule(partial(_run, hooks, context, stage=name), logits, value)

        return replace(hooks, stages={**hooks.stages, name: stage})

    return Cause(f"{SPECS[name].label} {text}", setting=name, install=install)


def _run(
    hooks: SamplerHooks, context: SamplerContext, logits: Floats, value: float, stage: str, part: slice | None = None
) -> Floats:
    """A right stage, at a value that may be out of its range, on a `part` of the history."""
    if part:
        context = replace(context, history=context.history[part], prompt_length=0)
    if isinstance(SPECS[stage].off, int):
        value = max(round(value), 0)
    return logits if value == SPECS[stage].off else hooks.stages.get(stage, STAGES[stage].run)(logits, value, context)


@cache
def _no_effect(name: str) -> Cause:
    return _instead(name, "has no effect", lambda run, logits, value: logits)


def _by_law(name: str, law: str, c: float) -> Cause:
    text = law.format(f"{c:g}" if c == round(c, 1) else f"about {c:g}")
    if name == "top_k" and "times" in law:
        text = f"keeps {'twice' if c == 2 else f'{c:g} times'} as many tokens as it should"
    return _instead(name, text, lambda run, logits, value: run(logits, _FITTED_LAWS[law][0](c, value)))


def _masks_with(name: str, c: float) -> Cause:
    text = f"gives the tokens that it cuts a logit of {c:g}, not minus infinity"
    return _instead(name, text, lambda run, logits, value: np.where(run(logits, value) > -np.inf, logits, c))


def _looks_back(name: str, c: float) -> Cause:
    count = max(round(c), 1)
    text = f"sees only the last {count:,} of the history's tokens"
    return _instead(name, text, lambda run, logits, value: run(logits, value, part=slice(-count, None)))


def _always(name: str, c: float) -> Cause:
    def install(hooks: SamplerHooks) -> SamplerHooks:
        return replace(
            hooks, receive=lambda logits, context: _run(hooks, context, hooks.receive(logits, context), c, name)
        )

    return Cause(f"{SPECS[name].label} acts as {c:g} when it is off", setting=name, install=install)


@cache
def _fixed_effects(name: str, is_varied: bool) -> list[Cause]:
    rules: dict[str, _Rule] = {}
    for text, law in _LAWS.items() if is_varied else ():
        rules[f"acts as {text}"] = partial(lambda law, run, logits, value: run(logits, law(value)), law)
    for other in (other for other in COMMON if other != name):
        as_other = partial(lambda other, run, logits, value: run(logits, value, stage=other), other)
        rules[f"acts as {SPECS[other].label}"] = as_other
    rules |= {"penalties": _PENALTY_RULES, "cuts": _CUT_RULES}.get(SPECS[name].group, {})

    def run_last(hooks: SamplerHooks) -> SamplerHooks:
        return replace(hooks, reorder=lambda names: tuple(sorted(hooks.reorder(names), key=name.__eq__)))

    late = Cause(f"{SPECS[name].label} runs after the other stages", install=run_last)
    return [*(_instead(name, text, rule) for text, rule in rules.items()), late]


def _best_only(run: Callable[..., Floats], logits: Floats, value: float) -> Floats:
    return keep(logits, logits == logits.max())


def _in_order(is_sorted: bool, run: Callable[..., Floats], logits: Floats, value: float) -> Floats:
    """A cut that goes through the tokens worst first, or else by id, up to a count or a share of the probability."""
    order = np.argsort(logits) if is_sorted else np.arange(len(logits))
    count = value if isinstance(value, int) else np.count_nonzero(np.cumsum(softmax(logits)[order]) < value) + 1
    return keep(logits, np.argsort(order) < count)


_PENALTY_RULES: dict[str, _Rule] = {
    "misses the history's first token": lambda run, logits, value: run(logits, value, part=slice(1, None)),
    "misses the history's last token": lambda run, logits, value: run(logits, value, part=slice(-1)),
}
_CUT_RULES: dict[str, _Rule] = {
    "keeps the least likely tokens": partial(_in_order, True),
    "takes the tokens by id, without sorting them": partial(_in_order, False),
    "keeps the tokens that it should cut": lambda run, logits, value: keep(logits, run(logits, value) == -np.inf),
    "keeps the tokens whose own probability is above p": lambda run, logits, p: keep(logits, softmax(logits) > p),
    "reads logits as if they were probabilities: it keeps those of at least p times the best logit": (
        lambda run, logits, p: keep(logits, logits >= min(p * logits.max(), logits.max()))
    ),
}
