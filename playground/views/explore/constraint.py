"""What a constraint did at one position of a text, for the strip and the line under it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from playground.models import Model
from playground.sampling.constraints.mask import state_after, why_broken
from playground.sampling.constraints.matcher import Matcher
from playground.sampling.constraints.reasons import is_forced
from playground.sampling.formatting import percent
from playground.sampling.maths import Floats, softmax


@dataclass(frozen=True)
class MaskReport:
    sentence: str
    #: The model's probability of the tokens that are allowed. None if that is not known, or there is no choice.
    kept: float | None = None
    #: The position's token is the only text that could come there.
    forced: bool = False
    #: The position's token is the first that does not fit.
    breaks: bool = False


def mask_report(
    matcher: Matcher, model: Model, logits: Floats | None, written: Sequence[int], token: int | None
) -> MaskReport:
    """`token` follows the `written` ones, unless the text ends there. `logits` are None if they are not all known."""
    eos_ids, label = model.eos_ids, model.tokenizer.label
    state, noun = state_after(matcher, written, eos_ids), matcher.constraint.noun
    if state.is_broken:
        return MaskReport(why_broken(matcher, written, eos_ids))
    if written and written[-1] in eos_ids:
        return MaskReport(f"The text has ended, and satisfies {noun}.")
    allowed, kept = matcher.allowed(state, model.vocab_size, eos_ids), None
    sentence = f"{noun.capitalize()} allows {int(allowed.sum()):,} of {model.vocab_size:,} tokens here"
    if logits is not None:
        probs = softmax(logits.astype(np.float64))
        kept, favourite = float(probs[allowed].sum()), int(probs.argmax())
        sentence += f", and removes {percent(float(probs[~allowed].sum()))} of the model's probability"
        sentence += "" if allowed[favourite] else f", with its top token “{label(favourite)}”"
    sentence += "."
    breaks = token is not None and not allowed[token]
    forced = token is not None and not breaks and is_forced(matcher, written, token, eos_ids)
    if token is None:
        sentence += " The text so far satisfies it." if state.is_complete else " The text is not complete yet."
    elif breaks or forced:
        sentence += f" “{label(token)}” {'breaks it' if breaks else 'was forced: no other text fits'}."
    return MaskReport(sentence, kept, forced, breaks)
