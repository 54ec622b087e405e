"""What a constraint did at one position of a text, for the strip and the line under it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from playground.sampling.candidate import Labeller
from playground.sampling.constraints.mask import state_after, why_broken
from playground.sampling.constraints.matcher import Matcher
from playground.sampling.constraints.reasons import is_forced
from playground.sampling.formatting import percent
from playground.sampling.maths import Floats, softmax


@dataclass(frozen=True)
class MaskReport:
    sentence: str
    #: The model's probability of the tokens that are allowed. None where the mask has no choice to make.
    kept: float | None = None
    #: The position's token is the only text that could come there.
    forced: bool = False
    #: The position's token is the first that does not fit.
    breaks: bool = False


def mask_report(
    matcher: Matcher,
    logits: Floats,
    written: Sequence[int],
    token: int | None,
    eos_ids: Collection[int],
    label: Labeller,
) -> MaskReport:
    """`token` follows the `written` ones, unless the text ends there."""
    state, noun = state_after(matcher, written, eos_ids), matcher.constraint.noun
    if state.is_broken:
        return MaskReport(why_broken(matcher, written, eos_ids))
    if written and written[-1] in eos_ids:
        return MaskReport(f"The text has ended, and satisfies {noun}.")
    allowed, probs = matcher.allowed(state, len(logits), eos_ids), softmax(logits.astype(np.float64))
    count, favourite = int(allowed.sum()), int(probs.argmax())
    sentence = f"{noun.capitalize()} allows {count:,} of {len(logits):,} tokens here, and removes "
    sentence += f"{percent(float(probs[~allowed].sum()))} of the model's probability"
    sentence += "." if allowed[favourite] else f", with its top token “{label(favourite)}”."
    breaks = token is not None and not allowed[token]
    forced = token is not None and not breaks and is_forced(matcher, written, token, eos_ids)
    if token is None:
        sentence += " The text so far satisfies it." if state.is_complete else " The text is not complete yet."
    elif breaks or forced:
        sentence += f" “{label(token)}” {'breaks it' if breaks else 'was forced: no other text fits'}."
    return MaskReport(sentence, float(probs[allowed].sum()), forced, breaks)
