"""The order in which stages run."""

from functools import cache

from playground.sampling.presets import ENGINES
from playground.sampling.settings import SPECS, STAGES, Settings


@cache
def preset_order(preset: str) -> tuple[str, ...]:
    """Every stage. One that the engine lacks follows its kind: after the repetition penalty, or after the last cut."""
    order = list(ENGINES[preset].stages)
    lacking = [name for name in STAGES if name not in order]
    after_last_cut = max(place for place, name in enumerate(order) if SPECS[name].group == "cuts") + 1
    order[after_last_cut:after_last_cut] = [name for name in lacking if not STAGES[name].adjusts]
    after_repetition = order.index("repetition_penalty") + 1
    order[after_repetition:after_repetition] = [name for name in lacking if STAGES[name].adjusts]
    return tuple(order)


def full_order(settings: Settings) -> tuple[str, ...]:
    """The preset's order, with the stages named in `settings.order` rearranged among their own places."""
    if not settings.order:
        return preset_order(settings.preset)
    named = iter(settings.order)
    return tuple(next(named) if name in settings.order else name for name in preset_order(settings.preset))


def active_stages(settings: Settings) -> tuple[str, ...]:
    """The stages that are on and that the strategy uses: only sampling has a use for temperature and cuts."""
    samples = settings.strategy in ("sample", "beam-sample")
    return tuple(name for name in full_order(settings) if settings.is_on(name) and (samples or STAGES[name].adjusts))
