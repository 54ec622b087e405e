"""A constraint as the sampler's first stage: every token that cannot continue the text gets a logit of -inf."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from playground.errors import PlaygroundError
from playground.sampling.constraints.matcher import Matcher, ParserState
from playground.sampling.constraints.reasons import why_out
from playground.sampling.maths import Floats
from playground.sampling.settings import SPECS, STAGES
from playground.sampling.stage import SamplerContext, Stage, TokenAtStage

MINIMUM_LENGTHS = ("min_new_tokens", "min_length")


class BrokenConstraintError(PlaygroundError):
    """The text so far does not fit the constraint, as when a token was forced, so no token can follow it."""


def with_mask(stages: Sequence[Stage], matcher: Matcher) -> list[Stage]:
    """The constraint's mask, then the stages, kept from undoing it."""
    name = matcher.constraint.name
    return [Stage(name, SPECS[name].label, mask, matcher, _reason), *map(_held_to_mask, stages)]


def mask(logits: Floats, matcher: Matcher, context: SamplerContext) -> Floats:
    written = _written(context)
    state = state_after(matcher, written, context.eos_ids)
    if state.is_broken:
        raise BrokenConstraintError(why_broken(matcher, written, context.eos_ids))
    return np.where(matcher.allowed(state, len(logits), context.eos_ids), logits, -np.inf)


def state_after(matcher: Matcher, written: Sequence[int], eos_ids: Collection[int]) -> ParserState:
    """As `Matcher.state`, for tokens that may include end of text. Only end of text can follow that."""
    end = next((place for place, token in enumerate(written) if token in eos_ids), None)
    state = matcher.state(written[:end])
    if end is None or state.is_broken:
        return state
    if not state.is_complete:
        return ParserState(end, is_broken=True)
    fitting = next((place for place in range(end, len(written)) if written[place] not in eos_ids), len(written))
    return ParserState(fitting, is_broken=fitting < len(written), is_complete=fitting == len(written))


def why_broken(matcher: Matcher, written: Sequence[int], eos_ids: Collection[int]) -> str:
    place = state_after(matcher, written, eos_ids).fitting
    reason = _why_out(matcher, written[:place], written[place], eos_ids)
    return (
        f"New token {place + 1} breaks {matcher.constraint.noun}: {reason}. No token can mend that. "
        "Go back to before it, or remove the constraint."
    )


def _why_out(matcher: Matcher, written: Sequence[int], token: int, eos_ids: Collection[int]) -> str:
    has_ended = any(earlier in eos_ids for earlier in written)
    return "the text has already ended" if has_ended else why_out(matcher, written, token, eos_ids)


def _written(context: SamplerContext) -> list[int]:
    return context.history[context.prompt_length :].tolist()


def _reason(case: TokenAtStage) -> str:
    return _why_out(case.value, _written(case.context), case.token, case.context.eos_ids)


def _held_to_mask(stage: Stage) -> Stage:
    """A minimum length gives way once the constraint allows only the end, and a user's stage cannot undo the mask."""

    def unless_it_must_end(logits: Floats, value: Any, context: SamplerContext) -> Floats:
        after = stage.run(logits, value, context)
        must_end = np.delete(context.earlier[0].logits, list(context.eos_ids)).max(initial=-np.inf) == -np.inf
        return logits if must_end else after

    def masked_again(logits: Floats, value: Any, context: SamplerContext) -> Floats:
        return np.where(context.earlier[0].logits > -np.inf, stage.run(logits, value, context), -np.inf)

    if stage.name in MINIMUM_LENGTHS:
        return replace(stage, run=unless_it_must_end)
    return stage if stage.name in STAGES else replace(stage, run=masked_again)
