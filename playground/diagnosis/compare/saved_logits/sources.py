"""Mistakes in an encoder-decoder's source, each with the first row that it gives."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from playground.diagnosis.compare.saved_logits.experiment import Cause, Mistake, Steps, least, rms_distance
from playground.diagnosis.compare.sides import FileSide
from playground.diagnosis.prompts.padding import is_pad_token, padding_of
from playground.diagnosis.prompts.source import MASK_SOURCE, faulty_features
from playground.diagnosis.report import Finding
from playground.diagnosis.token_text import labelled
from playground.errors import PlaygroundError
from playground.models import Model
from playground.models.encoder_decoder.source import EncoderSource
from playground.sampling.formatting import plural
from playground.sampling.maths import Floats

#: A loop's audio has been through another resampler, so this share of the row's error may be left.
_LEFT_OVER = 1 / 3
#: Another resampler alone moves Whisper's logits by less than this.
_RESAMPLING = 0.15
_LONGEST_PADDED = 512
#: By whether the encoder's mask, and the decoder's, show the padding.
_UNMASKED = {
    (True, True): ("attention_mask", "no mask hides"),
    (True, False): ("attention_mask", "the encoder's attention_mask does not hide"),
    (False, True): ("encoder_attention_mask", "the decoder's encoder_attention_mask does not hide"),
}


def saved_source(model: Model, file: FileSide) -> EncoderSource | None:
    """The source that a file holds, without its padding. A file never names another for us to read."""
    saved = file.source
    if saved is None or (isinstance(saved, str) and model.source_kind != "text"):
        return None
    if not isinstance(saved, str) and model.source_kind == "text" and saved.dtype.kind in "iu" and saved.size:
        left, right = padding_of(model.tokenizer, saved.ravel().tolist())
        saved = saved[..., left : saved.shape[-1] - right]
    try:
        return model.read_source(saved)
    except PlaygroundError as error:
        raise PlaygroundError(f"The source in {file.name} cannot be read. {error}") from None


def source_causes(step: Steps, source: EncoderSource, tolerance: float) -> Iterator[Cause]:
    is_text = source.kind == "text"
    if step.error < (2 * tolerance if is_text else _RESAMPLING):
        return
    if is_text:
        causes = step.causes(_texts(step, source), tolerance, share=1)
    else:
        misheard = (
            (found, [_row(step, step.model.read_source(features))]) for found, features in faulty_features(source)
        )
        causes = step.causes(misheard, share=_LEFT_OVER)
    for finding, distance in causes:
        yield finding, distance
        if distance < tolerance / 10:  # Each further mistake would run the encoder.
            return


def _row(step: Steps, source: EncoderSource) -> Floats:
    return step.model.with_source(source).distribution(step.prompt).logits


def _texts(step: Steps, source: EncoderSource) -> Iterator[Mistake]:
    tokenizer, ids = step.model.tokenizer, source.values
    own = len(tokenizer.encode(""))
    for kept in (ids[:-1], ids[1:-1])[:own] if len(ids) > own else ():
        lost = " and ".join(labelled(tokenizer, token) for token in dict.fromkeys(ids) if token not in kept)
        fix = "Encode the source with the tokenizer's special tokens."
        found = Finding(f"The source lacks {lost}.", input_name="input_ids", expected="those tokens", fix=fix)
        yield found, [_row(step, replace(source, values=kept))]
    hidden = replace(source, masks=(np.zeros_like(ids),) * 2)
    yield _on_mask("attention_mask", "The source's mask is 0 for its text."), [_row(step, hidden)]
    pad = next((token for token in (0, 1, *step.model.start_ids[:1]) if is_pad_token(tokenizer, token)), 0)
    for shows, (name, unmasked) in _UNMASKED.items() if len(ids) < _LONGEST_PADDED else ():

        def padded(count: int, shows: tuple[bool, bool] = shows) -> Floats:
            encoders, decoders = (np.pad(np.ones_like(ids), (0, count), constant_values=each) for each in shows)
            values = np.pad(ids, (0, count), constant_values=pad)
            return _row(step, replace(source, values=values, masks=(encoders, decoders)))

        count = least(lambda count: rms_distance(padded(count), step.rows[0]), _LONGEST_PADDED - len(ids))
        yield _on_mask(name, f"The source ends in {plural(count, 'padding token')} that {unmasked}."), [padded(count)]


def _on_mask(name: str, cause: str) -> Finding:
    return Finding(cause, input_name=name, expected="1 for text and 0 for padding", fix=MASK_SOURCE)
