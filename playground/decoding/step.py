"""The decode step: from one position's logits, through the sampler, to a token.

`generate`, Explore, the lessons and Compare all choose their tokens here.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from playground.lazy import lazy
from playground.sampling import CORRECT, Outcome, Sampler, SamplerHooks, Settings, Stage
from playground.sampling.distribution import Distribution
from playground.sampling.maths import Floats, Ids
from playground.sampling.sampler import NoTokenLeftError

if TYPE_CHECKING:
    from playground.models import Model

#: Listing this many tokens adds little to a request, and settles most steps.
TOP_LIST = 256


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
        self._count = max(TOP_LIST, recorded, 2 * sampler.settings.top_k)
        # A list that is too short wastes a forward pass, so lists are given up once they have mostly been too short.
        # None can settle a step that runs a processor, a constraint or a bug.
        self._misses_left = 0 if sampler.extra or sampler.settings.constraint or sampler.hooks is not CORRECT else 3

    def step(self, history: Sequence[int]) -> DecodeStep | None:
        """The step that the whole vocabulary would give. None if a list does not settle it."""
        if self._misses_left and (listed := self._model.top_list(history, self._count)):
            with suppress(NoTokenLeftError):
                step = decode_step(self._sampler, listed, history, self._prompt_length)
                if step.outcome.settles(step.number):
                    self._misses_left += 1
                    return step
            self._misses_left -= 1
        return None
