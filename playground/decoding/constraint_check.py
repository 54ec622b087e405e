"""Whether generated text satisfies its constraint, and the sentences that say so."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from playground.sampling import Settings
from playground.sampling.constraints.mask import state_after
from playground.sampling.constraints.matcher import ParserState, matcher_for

if TYPE_CHECKING:
    from playground.models import Model


def constraint_state(model: "Model", settings: Settings, written: Sequence[int]) -> ParserState | None:
    """Where the constraint stands after the new tokens. None if there is no constraint."""
    if settings.constraint is None:
        return None
    return state_after(matcher_for(model.tokenizer, settings.constraint), list(map(int, written)), model.eos_ids)


def cut_off_note(model: "Model", settings: Settings, written: Sequence[int]) -> str | None:
    """For a text that has ended: a sentence if it does not satisfy its constraint."""
    state = constraint_state(model, settings, written)
    if settings.constraint is None or state is None or state.is_complete:
        return None
    fault = "breaks" if state.is_broken else "was cut off, and does not satisfy"
    return f"The text {fault} {settings.constraint.noun}."


def constraint_notes(model: "Model", settings: Settings, prompt_length: int, written: Sequence[int]) -> tuple[str, ...]:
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
