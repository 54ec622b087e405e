"""The order in which stages run."""

from collections.abc import Sequence
from functools import cache

from playground.errors import PlaygroundError
from playground.sampling.presets import ENGINES
from playground.sampling.settings import OWN_STAGE, SPECS, STAGES, Settings, not_a_stage


@cache
def preset_order(preset: str) -> tuple[str, ...]:
    """Every built-in stage. A penalty that the engine lacks follows the repetition penalty, and a cut its last cut."""
    order = list(ENGINES[preset].stages)
    lacking = [name for name in STAGES if name not in order]
    after_last_cut = max(place for place, name in enumerate(order) if SPECS[name].group == "cuts") + 1
    order[after_last_cut:after_last_cut] = [name for name in lacking if not STAGES[name].adjusts]
    after_repetition = order.index("repetition_penalty") + 1
    order[after_repetition:after_repetition] = [name for name in lacking if STAGES[name].adjusts]
    return tuple(order)


def full_order(settings: Settings, extra: Sequence[str] = ()) -> tuple[str, ...]:
    """The preset's order, with the `extra` stages after the penalties.

    The stages that `settings.order` names then swap places among themselves, to come in the order named.
    """
    order = preset_order(settings.preset)
    if extra:
        _check_distinct(extra)
        after_penalties = max(place for place, name in enumerate(order) if STAGES[name].adjusts) + 1
        order = (*order[:after_penalties], *extra, *order[after_penalties:])
    if not settings.order:
        return order
    wanted = [name.removesuffix(OWN_STAGE) for name in settings.order]
    for name in wanted:
        if name not in order:
            raise not_a_stage(name, extra)
    named = iter(wanted)
    return tuple(next(named) if name in wanted else name for name in order)


def with_order_for(settings: Settings, extra: Sequence[str]) -> Settings:
    """The settings without the processors in `order` that do not run, as when one is switched off on the page."""
    kept = [name for name in settings.order if not name.endswith(OWN_STAGE) or name.removesuffix(OWN_STAGE) in extra]
    return settings if len(kept) == len(settings.order) else settings.replace(order=kept)


def active_stages(settings: Settings, extra: Sequence[str] = ()) -> tuple[str, ...]:
    """The stages that run: the extra ones, and the built-in ones that are on and that the strategy uses."""
    return tuple(
        name
        for name in full_order(settings, extra)
        if name in extra or (settings.is_on(name) and settings.strategy in SPECS[name].strategies)
    )


def _check_distinct(extra: Sequence[str]) -> None:
    for name in extra:
        if name in SPECS or extra.count(name) > 1:
            raise PlaygroundError(f"Another stage or setting is already named {name}. Give each its own name.")
