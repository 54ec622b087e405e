"""What is sent to test each setting, and the guesses at a sampler that its draws must tell apart."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from random import Random
from typing import Any

import numpy as np

from playground.diagnosis.doctor.server.predictions import SamplerGuess
from playground.sampling.maths import Mask

#: The temperatures at which a server may be stuck.
FIXED_TEMPERATURES = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.2, 1.5, 2)
_TIMES = "Yesterday Later Suddenly Meanwhile Tonight Eventually Afterwards Somehow Then Soon"
_NAMES = "Marta Oscar Priya Jonas Lucy Omar Grace Felix Nora Hugo Emma Victor"
_VERBS = "found opened noticed carried built remembered painted heard followed bought"
#: The value to send, the near misses' values, another near miss, and those in words. The cuts are harsh, so that most
#: draws tell something. The repetition penalty scales logits, which servers do not show, so it has no near miss.
_PROBES: dict[str, tuple[float, tuple[float, ...], dict[str, Any], str]] = {
    "top_k": (2, (1, 3, 4, 10), {}, "1 or 3"),
    "top_p": (
        0.5,
        (0.25, 0.7, 0.85),
        {"top_p": 0.5, "drops_crossing": True},
        "0.25, 0.7 or dropping the token that crosses p",
    ),
    "min_p": (0.4, (0.1, 0.2, 0.7), {}, "0.2 or 0.7"),
    "repetition_penalty": (2, (), {}, ""),
    "frequency_penalty": (1, (0.2, 0.5, 2), {"presence_penalty": 1}, "half, double or a presence penalty"),
    "presence_penalty": (1, (0.2, 0.5, 2), {"frequency_penalty": 1}, "half, double or a frequency penalty"),
}


@dataclass(frozen=True)
class SettingProbe:
    #: The settings to send, in turns.
    requests: Sequence[Mapping[str, float]]
    #: Each is an outcome, and what the sampler then does for each request. An outcome is "honoured", "ignored",
    #: "applied wrongly", or a place for the temperature: "before" or "after".
    hypotheses: Sequence[tuple[str, Sequence[SamplerGuess]]]
    #: What "honoured" is told apart from, besides "ignored".
    rivals: str = ""

    def having(self, outcome: str) -> Mask:
        return np.array([each == outcome for each, _ in self.hypotheses])


def openings(random: Random) -> Iterator[str]:
    """1,200 openings of stories, which is more than the largest budget.

    Each is used once, so that a cache of responses cannot pass an old draw off as a new one. They leave much open, and
    avoid common words, which a penalty may or may not count as repeats.
    """
    texts = [" ".join(words) for words in product(_TIMES.split(), _NAMES.split(), _VERBS.split())]
    random.shuffle(texts)
    return iter(texts)


def temperature_probe() -> SettingProbe:
    sent = (1, 0.4, 0.4)  # A low temperature leaves fewer draws in doubt, so it needs more of them.
    faults: list[Callable[[float], float]] = [lambda t: t * t, lambda t: 1 / t, lambda t: 2 * t, lambda t: t / 2]
    hypotheses = [
        ("honoured", [SamplerGuess(value) for value in sent]),
        *(("ignored", [SamplerGuess(fixed)] * len(sent)) for fixed in FIXED_TEMPERATURES),
        *(("applied wrongly", [SamplerGuess(fault(value)) for value in sent]) for fault in faults),
    ]
    return SettingProbe([{"temperature": value} for value in sent], hypotheses, "half, double, squared or inverted")


def setting_probe(
    setting: str, bases: Sequence[SamplerGuess], others: Mapping[str, float], listed: int
) -> SettingProbe:
    """`bases` are what the server may do when it is sent only the `others`."""
    value, near_values, other_miss, rivals = _PROBES[setting]
    misses = [{setting: each} for each in near_values if setting != "top_k" or each < listed]
    changes: list[tuple[str, dict[str, Any]]] = [("honoured", {setting: value}), ("ignored", {})]
    changes += [("applied wrongly", miss) for miss in (*misses, other_miss) if miss]
    hypotheses = [(outcome, [replace(base, **change)]) for outcome, change in changes for base in bases]
    return SettingProbe([{**others, setting: value}], hypotheses, rivals)


def order_probe(cut: str) -> SettingProbe:
    settings: dict[str, Any] = {"temperature": 0.5, cut: 0.7 if cut == "top_p" else 0.3}
    before, after = (SamplerGuess(**settings, temperature_first=is_first) for is_first in (True, False))
    return SettingProbe([settings], [("before", [before]), ("after", [after])])
