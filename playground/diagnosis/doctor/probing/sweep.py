"""The probes that depend on which settings a sampler has: each at its edges, each pair, and a real-sized vocabulary.

A sampler is called correct only after it has passed all of these.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from itertools import combinations, cycle
from typing import Any, NamedTuple

import numpy as np

from playground.diagnosis.doctor.case import COMMON, PENALTIES, Case, case
from playground.diagnosis.doctor.causes import predict
from playground.diagnosis.doctor.probing.groups import ProbeGroup
from playground.sampling import SPECS, Settings
from playground.sampling.maths import Floats

REAL_VOCAB_SIZE = 32_000

# Probabilities 0.10, 0.26, 0.05, 0.18, 0.15, 0.07, 0.13, 0.06: a token more or less shows even in 200 draws.
_MIXED = np.array([0.23, 1.21, -0.47, 0.83, 0.64, -0.13, 0.49, -0.31])
# The best token is the first and then the last, and the logits are all negative and then all positive.
_SHAPES = (_MIXED, np.roll(_MIXED, -1) - 2.5, np.roll(_MIXED, -2) + 3)
_PEAKED = np.array([-4.1, 6.3, -21.7, 14.2, 9.9, -9.4])
# Each token is about half as likely as the one before, so that a small threshold falls between two of them.
_HALVING = np.roll(1.3 - 0.71 * np.arange(12), 5)
# No token has even 3% of the probability, so that a small top-p keeps several.
_LEVEL = np.roll(0.4 - 0.013 * np.arange(48), 17)
# A long tail, as a real model has.
_WIDE = (3 - 1.1 * np.log1p((np.arange(299) * 7 + 150) % 299)).round(4)
_TWO = np.array([-0.2, 0.7])
# In every shape it holds the best token. Its ending has come before, followed by tokens 1 and 7, for DRY and n-grams.
_HISTORY = (0, 5, 1, 0, 5, 7, 1, 0, 5)


class _Values(NamedTuple):
    #: To combine with other settings. Few are round, so that rounding one shows.
    mild: Any
    strong: Any
    edges: tuple[Any, ...] = ()
    #: What people use on a real model.
    real: float | None = None


_VALUES = {
    "temperature": _Values(0.64, 1.86, (0.02, 0.1, 0.9, 1.04, 5, 100), 0.7),
    "top_k": _Values(5, 3, (1, 2, len(_MIXED) - 1), 50),
    "top_p": _Values(0.78, 0.52, (0, 0.02, 0.9, 0.99), 0.95),
    "min_p": _Values(0.33, 0.54, (0.01, 0.95, 1), 0.02),
    "repetition_penalty": _Values(1.74, 4.36, (0.4, 1.1, 10), 1.2),
    "frequency_penalty": _Values(0.35, 0.84, (-1, 0.1, 2), 0.4),
    "presence_penalty": _Values(0.55, 1.34, (-1, 0.2, 2), 0.6),
    "typical_p": _Values(0.8, 0.45, (0.02, 0.99), 0.9),
    "epsilon_cutoff": _Values(0.08, 0.12, (0.001, 0.9), 0.0003),
    "eta_cutoff": _Values(0.2, 0.6, (0.001, 0.99), 0.002),
    "top_n_sigma": _Values(2.1, 1.2, (0.05, 10), 5),
    "xtc_probability": _Values(1, 1),
    "dry_multiplier": _Values(0.6, 1.4, (0.1, 5)),
    "no_repeat_ngram_size": _Values(3, 2, (1, 4, len(_HISTORY) + 1)),
    "logit_bias": _Values({1: -0.9, 2: 1.45}, {0: 0.7, 7: -1.3}),
}
_RANDOM_CASES = 40
#: With every setting off, it shows any of them that acts.
RICH = Case(2 * _MIXED, history=_HISTORY)
#: The same, for a cut too mild to show there.
WIDE = Case(_WIDE, history=_HISTORY)


@lru_cache(maxsize=64)
def varied(name: str, others: Settings) -> list[Case]:
    """One setting at several values, on logits of several shapes, with the others as they are."""
    if name not in _VALUES:
        return []
    mild, strong, _, _ = _VALUES[name]
    tried = [(_SHAPES[0], strong), (_SHAPES[1], mild), (_SHAPES[2], mild), (_LEVEL, mild), (_LEVEL, strong)]
    if name in ("top_p", "min_p"):
        tried.append((_MIXED, 0.12))
    histories = cycle([(1, 3, 3, 4), _HISTORY])
    return [Case(logits.round(5), others.replace(**{name: value}), next(histories)) for logits, value in tried]


@lru_cache(maxsize=4)
def sweep(supported: frozenset[str]) -> tuple[ProbeGroup, ...]:
    """Cached, so that a second sampler with these settings gets the same cases, whose predictions are known."""
    return tuple(_groups([name for name in _VALUES if name in supported]))


def _groups(names: list[str]) -> Iterator[ProbeGroup]:
    for name in names:
        yield from _alone(name, names)
    for first, second in combinations(names, 2):
        yield _pair(first, second)
    if len(common := [name for name in names if name in COMMON]) > 2:
        cases = (_case(logits, **{name: _VALUES[name].mild for name in common}) for logits in _SHAPES)
        yield _group("all the common settings together", *cases)
    yield from _long_vocabularies(names, common)
    rng = np.random.default_rng(0)
    yield _group("random inputs", *(_random_case(rng, common) for _ in range(_RANDOM_CASES)))


def _random_case(rng: np.random.Generator, names: list[str]) -> Case:
    """For a fault that none of the probes above was aimed at."""
    size = int(rng.choice([3, 4, 6, 11, 24, 70]))
    gaps = 0.01 + rng.exponential(rng.choice([2, 5, 12]) / size, size)  # None so small that rounding could swap two.
    logits = rng.permutation(rng.choice([-20, 1, 3, 15]) - gaps.cumsum())
    history = rng.choice([*np.argsort(-logits)[:3], 0, size - 1], rng.choice([0, 1, 2, 5, 20, 60]))
    values = {name: round(rng.uniform(0.25, 1.2) * max(_VALUES[name][:2]), 3) for name in names if rng.random() < 0.4}
    if "top_k" in values:
        values["top_k"] = int(rng.integers(1, size))
    return _case(logits, tuple(history.tolist()), **values)


def _group(name: str, *cases: Case, kind: str | None = None) -> ProbeGroup:
    return ProbeGroup(name, "sweep", cases, kind)


def _case(logits: Floats, history: tuple[int, ...] = _HISTORY, **settings: Any) -> Case:
    return case(logits.round(5), history, **settings)


def _alone(name: str, supported: list[str]) -> Iterator[ProbeGroup]:
    label, (mild, strong, edges, _) = SPECS[name].label, _VALUES[name]
    kind = "a cut that should keep all" if name in ("top_k", "top_p") else None
    yield _group(f"{label} at its off value", replace(_case(_MIXED), explicit=(name,)), kind=kind)
    if name == "top_k":
        past = (_case(_MIXED, top_k=k) for k in (len(_MIXED) + 1, 1000, 2**16 + 2))
        yield _group("top-k past the vocabulary's size", *past, _case(_WIDE, top_k=len(_WIDE) + 1), kind=kind)
        yield _group("top-k at the vocabulary's size", _case(_MIXED, top_k=len(_MIXED)), kind=kind)
    others = tuple(other for other in supported if other != name and other in COMMON)
    cases = [replace(_case(_MIXED, **{name: strong}), explicit=others)]
    cases += [_case(logits, **{name: value}) for logits in _SHAPES[1:] for value in (mild, strong)]
    for value in edges:
        # A temperature shows best on logits of its own scale.
        cases += [
            _case(logits * (min(value, 5) if name == "temperature" else 1), **{name: value}) for logits in _SHAPES[:2]
        ]
        if SPECS[name].group == "cuts" and name in COMMON:
            cases += [_case(logits, (), **{name: value}) for logits in (_HALVING, _LEVEL, _TWO)]
    if name == "temperature":
        cases += [_case(logits, (1,), temperature=0) for logits in (*_SHAPES, _TWO)]
    if name != "logit_bias":
        cases += [_case(_PEAKED, (3, 2, 3), **{name: strong}), _case(_TWO, (1,), **{name: strong})]
    if SPECS[name].group == "penalties":
        cases += [_case(_MIXED, history, **{name: strong}) for history in ((), (0,), (1,) * 7, tuple(range(8)))]
    if name in PENALTIES:
        cases += [each for shift in (-30, 30) for each in _cancelling(name, _MIXED + shift, (1, 3) * 30)]
    if name in COMMON:
        # A sampler must not care where the logits lie, nor how long ago a token was used.
        far_back = (1, 3, *(2,) * 40)
        cases += [_case(_MIXED + shift, far_back, **{name: mild}) for shift in (-110, 70)]
    yield _group(f"{label} at its edges", *cases)


def _cancelling(penalty: str, result: Floats, history: tuple[int, ...], **others: float) -> Iterator[Case]:
    """Logits that a penalty moves far, to `result`. Draws then show an error of a few percent in it."""
    for value in (SPECS[penalty].off + 0.04, _VALUES[penalty].strong):
        opposite = 1 / value if penalty == "repetition_penalty" else -value
        yield _case(
            predict(_case(result, history, **{penalty: opposite})).logits, history, **others, **{penalty: value}
        )


def _pair(first: str, second: str) -> ProbeGroup:
    setting_groups = {SPECS[first].group, SPECS[second].group}
    values = [(_VALUES[first][one], _VALUES[second][other]) for one, other in ((1, 1), (0, 1), (1, 0))]
    cases = [_case(logits, _HISTORY, **{first: a, second: b}) for logits, (a, b) in zip(_SHAPES, values, strict=True)]
    # 0 and 1 are off for some settings and not for others, so code is apt to treat them apart.
    for one, other in ((first, second), (second, first)):
        if one in COMMON and one != "repetition_penalty":
            cases.append(_case(_MIXED, **{one: 1 - SPECS[one].off, other: _VALUES[other].strong}))
    if first == "temperature" and second in PENALTIES:
        cases += _cancelling(second, _MIXED / 30, (1, 3), temperature=0.033)
    if first not in COMMON or second not in COMMON:
        cases = cases[:2]
    kind = "a penalty with a cut" if setting_groups == {"penalties", "cuts"} and second in COMMON else None
    return _group(f"{SPECS[first].label} with {SPECS[second].label}", *cases, kind=kind)


def _long_vocabularies(names: list[str], common: list[str]) -> Iterator[ProbeGroup]:
    # In a flat tail, a hidden limit on the number of candidates moves enough probability for draws to show it.
    flat = _WIDE / 3
    wide: dict[str, Any] = {"top_k": 260, "top_p": 0.9, "min_p": 0.2}
    yield _group("a flat tail", *(_case(flat, **{name: wide[name]}) for name in names if name in wide), _case(flat))
    logits, best = _real_logits()
    history = (best[0], best[3], best[0], REAL_VOCAB_SIZE - 1, 0, best[900])
    settings: list[dict[str, Any]] = [{}, *({name: _VALUES[name].real} for name in names if _VALUES[name].real)]
    if len(common) > 1:
        settings.append({name: _VALUES[name].real for name in common})
    if "top_k" in names:
        # A partial sort of a short list may sort all of it, and so hide a wrong pivot.
        settings += [{"top_k": k} for k in (1, 2, 500)]
    yield _group("a real-sized vocabulary", *(_case(logits, history, **values) for values in settings))


@cache
def _real_logits() -> tuple[Floats, list[int]]:
    """Logits that fall with rank as a real model's do, from 17 to below 0, and the ids from best to worst."""
    ids = (np.arange(REAL_VOCAB_SIZE) * 7919 + 31_007) % REAL_VOCAB_SIZE
    logits = np.empty(REAL_VOCAB_SIZE)
    logits[ids] = 17 - 1.75 * np.log1p(np.arange(REAL_VOCAB_SIZE))
    return logits, ids.tolist()
