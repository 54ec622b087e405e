"""What the doctor sends, in order. A group's cases are explained together, by one set of bugs.

Each setting is tested alone first, on inputs that magnify its faults. Otherwise a slight fault would first show beside
a setting that magnifies it, such as a low temperature, and that setting would be blamed. A bug in a penalty changes the
best token, which even a sampler that takes the argmax shows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import combinations, cycle
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from playground.diagnosis.doctor.case import COMMON, PENALTIES, Case, case
from playground.diagnosis.doctor.causes import predict
from playground.lazy import lazy
from playground.lessons.pitfalls import SAMPLER_BUGS
from playground.sampling import SPECS, STAGES, Settings
from playground.sampling.maths import Floats

#: common: the first test of one setting, which later groups rely on. rare: the same, but a sampler may ignore it.
#: edge: an extreme value or a combination. sweep: the same, with fewer draws, and only until a bug is found.
#: convention: correct samplers differ here, so it only tells engines apart.
Role = Literal["common", "rare", "edge", "sweep", "convention"]


@dataclass(frozen=True, eq=False)
class ProbeGroup:
    role: Role
    #: As a pitfall's `revealed_by` has it, and as the report has a point on which engines differ.
    name: str
    cases: tuple[Case, ...]

    @lazy
    def reveals(self) -> list[str]:
        """The pitfalls that it may be the first to show, in the order in which to try them."""
        revealed = (bug for bug in SAMPLER_BUGS.values() if self.name in bug.revealed_by)
        return [bug.id for bug in sorted(revealed, key=lambda bug: bug.search_rank)]

    @lazy
    def new_settings(self) -> set[str]:
        """The setting that it is the first to test: one that tunes a stage, or else the stage itself."""
        names = {name for each in self.cases for name in each.sent_settings if self.role in ("common", "rare")}
        return names.difference(STAGES) or names


def _group(role: Role, name: str, *cases: Case) -> ProbeGroup:
    return ProbeGroup(role, name, cases)


_common, _rare, _edge, _sweep, _convention = (partial(_group, role) for role in get_args(Role))

# Probabilities 0.09, 0.32, 0.03, 0.19, 0.15, 0.05, 0.12, 0.04. Neither end is the best, the worst or a last survivor.
_GENTLE = (0.25, 1.5, -0.75, 1, 0.75, -0.25, 0.5, -0.5)
# Probabilities 0.08, 0.60, 0.01, 0.22, 0.05, 0.03.
_STEEP = (1, 3, -1, 2, 0.5, 0)
# Probabilities 0.33, 0.42, 0.25. So few tokens that a cut still shows after a second softmax.
_CLOSE = (0, 0.25, -0.25)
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
# One token against 298 that are far behind. A temperature that is a few percent off then shows even in draws.
_ONE_AHEAD = np.append(-5.7 + 0.001 * np.arange(-149, 149), 0)
_TWO = np.array([-0.2, 0.7])
# In every shape it holds the best token. Its ending has come before, followed by tokens 1 and 7, for DRY and n-grams.
_HISTORY = (0, 5, 1, 0, 5, 7, 1, 0, 5)
# Tokens 0, 1 and 2 come once each: first, 100 from the end, and last. A limit to how much is read misses one of them.
LONG_HISTORY = (0, *(4,) * 1000, 1, *(4,) * 98, 2)
_REPEAT = (0, 2, 4, 1, 5, 0, 2, 4)


def _counted(name: str) -> list[Case]:
    cases = [((1.5, 2, 0.25), [1]), ((-1.5, -1, -3), [1]), ((2, 3, 1.25, -1), [1, 1, 3]), ((5, 3, 2.5), [0, 0, 0, 2])]
    return [case(logits, history, 0, **{name: 1.25}) for logits, history in cases]


PLAIN = _common("softmax", case((4, 2, 0)), case(_STEEP), case((-10, -1)))

#: These find out which settings it has.
FIRST_PROBES = (
    _edge("large and small logits", *(case((best - 2, best, best - 3)) for best in (16, -110, 112, 802, -800))),
    # Far from 0, and after many repeats, even a slight penalty shows. It would disturb the tests of all other settings.
    _edge("a history", case((-1, 2, 1), [0, 1]), case((28, 30, 29), [1] * 40), case((-30, -29, -28), [2] * 40)),
    _edge("logits that are far apart", case((2, -800, 1))),
    _common(
        "temperature",
        case((1, 0), temperature=0.5),
        case((0, 10), temperature=4),
        case((4, 0), temperature=0.5),
        case(_GENTLE, temperature=0.375),
    ),
    _edge("temperature 0", case((1, 2, 0.5), temperature=0), case((-2, -1, -3), temperature=0)),
    _edge("temperature near 0", case((98, 100, 97), temperature=0.001), case(_CLOSE, temperature=0.001)),
    _edge("a slight error in temperature", *(case((_ONE_AHEAD * t).round(5), temperature=t) for t in (0.64, 1.04))),
    _common("top-k", case(_GENTLE, top_k=2), case(_GENTLE, top_k=3), case(_STEEP, top_k=4), case(_CLOSE, top_k=2)),
    _common(
        "top-p",
        case((4, 2, 0), top_p=0.95),
        case(_GENTLE, top_p=0.6),
        case(_GENTLE, top_p=0.4),
        case(_STEEP, top_p=0.93),
        case((0, 0.25), top_p=0.9),
        case((0, 2), top_p=0.95),
    ),
    _common("min-p", case(_GENTLE, min_p=0.42), case(_STEEP, min_p=0.2)),
    _common(
        "repetition penalty",
        case((3, 2, 0), [0, 2], repetition_penalty=2),
        case((3, 2), [0], repetition_penalty=2),
        case((3, 2.75), [0], repetition_penalty=2),
        case((-2, -1.5), [1], repetition_penalty=2),
        case((4, 2), [0, 0, 0], repetition_penalty=1.5),
        case((-1, -2.5, -2), [2, 0, 0, 0], repetition_penalty=1.5),
    ),
    _common("frequency penalty", *_counted("frequency_penalty")),
    _common("presence penalty", *_counted("presence_penalty")),
    _rare("typical-p", case(_GENTLE, typical_p=0.4), case(_STEEP, typical_p=0.7)),
    _rare("epsilon cutoff", case(_GENTLE, epsilon_cutoff=0.1)),
    _rare("eta cutoff", case(_GENTLE, eta_cutoff=0.4)),
    _rare("top-n-sigma", case(_GENTLE, top_n_sigma=1.1)),
    _rare("XTC", case(_GENTLE, xtc_probability=1)),
    _rare("XTC threshold", case(_GENTLE, xtc_probability=1, xtc_threshold=0.17)),
    _rare("DRY", case(_STEEP, _REPEAT, dry_multiplier=1.5)),
    _rare("DRY base", case(_STEEP, _REPEAT, dry_multiplier=0.5, dry_base=4)),
    _rare("DRY allowed length", case(_STEEP, _REPEAT, dry_multiplier=0.8, dry_allowed_length=1)),
    _rare("DRY window", case(_STEEP, _REPEAT, dry_multiplier=1.5, dry_penalty_last_n=7)),
    _rare("no-repeat n-gram", case(_STEEP, [0, 1, 2, 3, 0], no_repeat_ngram_size=2)),
    _rare("logit bias", case(_STEEP, logit_bias={1: -2.5, 4: 2})),
    _edge(
        "how far back the penalties look",
        *(case((3, 2.5, 2, -4), [0, *[3] * 9, 1, *[3] * 59], **{name: 2}) for name in PENALTIES),
    ),
    _rare("penalty window", *(case((3, 2.5, 2), [0, 1, 2], penalty_window=2, **{name: 2}) for name in PENALTIES)),
)

#: Where engines differ, and pitfalls that need two settings.
_COMBINATIONS = (
    _edge(
        "top-k with top-p",
        case(_GENTLE, top_k=2, top_p=0.55),
        case(_GENTLE, top_k=4, top_p=0.6),
        case(_GENTLE, top_k=5, top_p=0.7),
        case(_CLOSE, top_k=2, top_p=0.5),
    ),
    _edge("temperature with top-k", case(_GENTLE, temperature=0.5, top_k=3)),
    _edge(
        "order of temperature and top-p",
        case((3, 2, 1), temperature=0.5, top_p=0.8),
        case(_STEEP, temperature=2, top_p=0.76),
    ),
    _edge("order of temperature and min-p", case(_STEEP, temperature=2, min_p=0.32)),
    _edge("order of min-p and top-p", case(_GENTLE, min_p=0.42, top_p=0.72)),
    _edge("order of typical-p and top-p", case(_GENTLE, typical_p=0.4, top_p=0.6)),
    _edge("ties at top-k", case((1, 2, 1, -1, 1), top_k=2), case((2, 0, 2, 1), top_k=2)),
    _convention("top-p met exactly", case((0, 0), top_p=0.5)),
    _convention("a temperature below 0.01", case((0, 0.01), temperature=0.0025)),
    _edge("repetition in the prompt", case((3, 2.5, 2), [0, 1], 1, repetition_penalty=2)),
    _edge("frequency in the prompt", case((4, 3.5, 2.5), [0, 1], 1, frequency_penalty=2)),
    _edge("presence in the prompt", case((4, 3.5, 2.5), [0, 1], 1, presence_penalty=2)),
)


class _Values(NamedTuple):
    #: To combine with other settings. Few are round, so that rounding one shows.
    mild: Any
    strong: Any
    edges: tuple[Any, ...] = ()
    #: What people use on a real model.
    real: float | None = None
    #: It is on, and changes nothing. For top-k, that is the size of the vocabulary.
    idle: float | None = None


VALUES = {
    "temperature": _Values(0.64, 1.86, (0.02, 0.1, 0.9, 1.04, 5, 100), 0.7, 1.0001),
    "top_k": _Values(5, 3, (1, 2, len(_MIXED) - 1), 50),
    "top_p": _Values(0.78, 0.52, (0, 0.02, 0.9, 0.99), 0.95, 0.99999),
    "min_p": _Values(0.33, 0.54, (0.01, 0.95, 1), 0.02, 1e-9),
    "repetition_penalty": _Values(1.74, 4.36, (0.4, 1.1, 10), 1.2, 1.0001),
    "frequency_penalty": _Values(0.35, 0.84, (-1, 0.1, 2), 0.4, 1e-6),
    "presence_penalty": _Values(0.55, 1.34, (-1, 0.2, 2), 0.6, 1e-6),
    "typical_p": _Values(0.8, 0.45, (0.02, 0.99), 0.9),
    "epsilon_cutoff": _Values(0.08, 0.12, (0.001, 0.9), 0.0003),
    "eta_cutoff": _Values(0.2, 0.6, (0.001, 0.99), 0.002),
    "top_n_sigma": _Values(2.1, 1.2, (0.05, 10), 5),
    "xtc_probability": _Values(1, 1),
    "dry_multiplier": _Values(0.6, 1.4, (0.1, 5)),
    "no_repeat_ngram_size": _Values(3, 2, (1, 4, len(_HISTORY) + 1)),
    "logit_bias": _Values({1: -0.9, 2: 1.45}, {0: 0.7, 7: -1.3}),
}
_RANDOM_CASES, _REAL_VOCAB_SIZE = 40, 32_000
#: With every setting off, it shows any of them that acts.
RICH = Case(2 * _MIXED, history=_HISTORY)
#: The same, with inputs for a cut too mild to show there, and for a fault in the unlikely tokens.
ALL_OFF = RICH, Case(_WIDE, history=_HISTORY), Case(_PEAKED)


@lru_cache(maxsize=64)
def varied(name: str, others: Settings) -> list[Case]:
    """One setting at several values, on logits of several shapes, with the others as they are."""
    if name not in VALUES:
        return []
    mild, strong = VALUES[name][:2]
    tried = [(_SHAPES[0], strong), (_SHAPES[1], mild), (_SHAPES[2], mild), (_LEVEL, mild), (_LEVEL, strong)]
    if name in ("top_p", "min_p"):
        tried.append((_MIXED, 0.12))
    histories = cycle([(1, 3, 3, 4), _HISTORY])
    return [Case(logits.round(5), others.replace(**{name: value}), next(histories)) for logits, value in tried]


@lru_cache(maxsize=4)
def sweep(supported: frozenset[str]) -> tuple[ProbeGroup, ...]:
    """The other probes, for these settings. A second sampler gets the same cases, whose predictions are cached."""
    return tuple(_groups([name for name in VALUES if name in supported]))


def _groups(names: list[str]) -> Iterator[ProbeGroup]:
    for name in names:
        yield from _alone(name, names)
    yield from _COMBINATIONS
    for first, second in combinations(names, 2):
        yield _pair(first, second)
    if len(common := [name for name in names if name in COMMON]) > 2:
        cases = (_case(logits, **{name: VALUES[name].mild for name in common}) for logits in _SHAPES)
        yield _sweep("all the common settings together", *cases)
    yield from _long_vocabularies(names, common)
    rng = np.random.default_rng(0)
    yield _sweep("random inputs", *(_random_case(rng, common) for _ in range(_RANDOM_CASES)))


def _random_case(rng: np.random.Generator, names: list[str]) -> Case:
    """For a fault that none of the probes above was aimed at."""
    size = int(rng.choice([3, 4, 6, 11, 24, 70]))
    gaps = 0.01 + rng.exponential(rng.choice([2, 5, 12]) / size, size)  # None so small that rounding could swap two.
    logits = rng.permutation(rng.choice([-20, 1, 3, 15]) - gaps.cumsum())
    history = rng.choice([*np.argsort(-logits)[:3], 0, size - 1], rng.choice([0, 1, 2, 5, 20, 60]))
    values = {name: round(rng.uniform(0.25, 1.2) * max(VALUES[name][:2]), 3) for name in names if rng.random() < 0.4}
    if "top_k" in values:
        values["top_k"] = int(rng.integers(1, size))
    return _case(logits, tuple(history.tolist()), **values)


def _case(logits: Floats, history: tuple[int, ...] = _HISTORY, **settings: Any) -> Case:
    return case(logits.round(5), history, **settings)


def _alone(name: str, supported: list[str]) -> Iterator[ProbeGroup]:
    mild, strong, edges = VALUES[name][:3]
    at_off = "a cut that should keep all" if name in ("top_k", "top_p") else "an off value"
    yield _sweep(at_off, replace(_case(_MIXED), explicit=(name,)))
    if name == "top_k":
        past = (_case(_MIXED, top_k=k) for k in (len(_MIXED) + 1, 1000, 2**16 + 2))
        yield _sweep(at_off, *past, _case(_WIDE, top_k=len(_WIDE) + 1))
        yield _sweep(at_off, _case(_MIXED, top_k=len(_MIXED)))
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
        cases += [each for shift in (-30, 30) for each in _cancelling(name, _case(_MIXED + shift, (1, 3) * 30))]
        cases.append(_case(np.array([4, 3.9, 4.1, 3.8, -4]), LONG_HISTORY, **{name: 2}))
    if name in COMMON:
        # A sampler must not care where the logits lie, nor how long ago a token was used.
        far_back = (1, 3, *(2,) * 40)
        cases += [_case(_MIXED + shift, far_back, **{name: mild}) for shift in (-110, 70)]
    yield _sweep("a setting at its edges", *cases)


def cancelled(case: Case, penalty: str, value: float) -> Case:
    """The case with a penalty on, and with logits that the penalty turns into the case's own."""
    opposite = Settings.from_dict({penalty: 1 / value if penalty == "repetition_penalty" else -value})
    logits = predict(replace(case, settings=opposite)).logits
    return replace(case.with_settings(**{penalty: value}), logits=logits.round(5))


