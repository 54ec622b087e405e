"""Finding the text after which the model gives a saved row, where the loop's own text does not."""

from collections.abc import Iterator, Sequence

from playground.diagnosis.compare.saved_logits.matching import MATCH, MAX_STEPS, rms_distance
from playground.diagnosis.report import Finding
from playground.diagnosis.token_text import labelled, quoted
from playground.models import Model
from playground.models.readers import common_length
from playground.sampling.formatting import plural
from playground.sampling.maths import Floats

#: How far from either end of the text it is edited, and how many tokens the model reads in one search at most.
_REACH, _MAX_TOKENS = 16, 4096


class ContextSearch:
    def __init__(self, model: Model, file_rounding: float) -> None:
        self._model, self._context, self._tolerance = model, model.start(), MATCH + file_rounding
        self._tokens_left = _MAX_TOKENS

    def finding(self, ids: Sequence[int], first: int, rows: Sequence[Floats], has_right_rows: bool) -> Finding | None:
        """`rows` are saved from position `first` on, and the first of them is wrong."""
        text, tokenizer = list(ids[: first + 1]), self._model.tokenizer
        if rms_distance(self._row(text), rows[0]) < 5 * self._tolerance:
            return None
        expected = quoted(tokenizer, text)
        for how, edited in self._edits(text, has_right_rows):
            if self._tokens_left > 0 and 0 < len(edited) <= self._model.context_length and self._gives(edited, rows[0]):
                read = quoted(tokenizer, self._followed(edited, ids, first, rows))
                cause = f"The row for position {first} is the model's for another text: {how}. The model read {read}."
                return Finding(cause, position=first, input_name="input_ids", expected=expected, read=read)
        nearby = (
            [*range(max(first - _REACH, 0), first + _REACH), *range(_REACH)] if self._model.can("positions") else []
        )
        for position in dict.fromkeys(nearby):
            if position < self._model.context_length and self._gives(text, rows[0], position):
                cause = f"The row for position {first} is the model's when that token has the position id {position}."
                return Finding(cause, position=first, input_name="position_ids", expected=str(first))
        return None

    def _edits(self, text: list[int], has_right_rows: bool) -> Iterator[tuple[str, list[int]]]:
        """The quickest to try come first."""
        model, last = self._model, len(text) - 1

        def name(token: int) -> str:
            return labelled(model.tokenizer, token)

        for token in (*text[-4:-1][::-1], text[-1] - 1, text[-1] + 1, *model.eos_ids[:1], 0):
            if 0 <= token < model.vocab_size:
                yield f"{name(token)} was fed in place of {name(text[-1])}", [*text[:-1], token]
        # A first row that belongs to another position may only have been placed wrongly.
        for count in range(1, min(_REACH, last) + 1) if has_right_rows else ():
            yield f"it ends {plural(count, 'token')} early", text[:-count]
        places = dict.fromkeys([*range(last, max(last - _REACH, -1), -1), 0])
        for place in places:
            if place < last:
                yield f"{name(text[place])} at position {place} was never fed", text[:place] + text[place + 1 :]
            yield f"{name(text[place])} at position {place} was fed twice", text[: place + 1] + text[place:]
        for start in dict.fromkeys([*places, *range(min(_REACH, last))]):
            yield f"its first {plural(start, 'token')} are missing", text[start:]

    def _followed(self, read: list[int], ids: Sequence[int], first: int, rows: Sequence[Floats]) -> list[int]:
        """The text as it grows in the later steps, for as long as each adds one of the loop's latest tokens."""
        for step, row in enumerate(rows[1:MAX_STEPS], 1):
            latest = ids[max(first + step - 2, 0) : first + step + 1][::-1]
            longer = ([*read, token] for token in latest if len(read) < self._model.context_length)
            if not (found := next((text for text in longer if self._gives(text, row)), None)):
                break
            read = found
        return read

    def _gives(self, text: list[int], row: Floats, position: int | None = None) -> bool:
        return rms_distance(self._row(text, position), row) < self._tolerance

    def _row(self, text: list[int], position: int | None = None) -> Floats:
        """`position` is the last token's. That token is not kept."""
        context = self._context
        context.truncate(common_length(context.ids[0], text[:-1]))
        self._tokens_left -= len(text) - context.length
        if unread := text[context.length : -1]:
            context.feed(unread)
        row = context.feed(text[-1:], positions=None if position is None else [position]).logits[0, -1]
        context.truncate(len(text) - 1)
        return row
