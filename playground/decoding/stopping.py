"""When generation stops, and the sentence that says why."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from playground.decoding.constraint_check import constraint_state
from playground.sampling import Settings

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
    # With no end-of-text token, a model has no other way to end a text that its constraint lets go no further.
    state = None if model.eos_ids else constraint_state(model, settings, written)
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
