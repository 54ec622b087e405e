"""The decode step: from one position's logits, through the sampler, to a token, and whether the text ends there.

`generate`, Explore, the lessons and Compare all choose their tokens here.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from playground.lazy import lazy
from playground.sampling import CORRECT, Outcome, Sampler, SamplerHooks, Settings, Stage
from playground.sampling.constraints.mask import state_after
from playground.sampling.constraints.matcher import ParserState, matcher_for
from playground.sampling.distribution import Distribution
from playground.sampling.maths import Floats, Ids
from playground.sampling.sampler import NoTokenLeftError

if TYPE_CHECKING:
    from playground.models import Model


#: The first list settles most steps and adds little to a request. The others are for a flat distribution.
_USUAL_LIST, _LONGER_LISTS = 256, (2048, 8192)
#: Listed beyond those that a cut keeps, since a penalty may lower some of them.
_SPARE_TOKENS = 20
StopReason = Literal["eos", "stop", "max_length", "context", "constraint"]


@dataclass(frozen=True, eq=False)
class DecodeStep:
    outcome: Outcome
    #: The random number in [0, 1) that picks the token.
    number: float

    @lazy
    def token(self) -> int:
        return self.outcome.draw(self.number)


def sampler_for(
    model: "Model", settings: Settings, hooks: SamplerHooks = CORRECT, extra: Sequence[Stage] = ()
) -> Sampler:
    """A sampler that knows the model's end-of-text ids and the bytes of its tokens."""
    if settings.constraint:
        model.require("token_ids")
    return Sampler.build(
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


class TopLists:
    """Steps of one text from a model's `top_list`, which spares a server from sending the whole vocabulary."""

    def __init__(self, model: "Model", sampler: Sampler, prompt_length: int, recorded: int = 1) -> None:
        self._model, self._sampler, self._prompt_length = model, sampler, prompt_length
        settings = sampler.settings
        kept = 1 if settings.strategy == "greedy" or settings.temperature == 0 else settings.top_k
        shortest = max(recorded, kept + _SPARE_TOKENS if kept else _USUAL_LIST)
        counts = [shortest, *(count for count in _LONGER_LISTS if count > shortest)]
        # No list can settle a step that runs a processor, a constraint or a bug.
        can_settle = not (sampler.extra or settings.constraint) and sampler.hooks is CORRECT
        #: By a list's length. One that is too short wastes a forward pass, so it is given up if it mostly has been.
        self._misses_left = dict.fromkeys(counts if can_settle else (), 3)

    def step(self, history: Sequence[int]) -> DecodeStep | None:
        """The step that the whole vocabulary would give. None if no list settles it."""
        for count, misses_left in self._misses_left.items():
            if misses_left and (listed := self._model.top_list(history, count)):
                with suppress(NoTokenLeftError):
                    step = decode_step(self._sampler, listed, history, self._prompt_length)
                    if step.outcome.settles(step.number):
                        self._misses_left[count] += 2
                        return step
                self._misses_left[count] -= 1
        return None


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
