"""What a setting really does: which change to a right sampler's stage makes it give the answers that were seen."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice, pairwise, product
from statistics import median_low

import numpy as np

from playground.diagnosis.doctor.answers import Fault
from playground.diagnosis.doctor.case import COMMON
from playground.diagnosis.doctor.causes import Cause, Evidence, Hypothesis, predict
from playground.lessons.pitfalls.bugs.softmax import UNNAMED_VARIANTS
from playground.sampling import SPECS, STAGES, SamplerHooks
from playground.sampling.maths import Floats, Ids, log_softmax, softmax, top_mask
from playground.sampling.stage import SamplerContext, StageFunction
from playground.sampling.stages.cuts import keep

_UNNAMED = [Cause(each.description, code=each.code, settings=each.code.runs_with or ()) for each in UNNAMED_VARIANTS]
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


def effects(names: Sequence[str], evidence: Sequence[Evidence], known: Hypothesis = ()) -> list[Cause]:
    """The effects of these settings that give all the answers, beside the `known` bugs."""
    if not (wrong := [each for each in evidence if not each.fits(known)]):
        return []
    if found := ignored(names, evidence, known):
        return found
    found = [*giving(_UNNAMED, evidence, known)]
    fitted = partial(_fitted, evidence, known)
    for name in (name for name in names if name in STAGES and isinstance(SPECS[name].off, int | float)):
        is_cut, most = SPECS[name].group == "cuts", max(each.survivors for each in evidence)
        if is_cut and len(evidence) > 1 and (capped := [*giving([_at_most(name, most)], evidence, known)]):
            return capped
        # A single value that was sent fits every law, so it is only said what that value acts as.
        is_varied = len({getattr(each.case.settings, name) for each in evidence}) > 1
        found += giving(_fixed_effects(name, is_varied), evidence, known)
        real = _measured(partial(_by_fitted_law, name, "acts as {}"), wrong, known)
        for law, (_, constant) in islice(_FITTED_LAWS.items(), None if is_varied else 1):
            constants = [constant(getattr(each.case.settings, name), value) for each, value in real.items()]
            found += fitted(partial(_by_fitted_law, name, law), constants)
        if is_cut:
            found += fitted(make := partial(_masks_with, name), _measured(make, wrong, known).values())
        elif SPECS[name].group == "penalties":  # The shortest history that goes wrong may be one token too long.
            longest = min(len(each.case.history) for each in wrong) - 1
            # A count is given only where the answers rule out one more and one fewer.
            for make in (partial(_sees_only, name, end) for end in ("last", "first")):
                for count in {longest, *map(round, _measured(make, wrong, known).values())}:
                    near = [*map(make, (count - 1, count, count + 1))]
                    found += near[1:2] if [*giving(near, evidence, known)] == near[1:2] else ()
    return found


def acting_when_off(names: Sequence[str], evidence: Sequence[Evidence], known: Hypothesis = ()) -> list[Cause]:
    """Those of the settings that give all the answers, if they act with a usual value though every setting is off."""
    found, wrong = [], [each for each in evidence if not each.fits(known)]
    for name in names:
        low, high = (1, math.inf) if name == "top_k" else (SPECS[name].slider or (0, 0))[:2]
        values = _measured(make := partial(_when_off, name), wrong, known).values()
        found += _fitted(evidence, known, make, [c for c in values if low <= c <= high])
    return found


def giving(causes: Iterable[Cause], evidence: Sequence[Evidence], known: Hypothesis = ()) -> Iterator[Cause]:
    """Those that give all the answers. Any fault can give NaN or a crash, so those alone show no cause."""
    for cause in causes:
        is_telling = (not predict(each.case, (*known, cause)).is_broken for each in evidence)
        if all(each.fits((*known, cause)) for each in evidence) and any(is_telling):
            yield cause


def ignored(names: Iterable[str], evidence: Sequence[Evidence], known: Hypothesis = ()) -> list[Cause]:
    return [*giving((no_effect(name) for name in names if name in STAGES), evidence, known)]


def _fitted(
    evidence: Sequence[Evidence], known: Hypothesis, make: Callable[[float], Cause], constants: Iterable[float]
) -> list[Cause]:
    """The cause with the roundest constant, near one of these, that gives all the answers."""
    near = product((1, 10, 100, 1000, 10_000), (0, -0.5, 0.5), constants)  # Nearest, then down, then up.
    rounded = dict.fromkeys(round(c * scale + nudge) / scale for scale, nudge, c in near)
    return [*islice(giving(map(make, rounded), evidence, known), 1)]


def _measured(make: Callable[[float], Cause], wrong: Sequence[Evidence], known: Hypothesis) -> dict[Evidence, float]:
    """The more tokens survive, the more closely they give a constant. Any extreme one leaves a single token."""
    telling = sorted((each for each in wrong if each.survivors > 1), key=lambda each: each.survivors)
    return {each: _measure(make, each, known) for each in telling[-_MEASURED:]}


def _measure(make: Callable[[float], Cause], evidence: Evidence, known: Hypothesis) -> float:
    """The constant whose prediction is nearest to the answer. The gaps beside the best points are halved repeatedly."""
    assert not isinstance(evidence.answer, Fault)
    roots = np.sqrt(evidence.answer.values.clip(min=0))
    distances: dict[float, float] = {}
    points = _GRID
    for _ in range(16):
        for c in points:
            probs = predict(evidence.case, (*known, make(c))).probs
            distances[c] = float(np.nan_to_num(np.square(np.sqrt(probs) - roots).sum(), nan=np.inf))
        least = min(distances.values())
        gaps = pairwise(sorted(distances) if least > 1e-12 else ())
        points = [(a + b) / 2 for a, b in gaps if (distances[a] == least) != (distances[b] == least)]
    return median_low(c for c, distance in distances.items() if distance == least)


@dataclass(frozen=True)
class _Call:
    """A call of one stage, which a rule may change before it runs it."""

    hooks: SamplerHooks
    stage: str
    logits: Floats
    value: float
    context: SamplerContext

    def run(self, value: float | None = None, history: slice | None = None) -> Floats:
        """The right stage, at a value that may be out of its range, on part of the history."""
        value, off, context = self.value if value is None else value, SPECS[self.stage].off, self.context
        if history:
            context = replace(context, history=context.history[history], prompt_length=0)
        if isinstance(off, int):
            value = max(round(value), 0)
        stage: StageFunction = self.hooks.stages.get(self.stage, STAGES[self.stage].run)
        return self.logits if value == off else stage(self.logits, value, context)


def _instead(name: str, text: str, rule: Callable[[_Call], Floats], place: str | None = None) -> Cause:
    """The rule runs in place of the stage. With a `place`, "first" or "last", it runs there even if it is off."""

    def install(hooks: SamplerHooks) -> SamplerHooks:
        def reorder(names: tuple[str, ...]) -> tuple[str, ...]:
            others = [other for other in hooks.reorder(names) if other != name]
            return (name, *others) if place == "first" else (*others, name)

        stages = {**hooks.stages, name: lambda *arguments: rule(_Call(hooks, name, *arguments))}
        return replace(hooks, stages=stages, reorder=reorder if place else hooks.reorder)

    return Cause(f"{SPECS[name].label} {text}", settings=(name,), install=install)


@cache
def no_effect(name: str) -> Cause:
    return _instead(name, "has no effect", lambda call: call.logits)


@cache
def reads_other(name: str, other: str) -> list[Cause]:
    text = f"takes the value of {SPECS[other].label}, not its own"
    return [
        _instead(name, text, lambda call: call.run(getattr(call.context.settings, other)), place)
        for place in (None, "first", "last")
    ]


def _by_law(name: str, text: str, law: Callable[[float], float]) -> Cause:
    return _instead(name, text, lambda call: call.run(law(call.value)))


def _by_fitted_law(name: str, law: str, c: float) -> Cause:
    text = law.format(f"{c:g}" if c == round(c, 1) else f"about {c:g}")
    if name == "top_k" and "times" in law:
        text = f"keeps {'twice' if c == 2 else f'{c:g} times'} as many tokens as it should"
    return _by_law(
        name, text.replace("plus -", "minus ").replace("plus about -", "minus about "), partial(_FITTED_LAWS[law][0], c)
    )


def _when_off(name: str, c: float) -> Cause:
    return _instead(name, f"acts as {c:g} when it is off", lambda call: call.run(c), "first")


def _masks_with(name: str, c: float) -> Cause:
    text = f"gives the tokens that it cuts a logit of {c:g}, not minus infinity"
    return _instead(name, text, lambda call: np.where(call.run() > -np.inf, call.logits, c))


def _sees_only(name: str, end: str, c: float) -> Cause:
    count = max(round(c), 1)
    part = slice(count) if end == "first" else slice(-count, None)
    return _instead(name, f"sees only the {end} {count:,} of the history's tokens", lambda call: call.run(history=part))


def _at_most(name: str, count: int) -> Cause:
    text = "keeps only the best token" if count == 1 else f"keeps at most {count:,} tokens"
    return _instead(name, text, lambda call: keep(call.run(), top_mask(call.logits, count)))


def _acts_as(name: str, other: str) -> Cause:
    return _instead(name, f"acts as {SPECS[other].label}", lambda call: replace(call, stage=other).run())


@cache
def _fixed_effects(name: str, is_varied: bool) -> list[Cause]:
    rules = {"penalties": _PENALTY_RULES, "cuts": _CUT_RULES}.get(SPECS[name].group, {})
    return [
        *(_by_law(name, f"acts as {text}", law) for text, law in _LAWS.items() if is_varied),
        *(_acts_as(name, other) for other in COMMON if other != name),
        *(_instead(name, text, rule) for text, rule in (_ANY_RULES | rules).items()),
        _instead(name, "runs after the other stages", _Call.run, "last"),
    ]


def _in_order(call: _Call, order: Ids) -> Floats:
    """A cut that goes through the tokens in this order, up to a count or a share of the probability."""
    mass = np.cumsum(softmax(call.logits)[order])
    count = call.value if isinstance(call.value, int) else np.count_nonzero(mass < call.value) + 1
    return keep(call.logits, np.argsort(order) < count)


_ANY_RULES: dict[str, Callable[[_Call], Floats]] = {
    "is given log-probabilities, not logits": lambda call: replace(call, logits=log_softmax(call.logits)).run(),
    "is given probabilities, not logits": lambda call: replace(call, logits=softmax(call.logits)).run(),
}
_PENALTY_RULES: dict[str, Callable[[_Call], Floats]] = {
    "misses the history's first token": lambda call: call.run(history=slice(1, None)),
    "misses the history's last token": lambda call: call.run(history=slice(-1)),
}
_CUT_RULES: dict[str, Callable[[_Call], Floats]] = {
    "keeps the least likely tokens": lambda call: _in_order(call, np.argsort(call.logits)),
    "takes the tokens by id, without sorting them": lambda call: _in_order(call, np.arange(len(call.logits))),
    "gives all the tokens that it keeps the same chance": lambda call: np.where(call.run() > -np.inf, 0, -np.inf),
    "keeps the tokens that it should cut": lambda call: keep(call.logits, call.run() == -np.inf),
    "keeps the tokens whose own probability is above p": (
        lambda call: keep(call.logits, softmax(call.logits) > call.value)
    ),
    "reads logits as if they were probabilities: it keeps those of at least p times the best logit": (
        lambda call: keep(call.logits, call.logits >= min(call.value * call.logits.max(), call.logits.max()))
    ),
}
