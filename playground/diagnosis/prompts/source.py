"""What a loop gave its encoder, against the text or the audio that it was meant to be."""

from dataclasses import replace

from playground.diagnosis.prompts.check import check_prompt_ids
from playground.diagnosis.prompts.difference import difference
from playground.diagnosis.prompts.features import check_features
from playground.diagnosis.report import Finding, listed
from playground.models import Tokenizer
from playground.models.encoder_decoder.source import EncoderSource
from playground.models.runtime.session import Array
from playground.sampling.formatting import plural

MASK_SOURCE = "Give the encoder and the decoder the same mask of the source, with 1 for text and 0 for padding."


def mask_finding(name: str, fed: Array, right: Array) -> Finding:
    """For a mask of the source, [rows, positions], that is not the right one."""
    if fed.shape != right.shape:
        cause = f"The source's mask has the shape {list(fed.shape)}, and the source {list(right.shape)}."
        actual, expected = (f"the shape {list(each.shape)}" for each in (fed, right))
        return Finding(cause, input_name=name, actual=actual, expected=expected, fix=MASK_SOURCE)
    row = int((fed != right).any(axis=1).argmax())
    mine, theirs = fed[row].astype(int), right[row].astype(int)
    if hidden := int((theirs > mine).sum()):
        cause = f"The source's mask hides {plural(hidden, 'token')} of its text."
    elif shown := int(mine[theirs == 0].astype(bool).sum()):
        cause = f"The source's mask shows {plural(shown, 'token')} of padding."
    else:
        cause = "The source's mask is not made of ones and zeros."
    actual = listed(mine.tolist()) + (f" in sequence {row}" if len(fed) > 1 else "")
    return Finding(cause, input_name=name, actual=actual, expected=listed(theirs.tolist()), fix=MASK_SOURCE)


def check_source(fed: Array, tokenizer: Tokenizer | None, meant: EncoderSource | None) -> list[Finding | str]:
    """`fed` is ids without their padding, or [mel, frames] features. A sentence in the result is a doubt."""
    if fed.ndim > 1:
        return check_features(fed, meant)
    ids = fed.tolist()
    if tokenizer is None or tokenizer.is_ids_only:
        return []
    if meant:
        bugs = [] if ids == meant.values.tolist() else [difference(tokenizer, ids, meant.values.tolist())]
    else:
        bugs = [] if all(map(tokenizer.is_special, ids)) else check_prompt_ids(tokenizer, ids).bugs
    return [replace(bug, cause=f"The encoder's source is wrong. {bug.cause}", position=None) for bug in bugs]
