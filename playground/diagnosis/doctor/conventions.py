"""The conventions, such as the order of the stages, under which a sampler's answer is correct."""

from functools import lru_cache
from itertools import permutations
from typing import Any

from playground.sampling import ENGINES, STAGES, Settings
from playground.sampling.settings import active_stages, full_order
from playground.sampling.stage import penalty_window

#: With more cuts than this, only the engines' own orders are tried.
_MOST_PERMUTED = 4


@lru_cache(maxsize=4096)
def as_engine(settings: Settings, engine: str) -> Settings:
    """The engine's conventions, without a rule of its own that is a bug."""
    own = settings.replace(preset=engine)
    if ENGINES[engine].adds_below_zero and (settings.frequency_penalty or settings.presence_penalty):
        # Measuring top-p's mass from before min-p is the same as running top-p first.
        swap = {"min_p": "top_p", "top_p": "min_p"}
        order = own.order or [swap.get(name, name) for name in full_order(own)]
        return own.replace(preset="onnxruntime-genai", order=order)
    # Engines that do the same share one object, so that a case is predicted once for all of them.
    return settings if _behaviour(own) == _behaviour(settings) else own


@lru_cache(maxsize=1024)
def conventions(given: Settings) -> tuple[Settings, ...]:
    """The engines' conventions, and mixtures of them, each once. The given preset is first."""
    found = [as_engine(given, engine) for engine in (given.preset, *ENGINES)]
    if given.xtc_probability not in (0, 1):
        found += [settings.replace(xtc_probability=toss) for settings in found for toss in (0, 1)]
    if not given.penalty_window:
        found.append(given.replace(preset="llama.cpp", penalty_window=-1))
    cuts = [name for name in active_stages(given) if not STAGES[name].adjusts]
    if 1 < len(cuts) <= _MOST_PERMUTED and not given.order:
        for order in permutations(cuts):
            # Top-p before top-k is no engine's order: it is the no-renormalise bug.
            if not {"top_k", "top_p"} <= set(order) or order.index("top_k") < order.index("top_p"):
                found += [given.replace(preset=engine, order=order) for engine in ("transformers", "llama.cpp")]
    distinct: dict[Any, Settings] = {}
    for settings in found:
        distinct.setdefault(_behaviour(settings), settings)
    return tuple(distinct.values())


def _behaviour(settings: Settings) -> tuple[Any, ...]:
    engine, stages = ENGINES[settings.preset], active_stages(settings)
    return (
        tuple((name, getattr(settings, name)) for name in stages),
        "top_k" in stages and engine.top_k_keeps_ties,
        "top_p" in stages and (engine.top_p_must_exceed, engine.top_p_ignores_min_p),
        any(STAGES[name].adjusts for name in stages) and (penalty_window(settings), engine.counts_prompt),
        (settings.frequency_penalty or settings.presence_penalty) and engine.adds_below_zero,
        engine.floored(settings.temperature),
    )