def _cancelling(penalty: str, result: Case) -> list[Case]:
    """A penalty that moves the logits far, so that draws show an error of a few percent in it."""
    return [cancelled(result, penalty, value) for value in (SPECS[penalty].off + 0.04, VALUES[penalty].strong)]


def _pair(first: str, second: str) -> ProbeGroup:
    values = [(VALUES[first][one], VALUES[second][other]) for one, other in ((1, 1), (0, 1), (1, 0))]
    cases = [_case(logits, _HISTORY, **{first: a, second: b}) for logits, (a, b) in zip(_SHAPES, values, strict=True)]
    # 0 and 1 are off for some settings and not for others, so code is apt to treat them apart.
    for one, other in ((first, second), (second, first)):
        if one in COMMON and one != "repetition_penalty":
            cases.append(_case(_MIXED, **{one: 1 - SPECS[one].off, other: VALUES[other].strong}))
    if first == "temperature" and second in PENALTIES:
        cases += _cancelling(second, _case(_MIXED / 30, (1, 3), temperature=0.033))
    if first not in COMMON or second not in COMMON:
        cases = cases[:2]
    is_mixed = {SPECS[first].group, SPECS[second].group} == {"penalties", "cuts"} and second in COMMON
    return _sweep("a penalty with a cut" if is_mixed else "two settings", *cases)


