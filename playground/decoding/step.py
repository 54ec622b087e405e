"""The decode step: from one position's logits, through the sampler, to a token.

`generate`, Explore, the lessons and Compare all choose their tokens here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from playground.lazy import lazy
from playground.sampling import CORRECT, Outcome, Sampler, SamplerHooks, Settings, Stage
from playground.sampling.distribution import Distribution
from playground.sampling.maths import Floats, Ids

if TYPE_CHECKING:
    from playground.models import Model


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
