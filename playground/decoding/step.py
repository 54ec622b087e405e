"""The decode step."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from playground.sampling import CORRECT, Outcome, SamplerHooks, Settings, apply
from playground.sampling.distribution import Distribution
from playground.sampling.maths import Floats, Ids

if TYPE_CHECKING:
    from playground.models import Model


def outcome_at(
    model: "Model",
    logits: Floats | Distribution,
    settings: Settings,
    history: Sequence[int] | Ids,
    prompt_length: int,
    hooks: SamplerHooks = CORRECT,
) -> Outcome:
    """The sampler chain at one position, with the model's own end-of-text tokens and DRY breakers."""
    breakers = model.tokenizer.containing(settings.dry_sequence_breakers) if settings.dry_multiplier else ()
    return apply(logits, settings, history, prompt_length, eos_ids=model.eos_ids, breaker_ids=breakers, parts=hooks)
