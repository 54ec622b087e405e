"""Finding the source or the start with which an encoder-decoder gives a loop's first row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from playground.diagnosis.compare.saved_logits.matching import MATCH, Cause, rms_distance
from playground.diagnosis.compare.sides import FileSide
from playground.diagnosis.prompts.decoder_start import start_fault
from playground.diagnosis.prompts.features import faulty_features
from playground.diagnosis.prompts.padding import is_pad_token, padding_of
from playground.diagnosis.prompts.source import MASK_SOURCE
from playground.diagnosis.report import Finding
from playground.diagnosis.token_text import labelled
from playground.errors import PlaygroundError
from playground.models import Model
from playground.models.encoder_decoder.source import EncoderSource
from playground.sampling.formatting import plural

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


@dataclass(frozen=True)
class SourceSearch:
    model: Model
    source: EncoderSource
    file: FileSide
    #: The decoder's ids, and the positions among them to which the first row may belong.
    text: Sequence[int]
    places: Sequence[int]

    def causes(self) -> Iterator[Cause]:
        error, tolerance = self._distance(self.source), MATCH + self.file.rounding
        is_text = self.source.kind == "text"
        if error < (2 * tolerance if is_text else _RESAMPLING):
            return
        for distance, mistake in self._mistakes():
            if distance <= max(tolerance, 0 if is_text else _LEFT_OVER * error):
                yield Cause(mistake, distance, error)
            if distance < tolerance / 10:
                return

    def _distance(self, source: EncoderSource) -> float:
        logits = self.model.with_source(source).logits(self.text[: max(self.places) + 1])
        return min(rms_distance(logits[place], self.file.row(0)) for place in self.places)

    def _mistakes(self) -> Iterator[tuple[float, Finding]]:
        source = self.source
        if not self.file.ids:
            yield from self._starts()
        if source.kind == "text":
            yield from self._texts()
        for mistake, features in faulty_features(source):
            yield self._distance(self.model.read_source(features)), mistake

    def _starts(self) -> Iterator[tuple[float, Finding]]:
        model, right = self.model, list(self.model.start_ids)
        others = dict.fromkeys([*model.eos_ids, model.tokenizer.bos_id or 0, 0, 1, 2])
        starts = [
            *([token, *rest] for rest in (right[1:], []) for token in others),
            *(right[:cut] + right[end:] for cut in range(len(right)) for end in range(cut + 1, len(right))),
            *([self.source.values.tolist()] if self.source.kind == "text" else []),
        ]
        for ids in starts:
            if len(ids) <= model.context_length and (mistake := start_fault(model.tokenizer, ids)):
                yield rms_distance(model.distribution(ids).logits, self.file.row(0)), mistake

    def _texts(self) -> Iterator[tuple[float, Finding]]:
        tokenizer, ids = self.model.tokenizer, self.source.values
        own = len(tokenizer.encode(""))
        for kept in (ids[:-1], ids[1:-1])[:own] if len(ids) > own else ():
            lost = " and ".join(labelled(tokenizer, token) for token in dict.fromkeys(ids) if token not in kept)
            fix = "Encode the source with the tokenizer's special tokens."
            found = Finding(f"The source lacks {lost}.", input_name="input_ids", expected="those tokens", fix=fix)
            yield self._distance(replace(self.source, values=kept)), found
        hidden = replace(self.source, masks=(np.zeros_like(ids),) * 2)
        yield self._distance(hidden), _on_mask("attention_mask", "The source's mask is 0 for its text.")
        pad = next((token for token in (0, 1, *self.model.start_ids[:1]) if is_pad_token(tokenizer, token)), 0)
        for shows, (name, unmasked) in _UNMASKED.items():

            def distance(count: int, shows: tuple[bool, bool] = shows) -> float:
                encoders, decoders = (np.pad(np.ones_like(ids), (0, count), constant_values=each) for each in shows)
                padded = np.pad(ids, (0, count), constant_values=pad)
                return self._distance(replace(self.source, values=padded, masks=(encoders, decoders)))

            if len(ids) < _LONGEST_PADDED:
                left, count = _least(distance, _LONGEST_PADDED - len(ids))
                yield left, _on_mask(name, f"The source ends in {plural(count, 'padding token')} that {unmasked}.")


def _on_mask(name: str, cause: str) -> Finding:
    return Finding(cause, input_name=name, expected="1 for text and 0 for padding", fix=MASK_SOURCE)


def _least(distance: Callable[[int], float], most: int) -> tuple[float, int]:
    """The least distance for a count from 1 to `most`, and that count. A row changes gradually with the padding."""
    measured = cache(distance)
    best = min((min(2**power, most) for power in range(most.bit_length() + 1)), key=measured)
    for power in reversed(range(best.bit_length())):
        best = min((count for count in (best, best - 2**power, best + 2**power) if 1 <= count <= most), key=measured)
    return measured(best), best
