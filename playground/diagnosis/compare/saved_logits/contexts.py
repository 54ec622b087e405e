"""Mistakes that need no name: the model read another text or position, or its output was misread."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from playground.diagnosis.compare.saved_logits.experiment import MAX_STEPS, Cause, Mistake, Steps, least, rms_distance
from playground.diagnosis.compare.saved_logits.known_bugs import MAX_PADDING
from playground.diagnosis.prompts.check import check_prompt_ids, is_templated
from playground.diagnosis.prompts.decoder_start import start_fault
from playground.diagnosis.prompts.formats import TemplateText
from playground.diagnosis.report import Finding, listed
from playground.diagnosis.token_text import quoted
from playground.errors import PlaygroundError
from playground.logits.number_types import other_readings
from playground.models.readers import PromptReader, common_length
from playground.sampling.formatting import plural
from playground.sampling.maths import Floats

#: How far from either end of the text it is edited, and how many tokens the model reads in one search at most.
_REACH, _MAX_TOKENS = 16, 8192
#: How far a model that runs in bfloat16 may be from ours, as the root mean square of the logits' difference.
_ROUNDED_TO_16_BITS = 0.5


@np.errstate(invalid="ignore")  # Misread bytes may be NaNs that signal.
def misreadings(step: Steps) -> list[Cause]:
    """The row is the right one, if its buffer is read as another type or from another offset."""
    (row,), (right,) = step.rows, step.right
    fix = "Read the buffer as the type and the byte order that the model's output declares."
    readings = [(cause, fix, meant) for cause, meant in other_readings(row) if len(meant) >= len(right) // 2]
    if 0 < abs(offset := _offset(right, row)) < len(right) // 2:
        cause = f"The row was read from {plural(abs(offset), 'value')} {'after' if offset > 0 else 'before'} its start."
        fix = "Take the offset of a row from the output's own shape and strides."
        readings.append((cause, fix, np.concatenate([np.full(max(offset, 0), np.nan), row[max(-offset, 0) :]])))
    return [
        step.cause(Finding(cause, expected="the model's own row", fix=fix), distance)
        for cause, fix, meant in readings
        if (distance := rms_distance(right, meant)) < min(_ROUNDED_TO_16_BITS, step.error / 5)
    ]


def _offset(right: Floats, row: Floats) -> int:
    """The shift at which two rows most often rise and fall together: `row[i]` is then like `right[i + shift]`."""
    size = 2 * max(len(right), len(row))
    mine, theirs = (np.fft.rfft(np.where(each[1:] > each[:-1], 1.0, -1.0), size) for each in (right, row))
    return (int(np.fft.irfft(mine * theirs.conj(), size).argmax()) + size // 2) % size - size // 2


class ContextSearch:
    """For one wrong row, whose text is the step's prompt."""

    def __init__(self, step: Steps, tolerance: float, is_prompt: bool) -> None:
        self._step, self._model, self._tolerance = step, step.model, tolerance
        self._text, self._reader, self._tokens_left = list(step.prompt), PromptReader(step.model), _MAX_TOKENS
        tokenizer = step.model.tokenizer
        self._template = TemplateText.of(tokenizer) if is_templated(tokenizer, step.prompt) else None
        end, self._is_prompt = len(self._text), is_prompt
        roundest = sorted(range(1, end), key=lambda cut: (cut != end // 2, -(cut & -cut)))
        #: Where a prompt may have been cut into chunks, the latest first.
        self._cuts = sorted(roundest[:_REACH], reverse=True) if is_prompt else []
        #: The ids' bytes as another type. A graph that casts its ids to 32 bits keeps the lower half of each.
        self._retyped = {
            tuple(np.array(self._text, "<i8").view("<i4")[:end].tolist()): "64-bit ids are read as 32-bit ones",
            (*self._text[::2], *[0] * (end // 2)): "32-bit ids are read as 64-bit ones",
        }

    def causes(self, tokens: Sequence[int], rows: Sequence[Floats]) -> Iterator[Cause]:
        """The first that is found. `tokens` are the loop's next ones, and `rows` those that it saved after them."""
        last, tokenizer = len(self._text) - 1, self._model.tokenizer
        for start, stop, inserted in self._edits():
            text = [*self._text[:start], *inserted, *self._text[stop:]]
            if (
                self._tokens_left > 0
                and 0 < len(text) <= self._model.context_length
                and self._distance(text) < self._tolerance
            ):
                found = (self._is_prompt and self._named(text)) or self._described(start, stop, inserted)
                read, expected = (quoted(tokenizer, it) for it in (self._followed(text, tokens, rows), self._text))
                found = replace(found, cause=f"{found.cause} The model read {read}.", read=read, expected=expected)
                return iter([self._step.cause(replace(found, position=last), self._distance(text))])
        return islice(self._step.causes(self._positions(), self._tolerance), 1)

    def _edits(self) -> Iterator[tuple[int, int, list[int]]]:
        """A start, a stop and the tokens to put there. The text is read again from the start, so late ones go first."""
        model, tokenizer, text, end = self._model, self._model.tokenizer, self._text, len(self._text)
        specials = dict.fromkeys(
            each
            for each in (tokenizer.bos_id, *model.eos_ids[:2], 0, *([1, 2] if model.source else []))
            if each is not None
        )
        space = [] if tokenizer.is_ids_only else tokenizer.encode_text("a ", add_special=False)[-1:]
        places = range(end - 1, max(end - 1 - _REACH, -1), -1)
        yield from ((place, end, []) for place in places)
        yield from ((end - 1, end, [token]) for token in self._in_place_of(text))
        yield from ((end, end, [token]) for token in (*specials, *space))
        for place in dict.fromkeys([*places, 0]):
            yield from ((place, place + 1, []), (place, place, [text[place]]))
        yield from ((0, stop, [token]) for token in specials for stop in (0, 1))
        if model.source and model.source.kind == "text":
            yield 0, end, model.source.values.tolist()
        if self._template:
            yield 0, end, tokenizer.encode(self._template.last_message(tokenizer.decode(text)))
        turns = [place for place, token in enumerate(text) if tokenizer.is_special(token)][:_REACH]
        yield from ((start, stop, []) for stop in turns for start in (0, 1) if start < stop)
        yield 0, 0, text
        yield from ((0, stop, []) for stop in dict.fromkeys([*places, *range(min(_REACH, end))]))
        most = min(MAX_PADDING, model.context_length - end)
        for pad in specials:
            if most > 0 and self._tokens_left > 0:
                yield 0, 0, [pad] * least(partial(self._distance_after, pad), most)
        yield from ((0, end, list(ids)) for ids in self._retyped)
        for cut in self._cuts:
            yield from ((end, end, text[cut:]), (cut, cut, text[:cut]))

    def _distance_after(self, pad: int, count: int) -> float:
        return self._distance([pad] * count + self._text)

    def _in_place_of(self, text: Sequence[int]) -> list[int]:
        """What a loop may feed for the text's last token: an earlier one, the next id, or a constant."""
        tokens = *text[-4:][::-1], text[-1] - 1, text[-1] + 1, *self._model.eos_ids[:1], 0
        return [token for token in dict.fromkeys(tokens) if 0 <= token < self._model.vocab_size]

    def _named(self, read: list[int]) -> Finding | None:
        """The pitfall in a prompt that the model read, if it has one. It may be the saved ids that are wrong."""
        tokenizer = self._model.tokenizer
        if self._model.source:
            return start_fault(tokenizer, read)
        with suppress(PlaygroundError):  # There is no tokenizer, or an id is the model's padding.
            return next(iter(check_prompt_ids(tokenizer, read, chat=bool(self._template) or None).bugs), None)
        return None

    def _described(self, start: int, stop: int, inserted: list[int]) -> Finding:
        new, old = (quoted(self._model.tokenizer, each) for each in (inserted, self._text[start:stop]))
        if len(inserted) > 1 and len(set(inserted)) == 1:
            new = f"{quoted(self._model.tokenizer, inserted[:1])} {len(inserted):,} times"
        if stop - start == len(self._text) > 2 and tuple(inserted) in self._retyped:
            how = f"results if {self._retyped[tuple(inserted)]}"
        elif inserted:
            how = f"has {new} at position {start:,}" + (f", in place of {old}" if start < stop else " as well")
        else:
            how = f"lacks {old} at position {start:,}"
        cause = f"The row for position {len(self._text) - 1:,} is the model's for a text that {how}."
        return Finding(cause, input_name="input_ids")

    def _positions(self) -> Iterator[Mistake]:
        """The last token's near the right one, 0, and twice the text's length. Or from 0 in the prompt's chunks."""
        last = len(self._text) - 1
        near = (centre + offset for centre in (last, 0, 2 * last) for offset in range(-_REACH, _REACH))
        ends: list[tuple[int, ...]] = [(position,) for position in near if 0 <= position < self._model.context_length]
        cuts = self._cuts[: _MAX_TOKENS // (2 * len(self._text))]
        ends += [tuple(at % size for at in range(last + 1 - cut)) for cut in cuts for size in (cut, last)]
        self._reader.read(tuple(self._text))
        context = self._reader.context
        for ids in dict.fromkeys(ends) if self._model.can("positions") else ():
            start = last + 1 - len(ids)
            cause = f"From position {start:,}, the loop fed the position ids {listed(ids)}."
            found = Finding(cause, position=start, input_name="position_ids", expected=str(start))
            context.truncate(start)
            yield found, context.feed(self._text[start:], positions=list(ids)).logits[0]

    def _followed(self, read: list[int], tokens: Sequence[int], rows: Sequence[Floats]) -> list[int]:
        """The text as it grows in the later steps, for as long as the token that each fed can be found."""
        own = list(self._text)
        for token, row in zip(tokens[:MAX_STEPS], rows, strict=False):
            own.append(token)
            longer = ([*read, each] for each in self._in_place_of(own) if len(read) < self._model.context_length)
            if not (found := next((text for text in longer if self._distance(text, row) < self._tolerance), None)):
                break
            read = found
        return read

    def _distance(self, text: list[int], row: Floats | None = None) -> float:
        """Of the model's row after this text from a saved one, which is the step's unless it is given."""
        kept = () if self._model.capabilities.quantises_dynamically else self._reader.context.ids[0]
        self._tokens_left -= len(text) - common_length(kept, text[:-1])
        return rms_distance(self._reader.read(tuple(text)), self._step.rows[0] if row is None else row)
