"""The decode step: from one position's logits, through the sampler, to a token, and whether the text ends there.

`generate`, Explore, the lessons and Compare all choose their tokens here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from playground.decoding.detokenize import detokenize
from playground.lazy import lazy
from playground.models import Model
from playground.sampling import CORRECT, Outcome, Sampler, SamplerHooks, Settings, Stage
from playground.sampling.constraints.mask import state_after
from playground.sampling.constraints.matcher import ParserState, matcher_for
from playground.sampling.distribution import Distribution
from playground.sampling.maths import Floats, Ids

StopReason = Literal["eos", "stop", "max_length", "context", "constraint", "max_new_tokens"]


@dataclass(frozen=True, eq=False)
class DecodeStep:
    outcome: Outcome
    #: The random number in [0, 1) that picks the token.
    number: float

    @lazy
    def token(self) -> int:
        return self.outcome.draw(self.number)


def sampler_for(
    model: Model, settings: Settings, hooks: SamplerHooks = CORRECT, extra: Sequence[Stage] = ()
) -> Sampler:
    """A sampler that knows the model's end-of-text ids and the bytes of its tokens."""
    if settings.constraint:
        model.require("token_ids")
    return Sampler(
        settings,
        eos_ids=model.eos_ids,
        vocabulary=model.tokenizer,
        extra=extra,
        hooks=hooks,
        of_model=model.own_stages(settings),
    )


def decode_step(
    sampler: Sampler,
    logits: Floats | Distribution,
    history: Sequence[int] | Ids,
    prompt_length: int,
    number: float | None = None,
) -> DecodeStep:
    """Choose the token that follows `history`. The seed gives the random `number`, unless a recorded one is passed."""
    outcome = sampler(logits, history, prompt_length)
    return DecodeStep(outcome, sampler.random_number(len(history)) if number is None else number)


def finish_at(
    model: Model, settings: Settings, history: Sequence[int], prompt_length: int, max_new_tokens: int | None = None
) -> StopReason | None:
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
    if len(history) >= model.context_length:
        return "context"
    return "max_new_tokens" if len(written) == max_new_tokens else None


def _completes_stop(model: Model, settings: Settings, history: Sequence[int], prompt_length: int) -> bool:
    """Whether a stop string lies in the new text and ends inside its last token."""
    stops = [stop.encode(errors="replace") for stop in settings.stop]
    start = max(prompt_length, len(history) - max(map(len, stops)))
    *before, last = (model.tokenizer.piece(int(token)) for token in history[start:])
    earlier = b"".join(before)
    return any(stop in earlier[max(len(earlier) - len(stop) + 1, 0) :] + last for stop in stops)


def new_text(model: Model, prompt_ids: Sequence[int], token_ids: Sequence[int], finish: StopReason | None) -> str:
    """The text of the new tokens, without the end-of-text token."""
    shown = token_ids[:-1] if finish == "eos" else token_ids
    return detokenize(model.decode, [*prompt_ids, *shown], len(prompt_ids)).completion


def describe_finish(finish: StopReason, model: Model, settings: Settings) -> str:
    return {
        "eos": "The model wrote its end-of-text token.",
        "constraint": "The text satisfies the constraint, which allows nothing more.",
        "max_new_tokens": "The text reached the limit on new tokens.",
        "stop": "The text reached a stop string.",
        "max_length": f"The text reached the maximum length of {settings.max_length:,} tokens.",
        "context": f"The text fills the model's context of {model.context_length:,} tokens.",
    }[finish]


def constraint_state(model: Model, settings: Settings, written: Sequence[int]) -> ParserState | None:
    """Where the constraint stands after the new tokens. None if there is no constraint."""
    if settings.constraint is None:
        return None
    return state_after(matcher_for(model.tokenizer, settings.constraint), list(map(int, written)), model.eos_ids)


def cut_off_note(model: Model, settings: Settings, written: Sequence[int]) -> str | None:
    """For a text that has ended: a sentence if it does not satisfy its constraint."""
    state = constraint_state(model, settings, written)
    if settings.constraint is None or state is None or state.is_complete:
        return None
    fault = "breaks" if state.is_broken else "was cut off, and does not satisfy"
    return f"The text {fault} {settings.constraint.noun}."
