"""For each setting: what to send, the hypotheses about what a server does with it, and when the draws settle that."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from random import Random
from typing import Any

import numpy as np

from playground.diagnosis.doctor.server.likelihood import LikelihoodTest
from playground.diagnosis.doctor.server.predictions import SamplerGuess
from playground.diagnosis.doctor.server.report import (
    NOT_TESTABLE,
    ODDS_AGAINST_NEAR_MISS,
    ODDS_TO_ACCUSE,
    ODDS_TO_CLEAR,
)
from playground.sampling.formatting import plural
from playground.sampling.maths import Mask

#: The temperatures at which a server may be stuck.
FIXED_TEMPERATURES = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.2, 1.5, 2)
_TIMES = (
    "Yesterday",
    "Later",
    "Suddenly",
    "Meanwhile",
    "Tonight",
    "Eventually",
    "Afterwards",
    "Somehow",
    "Then",
    "Soon",
)
_NAMES = ("Marta", "Oscar", "Priya", "Jonas", "Lucy", "Omar", "Grace", "Felix", "Nora", "Hugo", "Emma", "Victor")
_VERBS = ("found", "opened", "noticed", "carried", "built", "remembered", "painted", "heard", "followed", "bought")


@dataclass(frozen=True)
class Hypothesis:
    #: "honoured", "ignored", "applied wrongly", or a place for the temperature: "before" or "after".
    outcome: str
    #: What the sampler does, for each of the probe's requests.
    guesses: tuple[SamplerGuess, ...]


@dataclass(frozen=True)
class SettingProbe:
    #: The settings to send, in turns.
    requests: tuple[Mapping[str, float], ...]
    hypotheses: Sequence[Hypothesis]
    #: What "honoured" was told apart from, besides "ignored".
    rivals: str = ""


def openings(random: Random) -> Iterator[str]:
    """1,200 openings of stories, which is more than the largest budget.

    Each is used once, so that a cache of responses cannot pass an old draw off as a new one. They leave much open, and
    avoid common words, which a penalty may or may not count as repeats.
    """
    texts = [" ".join(words) for words in product(_TIMES, _NAMES, _VERBS)]
    random.shuffle(texts)
    return iter(texts)


def temperature_probe() -> SettingProbe:
    sent = (1, 0.4, 0.4)  # A low temperature leaves fewer draws in doubt, so it needs more of them.

    def hypothesis(outcome: str, effective: Callable[[float], float]) -> Hypothesis:
        return Hypothesis(outcome, tuple(SamplerGuess(effective(value)) for value in sent))

    faults: list[Callable[[float], float]] = [lambda t: t * t, lambda t: 1 / t, lambda t: 2 * t, lambda t: t / 2]
    hypotheses = [
        hypothesis("honoured", float),
        *(Hypothesis("ignored", (SamplerGuess(fixed),) * len(sent)) for fixed in FIXED_TEMPERATURES),
        *(hypothesis("applied wrongly", fault) for fault in faults),
    ]
    return SettingProbe(
        tuple({"temperature": value} for value in sent), hypotheses, "half, double, squared or inverted"
    )


#: The value to send, near misses, and those in words. The cuts are harsh, so that most draws tell something.
_CUTS: dict[str, tuple[float, list[dict[str, Any]], str]] = {
    "top_k": (2, [{"top_k": 1}, {"top_k": 3}, {"top_k": 4}, {"top_k": 10}], "1 or 3"),
    "top_p": (
        0.5,
        [{"top_p": 0.25}, {"top_p": 0.7}, {"top_p": 0.85}, {"top_p": 0.5, "drops_crossing": True}],
        "0.25, 0.7 or dropping the token that crosses p",
    ),
    "min_p": (0.4, [{"min_p": 0.1}, {"min_p": 0.2}, {"min_p": 0.7}], "0.2 or 0.7"),
}
CUTS = tuple(_CUTS)
PENALTIES = ("repetition_penalty", "frequency_penalty", "presence_penalty")


def cut_probe(setting: str, temperatures: Sequence[float], listed: int) -> SettingProbe:
    """`temperatures` are those that the server may really use when it is sent 1."""
    value, misses, rivals = _CUTS[setting]
    misses = [miss for miss in misses if miss.get("top_k", 0) < listed]
    bases = [SamplerGuess(each) for each in temperatures]
    bases += [SamplerGuess(each, temperature_first=False) for each in temperatures if each != 1]
    return SettingProbe(({setting: value},), _hypotheses(bases, {setting: value}, misses), rivals)


def penalty_probe(setting: str, greedy: Mapping[str, float]) -> SettingProbe:
    """`greedy` makes the server take its best token, so each draw shows which token the penalty left on top."""
    if setting == "repetition_penalty":
        return SettingProbe(({**greedy, setting: 2},), _hypotheses([SamplerGuess(0)], {setting: 2}, []))
    other = "presence_penalty" if setting == "frequency_penalty" else "frequency_penalty"
    hypotheses = _hypotheses(
        [SamplerGuess(0)], {setting: 1}, [{setting: 0.2}, {setting: 0.5}, {setting: 2}, {other: 1}]
    )
    return SettingProbe(({**greedy, setting: 1},), hypotheses, f"half, double or a {other.replace('_', ' ')}")


def order_probe(cut: str) -> SettingProbe:
    settings: dict[str, Any] = {"temperature": 0.5, cut: 0.7 if cut == "top_p" else 0.3}
    places = {"before": True, "after": False}
    hypotheses = [
        Hypothesis(place, (SamplerGuess(**settings, temperature_first=first),)) for place, first in places.items()
    ]
    return SettingProbe((settings,), hypotheses)


def _hypotheses(
    bases: Sequence[SamplerGuess], right: dict[str, Any], misses: Sequence[dict[str, Any]]
) -> list[Hypothesis]:
    changes = [("honoured", right), ("ignored", {}), *(("applied wrongly", miss) for miss in misses)]
    return [Hypothesis(outcome, (replace(base, **change),)) for outcome, change in changes for base in bases]


def _with_outcome(probe: SettingProbe, outcome: str) -> Mask:
    return np.array([hypothesis.outcome == outcome for hypothesis in probe.hypotheses])


def settled_outcome(probe: SettingProbe, test: LikelihoodTest) -> str | None:
    """An outcome stands when the draws fit it and have ruled out every other. None asks for more draws."""
    refuted, near_miss = test.refuted(ODDS_TO_ACCUSE), _with_outcome(probe, "applied wrongly")
    honoured = _with_outcome(probe, "honoured")
    if refuted[~near_miss].all():
        return "applied wrongly" if honoured.any() else NOT_TESTABLE
    for outcome in ("honoured", "ignored", "before", "after"):
        own = _with_outcome(probe, outcome)
        if not (own & ~refuted & (test.impossible == 0)).any():
            continue
        beaten = np.where(near_miss, test.beaten_by(own, ODDS_AGAINST_NEAR_MISS), test.beaten_by(own, ODDS_TO_CLEAR))
        if (own | np.where(honoured, refuted, beaten)).all():
            return outcome
    return None


def describe(outcome: str | None, probe: SettingProbe, test: LikelihoodTest, field: Callable[[str], str]) -> str:
    """`field` gives a setting's name in the server's requests."""
    texts = (" and ".join(f"{field(name)} {value:g}" for name, value in each.items()) for each in probe.requests)
    sent = ", then ".join(dict.fromkeys(texts))
    draws, honoured = plural(test.draws, "draw"), _with_outcome(probe, "honoured")
    count = int(test.impossible[honoured].min()) if honoured.any() else 0
    impossible = f" {count} of them cannot happen if it is honoured." if count else ""
    match outcome:
        case "honoured" if probe.rivals:
            return f"{draws} fit {sent}, and not {probe.rivals}."
        case "honoured":
            return f"In {draws} with {sent}, repeats lost their lead. Its strength cannot be read from probabilities."
        case "ignored":
            return f"{draws} with {sent} fit a sampler that does not read it.{impossible}"
        case "applied wrongly":
            return f"{draws} with {sent} fit neither that nor ignoring it.{impossible}"
        case "before" | "after":
            return f"Temperature comes {outcome} the cut, in {draws} with {sent}."
        case None if honoured.any() and test.refuted(ODDS_TO_ACCUSE)[honoured].all():
            return f"They do not fit {sent}, but it may be ignored or applied wrongly."
        case None:
            return "A larger --budget may."
    return f"{draws} with {sent} fit neither order."
