"""When generation stops, whether the text then satisfies its constraint, and the sentences that say so."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from playground.sampling import Settings
from playground.sampling.constraints.mask import state_after
from playground.sampling.constraints.matcher import ParserState, matcher_for

if TYPE_CHECKING:
    from playground.models import Model

StopReason = Literal["eos", "stop", "max_length", "context", "constraint"]


def finish_at(model: "Model", settings: Settings, history: Sequence[int], prompt_length: int) -> StopReason | None:
    """Why no token may follow `history`, or None if one may."""
    written = history[prompt_length:]
    if len(written) and written[-1] in model.eos_ids:
        return "eos"
    if len(written) and settings.stop and _completes_stop(model, settings, history, prompt_length):
        return "stop"
    # A text that its constraint lets go no further ends here, if the model has no end-of-text token or may not list it.
    can_write_end = model.eos_ids and (settings.constraint is None or model.can("whole_vocabulary"))
    state = None if can_write_end else constraint_state(model, settings, written)
    if state and state.is_complete and not state.next_bytes:
        return "constraint"
    if settings.max_length and len(history) >= settings.max_length:
        return "max_length"
    return "context" if len(history) >= model.context_length else None


def _completes_stop(model: "Model", settings: Settings, history: Sequence[int], prompt_length: int) -> bool:
    """Whether a stop string lies in the new text and ends inside its last token."""
    stops = [stop.encode(errors="replace") for stop in settings.stop]
    start = max(prompt_length, len(history) - max(map(len, stops)))
    *before, last = (model.tokenizer.piece(int(token)) for token in history[start:])
    earlier = b"".join(before)
    return any(stop in earlier[max(len(earlier) - len(stop) + 1, 0) :] + last for stop in stops)


def describe_finish(finish: StopReason, model: "Model", settings: Settings) -> str:
    return {
        "eos": "The model wrote its end-of-text token.",
        "constraint": "The text satisfies the constraint, which allows nothing more.",
        "stop": "The text reached a stop string.",
        "max_length": f"The text reached the maximum length of {settings.max_length:,} tokens.",
        "context": f"The text fills the model's context of {model.context_length:,} tokens.",
    }[finish]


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
