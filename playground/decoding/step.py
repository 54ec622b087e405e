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

#: The first list settles most steps and adds little to a request. The others are for a flat distribution.
_USUAL_LIST, _LONGER_LISTS = 256, (2048, 8192)
#: Listed beyond those that a cut keeps, since a penalty may lower some of them.
_SPARE_TOKENS = 20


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
