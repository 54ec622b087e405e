"""What a run tells its user: settings that can have no effect, dropped beams, and how exact a server made it."""

from collections import Counter
from collections.abc import Sequence

from playground.decoding.run import StepRecord
from playground.decoding.step import cut_off_note
from playground.models.model import Model
from playground.sampling import SPECS, Settings
from playground.sampling.formatting import percent, plural
from playground.sampling.presets import WINDOWED_PENALTIES
from playground.sampling.settings import BEAMS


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
        needed = WINDOWED_PENALTIES if name == "penalty_window" else (tuned,)
        return None if any(map(settings.is_on, needed)) else f"without {' or '.join(needed)}"
    if name == "diversity_penalty" and settings.num_beam_groups == 1:
        return "with one group. Set num_beam_groups to 2 or more"
    if name == "length_penalty" and settings.num_beams == 1:
        return "with one beam"
    if name in ("min_length", "min_new_tokens") and not has_eos:
        return "on a model that has no end-of-text token"
    return None


def dead_end_notes(steps: Sequence[StepRecord]) -> tuple[str, ...]:
    counts = Counter(label for step in steps for label in step.dead_ends.values())
    return tuple(
        f"The search dropped {plural(count, 'beam')} with no token left after {label}."
        for label, count in counts.items()
    )


def exactness_notes(steps: Sequence[StepRecord]) -> tuple[str, ...]:
    """Notes on whether a server's top tokens made the run exact or an estimate. A local model's run has none."""
    reasons = [(place, step.estimate_reason) for place, step in enumerate(steps, 1) if step.estimate_reason]
    unlisted = [step.candidates[0].unlisted for step in steps if step.candidates and step.candidates[0].unlisted > 0]
    notes = [f"The tokens that the server does not list held up to {percent(max(unlisted))}."] if unlisted else []
    if reasons:
        place, reason = reasons[0]
        notes.append(
            f"The sampler's figures are an estimate at {len(reasons):,} of {plural(len(steps), 'step')}, first at step "
            f"{place}. {reason}"
        )
    elif unlisted and not any(step.fell_in_unlisted for step in steps):
        notes.append("The sampler's figures are exact at every step.")
    if redrawn := sum(step.fell_in_unlisted for step in steps):
        notes.append(
            f"At {plural(redrawn, 'step')} the random number fell among the unlisted tokens, so a listed one was drawn "
            "instead. A top-k or min-p that keeps only listed tokens avoids that."
        )
    return tuple(notes)


def constraint_notes(model: Model, settings: Settings, prompt_length: int, written: Sequence[int]) -> tuple[str, ...]:
    """What the user should know about a constrained text that has ended."""
    if note := cut_off_note(model, settings, written):
        return (note,)
    if settings.constraint is None or not written or written[-1] not in model.eos_ids:
        return ()
    lengths = {"min_new_tokens": len(written) - 1, "min_length": prompt_length + len(written) - 1}
    return tuple(
        f"The text is shorter than {name} asks, since {settings.constraint.noun} allowed nothing more."
        for name, length in lengths.items()
        if length < getattr(settings, name)
    )
