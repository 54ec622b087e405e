"""Telling the user about settings that are on but can have no effect."""

from playground.sampling import SPECS, Settings
from playground.sampling.spec import BEAMS

_WINDOWED = ("repetition_penalty", "frequency_penalty", "presence_penalty")


def running_strategy(settings: Settings) -> str:
    """As in transformers, a search with one beam is plain greedy decoding or sampling."""
    if settings.strategy in BEAMS and settings.num_beams == 1:
        return "greedy" if settings.strategy == "beam" else "sample"
    return settings.strategy


def idle_settings(settings: Settings, has_eos: bool) -> list[str]:
    """A sentence for each setting that will change nothing."""
    notes = []
    if running_strategy(settings) != settings.strategy:
        notes.append(
            f"strategy {settings.strategy!r} has no effect with one beam, and runs as {running_strategy(settings)!r}. "
            "Set num_beams to 2 or more."
        )
    if settings.strategy == "contrastive" and (settings.top_k == 1 or settings.penalty_alpha == 0):
        notes.append("strategy 'contrastive' has no effect unless top_k is above 1 and penalty_alpha above 0.")
    if settings.strategy == "beam" and settings.num_beam_groups > 1 and settings.diversity_penalty == 0:
        notes.append("num_beam_groups has no effect but to repeat one search, until diversity_penalty is above 0.")
    reasons = ((name, _why_idle(name, settings, has_eos)) for name in SPECS if settings.is_on(name))
    return notes + [f"{name} has no effect {reason}." for name, reason in reasons if reason]


def _why_idle(name: str, settings: Settings, has_eos: bool) -> str | None:
    if settings.strategy not in SPECS[name].used_by:
        users = " or ".join(repr(strategy) for strategy in SPECS[name].used_by)
        return f"under strategy {settings.strategy!r}. It needs strategy {users}"
    if tuned := SPECS[name].tunes:
        needed = _WINDOWED if name == "penalty_window" else (tuned,)
        return None if any(map(settings.is_on, needed)) else f"without {' or '.join(needed)}"
    if name == "diversity_penalty" and settings.num_beam_groups == 1:
        return "with one group. Set num_beam_groups to 2 or more"
    if name == "length_penalty" and settings.num_beams == 1:
        return "with one beam"
    if name in ("min_length", "min_new_tokens") and not has_eos:
        return "on a model that has no end-of-text token"
    return None
