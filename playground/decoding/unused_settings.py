"""Which settings act under which strategy, so that one that does not is reported."""

from playground.sampling import SPECS, Settings

SAMPLING = ("sample", "beam-sample")
BEAMS = ("beam", "beam-sample")
_WINDOWED = ("repetition_penalty", "frequency_penalty", "presence_penalty")


def running_strategy(settings: Settings) -> str:
    """As in transformers, a search with one beam is plain greedy decoding or sampling."""
    if settings.strategy in BEAMS and settings.num_beams == 1:
        return "greedy" if settings.strategy == "beam" else "sample"
    return settings.strategy


def strategies_using(name: str) -> tuple[str, ...] | None:
    """None for a setting that every strategy uses."""
    spec = SPECS[name]
    if name == "penalty_alpha":
        return ("contrastive",)
    if name == "top_k":
        return (*SAMPLING, "contrastive")
    if spec.group == "search":
        return BEAMS
    return SAMPLING if spec.group == "cuts" or name in ("temperature", "seed") else None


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


def _is_used(name: str, strategy: str) -> bool:
    return strategy in (strategies_using(name) or (strategy,))


def _why_idle(name: str, settings: Settings, has_eos: bool) -> str | None:
    if not _is_used(name, settings.strategy):
        users = " or ".join(repr(strategy) for strategy in strategies_using(name) or ())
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