def _long_vocabularies(names: list[str], common: list[str]) -> Iterator[ProbeGroup]:
    # In a flat tail, a hidden limit on the number of candidates moves enough probability for draws to show it.
    flat = _WIDE / 3
    wide: dict[str, Any] = {"top_k": 260, "top_p": 0.9, "min_p": 0.2}
    yield _sweep("a flat tail", *(_case(flat, **{name: wide[name]}) for name in names if name in wide), _case(flat))
    logits, best = _real_logits()
    history = (best[0], best[3], best[0], _REAL_VOCAB_SIZE - 1, 0, best[900])
    settings: list[dict[str, Any]] = [{}, *({name: VALUES[name].real} for name in names if VALUES[name].real)]
    if len(common) > 1:
        settings.append({name: VALUES[name].real for name in common})
    if "top_k" in names:
        # A partial sort of a short list may sort all of it, and so hide a wrong pivot.
        settings += [{"top_k": k} for k in (1, 2, 500)]
    yield _sweep("a real-sized vocabulary", *(_case(logits, history, **values) for values in settings))


@cache
def _real_logits() -> tuple[Floats, list[int]]:
    """Logits that fall with rank as a real model's do, from 17 to below 0, and the ids from best to worst."""
    ids = (np.arange(_REAL_VOCAB_SIZE) * 7919 + 31_007) % _REAL_VOCAB_SIZE
    logits = np.empty(_REAL_VOCAB_SIZE)
    logits[ids] = 17 - 1.75 * np.log1p(np.arange(_REAL_VOCAB_SIZE))
    return logits, ids.tolist()
