"""The conventions, such as the order of the stages, under which a sampler's answer to one case is correct."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import permutations
from typing import Any

from playground.diagnosis.doctor.case import Case, Traits
from playground.sampling import ENGINES, STAGES, Settings
from playground.sampling.settings import active_stages, full_order
from playground.sampling.stage import penalty_window

#: How far rounding may move a running sum, so that a token right at a threshold falls on either side.
_NUDGE = 1e-4
THRESHOLDS = ("top_p", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff", "top_n_sigma")
#: With more cuts than this, only the engines' own orders are tried.
_MOST_PERMUTED = 4


@lru_cache(maxsize=4096)
def as_engine(settings: Settings, engine: str) -> Settings:
    """The engine's conventions, without a rule of its own that is a bug."""
    settings = settings.replace(preset=engine)
    if not (ENGINES[engine].adds_below_zero and (settings.frequency_penalty or settings.presence_penalty)):
        return settings
    # Measuring top-p's mass from before min-p is the same as running top-p first.
    swap = {"min_p": "top_p", "top_p": "min_p"}
    order = settings.order or [swap.get(name, name) for name in full_order(settings)]
    return settings.replace(preset="onnxruntime-genai", order=order)


def is_nudged(convention: Settings, given: Settings) -> bool:
    """Whether the convention moves a threshold, as rounding might."""
    return any(getattr(convention, name) != getattr(given, name) for name in THRESHOLDS)


def conventions(case: Case) -> tuple[Settings, ...]:
    """The engines' conventions, and mixtures of them. The case's own preset is first."""
    return _distinct(case.settings, case.traits)


@lru_cache(maxsize=1024)
def _distinct(given: Settings, traits: Traits) -> tuple[Settings, ...]:
    distinct: dict[Any, Settings] = {}
    for settings in _candidates(given):
        distinct.setdefault(_what_matters(settings, traits), settings)
    return tuple(distinct.values())


@lru_cache(maxsize=1024)
def by_engine(given: Settings, traits: Traits) -> dict[str, Settings]:
    """Each engine's conventions. Engines that do the same with this case share one, so that it is predicted once."""
    first: dict[Any, Settings] = {}
    return {name: first.setdefault(_what_matters(own := as_engine(given, name), traits), own) for name in ENGINES}


def _what_matters(settings: Settings, traits: Traits) -> tuple[Any, ...]:
    engine, stages, window = ENGINES[settings.preset], active_stages(settings), penalty_window(settings)
    return (
        tuple((name, getattr(settings, name)) for name in stages),
        engine.top_k_keeps_ties and traits.has_ties and "top_k" in stages,
        engine.top_p_ignores_min_p and {"min_p", "top_p"} <= set(stages),
        engine.top_p_must_exceed and traits.has_ties and "top_p" in stages,
        engine.counts_prompt and traits.has_prompt,
        engine.floored(settings.temperature),
        window if window < traits.history_length else 0,
    )


def _candidates(given: Settings) -> Iterator[Settings]:
    engines = [as_engine(given, engine) for engine in dict.fromkeys([given.preset, *ENGINES])]
    yield from engines
    if not given.penalty_window:
        yield given.replace(preset="llama.cpp", penalty_window=-1)

    cuts = [name for name in active_stages(given) if not STAGES[name].adjusts]
    if 1 < len(cuts) <= _MOST_PERMUTED and not given.order:
        for order in permutations(cuts):
            # Top-p before top-k is no engine's order: it is the no-renormalise bug.
            if not {"top_k", "top_p"} <= set(order) or order.index("top_k") < order.index("top_p"):
                yield from (given.replace(preset=engine, order=order) for engine in ("transformers", "llama.cpp"))

    for settings in engines:
        for factor in (1 - _NUDGE, 1 + _NUDGE):
            moved = {name: getattr(settings, name) * factor for name in THRESHOLDS if settings.is_on(name)}
            yield settings.replace(**{n: v for n, v in moved.items() if v <= 1 or n == "top_n_sigma"})
        if settings.xtc_probability not in (0, 1):
            yield from (settings.replace(xtc_probability=toss) for toss in (0, 1))
