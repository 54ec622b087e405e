"""For each setting: the values to send, and the rival accounts of what a server does with them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from playground.diagnosis.doctor.server.predictions import SamplerGuess

#: The temperatures at which a server may be stuck.
FIXED_TEMPERATURES = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.2, 1.5, 2)


@dataclass(frozen=True)
class Account:
    #: "honoured", "ignored", "applied wrongly", or a place for the temperature: "before" or "after".
    outcome: str
    #: What the sampler does, for each of the probe's requests.
    guesses: tuple[SamplerGuess, ...]


@dataclass(frozen=True)
class SettingProbe:
    #: The settings to send, in turns.
    requests: tuple[Mapping[str, float], ...]
    accounts: Sequence[Account]
    #: What "honoured" was told apart from, besides "ignored".
    rivals: str = ""


def temperature_probe() -> SettingProbe:
    sent = (1, 0.4, 0.4)  # A low temperature leaves fewer draws in doubt, so it needs more of them.

    def account(outcome: str, effective: Callable[[float], float]) -> Account:
        return Account(outcome, tuple(SamplerGuess(effective(value)) for value in sent))

    faults: list[Callable[[float], float]] = [lambda t: t * t, lambda t: 1 / t, lambda t: 2 * t, lambda t: t / 2]
    accounts = [
        account("honoured", float),
        *(Account("ignored", (SamplerGuess(fixed),) * len(sent)) for fixed in FIXED_TEMPERATURES),
        *(account("applied wrongly", fault) for fault in faults),
    ]
    return SettingProbe(tuple({"temperature": value} for value in sent), accounts, "half, double, squared or inverted")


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
    return SettingProbe(({setting: value},), _accounts(bases, {setting: value}, misses), rivals)


def penalty_probe(setting: str, greedy: Mapping[str, float]) -> SettingProbe:
    """`greedy` makes the server take its best token, so each draw shows which token the penalty left on top."""
    if setting == "repetition_penalty":
        return SettingProbe(({**greedy, setting: 2},), _accounts([SamplerGuess(0)], {setting: 2}, []))
    other = "presence_penalty" if setting == "frequency_penalty" else "frequency_penalty"
    accounts = _accounts([SamplerGuess(0)], {setting: 1}, [{setting: 0.2}, {setting: 0.5}, {setting: 2}, {other: 1}])
    return SettingProbe(({**greedy, setting: 1},), accounts, f"half, double or a {other.replace('_', ' ')}")


def order_probe(cut: str) -> SettingProbe:
    settings: dict[str, Any] = {"temperature": 0.5, cut: 0.7 if cut == "top_p" else 0.3}
    places = {"before": True, "after": False}
    accounts = [Account(place, (SamplerGuess(**settings, temperature_first=first),)) for place, first in places.items()]
    return SettingProbe((settings,), accounts)


def _accounts(bases: Sequence[SamplerGuess], right: dict[str, Any], misses: Sequence[dict[str, Any]]) -> list[Account]:
    changes = [("honoured", right), ("ignored", {}), *(("applied wrongly", miss) for miss in misses)]
    return [Account(outcome, (replace(base, **change),)) for outcome, change in changes for base in bases]
