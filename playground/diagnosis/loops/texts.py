"""Which text each row of each call is meant to continue. Beams, rewinds and several requests make a tree of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from playground.diagnosis.loops.calls import Call
from playground.diagnosis.loops.sketches import SAME, SKETCH_SIZE, gaps, is_blank
from playground.models import Tokenizer
from playground.models.encoder_decoder.sessions import STATES
from playground.models.readers import common_length
from playground.models.runtime.session import Array


class Text(NamedTuple):
    """The first `length` tokens of a row's text. The last of them was fed in that row."""

    row: "Row"
    length: int

    @property
    def ids(self) -> Array:
        return self.row.ids[: self.length]

    @property
    def column(self) -> int:
        """Where the last token is in its call's ids."""
        return int(np.flatnonzero(self.row.is_real)[self.length - self.row.start - 1])

    @property
    def mask(self) -> Array:
        """Which slots of its call's cache hold it."""
        whole = np.concatenate([self.row.past_mask, self.row.is_real])
        return whole if self.length == len(self.row.ids) else whole[: len(self.row.past_mask) + self.column + 1]


@dataclass(eq=False)
class Row:
    """One sequence of one call."""

    call: Call
    index: int
    #: All the rows of its call, and the one in its place in the call before.
    batch: "list[Row]"
    previous: "Row | None"
    #: The text that its past should hold.
    parent: Text | None
    #: Which slots of a right past hold that text, and which of the new tokens are not padding.
    past_mask: Array
    is_real: Array
    #: The parent's text and the new tokens, and a sketch of each one's entry in the cache.
    ids: Array
    sketches: Array
    #: The past came from no watched call, so its text is not known.
    is_foreign: bool = False
    #: The text that it adds to: the parent, or an earlier text that is fed again whole. Then the tokens that it adds.
    before: Text | None = None
    added: Sequence[int] = ()
    #: It or a row before it adds a single token, as a step of decoding does.
    has_stepped: bool = False
    #: Its new tokens after the first are guesses, which `added` leaves out.
    is_draft: bool = False
    #: How much of its text the calls after it go on from.
    kept: int = 0
    #: Where call after call has this very text: the rows of all but the first.
    repeats: "list[Row]" = field(default_factory=list)
    #: The row in which its text began.
    root: "Row" = field(init=False)

    @property
    def earlier_calls(self) -> list[Call]:
        """Those whose cache or logits it goes on from."""
        return [text.row.call for text in (self.parent, self.before) if text]

    @property
    def is_continued(self) -> bool:
        return self.kept > 0

    @property
    def is_retried(self) -> bool:
        """The next call has the same text and takes its place. More than one such call are no retries."""
        return len(self.repeats) == 1 and self.repeats[0] is not self

    @property
    def start(self) -> int:
        return self.parent.length if self.parent else 0

    @property
    def end(self) -> Text | None:
        return Text(self, len(self.ids)) if len(self.ids) > self.start else self.parent

    @property
    def is_step(self) -> bool:
        return self.before is not None and len(self.added) == 1

    @property
    def positions(self) -> Array | None:
        """The position ids that the loop gave the real tokens."""
        return _real_positions(self.call, self.index, self.is_real)


class Texts:
    """The rows of every call."""

    def __init__(self, calls: Sequence[Call], tokenizer: Tokenizer | None, prompts: Sequence[list[int]]) -> None:
        self._tokenizer, self._prompts = tokenizer, prompts
        self.rows: list[list[Row]] = []
        self._padding: set[int] = set()
        self._by_ids: dict[int, Text] = {}
        #: Each token that a call put into a cache, and its sketch.
        self._cached: list[Text] = []
        total = sum(call.ids.size for call in calls if call.present)
        self._sketches = np.empty((total, SKETCH_SIZE), np.float32)
        # A loop that never feeds a cache back may still ask for it, with the whole text at every step.
        self._feeds_cache = any(call.cached for call in calls)
        for call in calls:
            self._follow(call)
        _mark_drafts(self.rows)

    def held(self, sketches: Array) -> list[int | None]:
        """The token that made each of these entries, where a call did."""
        found = (self._find(sketch, 0, None) for sketch in sketches)
        return [int(text.ids[-1]) if text else None for text in found]

    def _follow(self, call: Call) -> None:
        is_real = _prompts_tokens(call, self._prompts)
        if is_real is None:
            is_real = _real_tokens(call, self._tokenizer, self._padding)
        self._padding.update(call.ids[~is_real].tolist())
        rows: list[Row] = []
        rows += [self._row(call, index, rows, is_real[index]) for index in range(len(call.ids))]
        width = max(len(row.past_mask) for row in rows)
        for row in rows:
            row.past_mask = np.pad(row.past_mask, (width - len(row.past_mask), 0))
            self._link(row)
        self.rows.append(rows)
        for row in rows if call.error is None else ():
            if row.end:
                self._by_ids[text_key(row, row.ids)] = row.end
            if call.present and self._feeds_cache:
                known = len(self._cached)
                self._cached += [Text(row, length + 1) for length in range(row.start, len(row.ids))]
                self._sketches[known : len(self._cached)] = row.sketches[row.start :]

    def _row(self, call: Call, index: int, batch: list[Row], is_real: Array) -> Row:
        slots, shown = shown_slots(call, index)
        previous = self.rows[-1][min(index, len(self.rows[-1]) - 1)] if self.rows else None
        parent, is_foreign = self._parent(call, index, previous, is_real, slots[shown])
        old = parent.row.sketches[: parent.length] if parent else slots[:0]
        past_mask = _layout(parent, old, slots, shown)
        present = call.present.slots if call.present else np.zeros((1, len(is_real), SKETCH_SIZE), np.float32)
        ids = np.concatenate([parent.ids if parent else [], call.ids[index, is_real]]).astype(np.int64)
        sketches = np.concatenate([old, _row_of(present, index)[is_real]])
        return Row(call, index, batch, previous, parent, past_mask, is_real, ids, sketches, is_foreign)

    def _parent(
        self, call: Call, index: int, previous: Row | None, is_real: Array, shown: Array
    ) -> tuple[Text | None, bool]:
        """The past, the mask and the positions each say which text goes on. Any of them may be the faulty one."""
        if not call.graph.slots:
            return None, False
        latest = previous.end if previous and previous.call.error is None else None
        positions, new = _real_positions(call, index, is_real), int(is_real.sum())

        def fits(text: Text | None) -> set[str]:
            witnesses = set()
            length, earlier = (text.length, text.row.positions) if text else (0, None)
            if call.mask is not None and np.count_nonzero(_row_of(call.mask, index)) == length + new:
                witnesses.add("mask")
            last = -1 if text is None or earlier is None else earlier[length - text.row.start - 1]
            if positions is not None and new and positions[0] == last + 1:
                witnesses.add("positions")
            return witnesses

        held = self._find(shown[-1], len(shown), latest) if len(shown) else None
        if held and held.length != len(shown) and not fits(latest):
            # Attention does not depend on the order of the slots, so the newest entry may be in any, as in a ring.
            whole = (text for text in reversed(self._cached) if text.length == len(shown))
            held = next((text for text in whole if gaps(shown, text.row.sketches[len(shown) - 1]).min() < SAME), held)
        if call.ignores_past and (held is None or held.ids[0] == call.ids[index, 0]):
            return None, False  # The past is a dummy, or the whole text is fed in its place.
        if held is None and len(shown):
            if latest and (new <= 1 or len(shown) == latest.length or fits(latest)):
                return latest, False
            is_filler = is_blank(shown).all() or (len(shown) > 1 and (shown == shown[0]).all())
            return None, not is_filler
        if held and previous and len(previous.batch) > 1 and held in (ends := [row.end for row in previous.batch]):
            is_one_mask = call.mask is not None and (call.mask == call.mask[0]).all()
            if held == latest and len(ends) == len(call.ids) and is_one_mask:
                return held, False  # Such a mask follows no row, and the positions may be counted from it.
            # A batch may drop or reorder its rows, so the place says nothing, and the witnesses vote.
            return max((held, *ends), key=lambda text: len(fits(text)) + (text == held)), False
        if latest and previous and fits(latest) - fits(held):
            # A new request on an empty cache may still have the last request's mask, or its positions.
            is_new_request = held is None and new > 1 and previous.has_stepped and len(fits(latest)) < 2
            return None if is_new_request else latest, False
        if held and new > 1 and held.row.has_stepped and fits(None):
            return None, False
        return held, False

    def _find(self, sketch: Array, length: int, likely: Text | None) -> Text | None:
        """The text whose last entry this is. Of equal ones: that with this `length`, then `likely`, then the newest."""
        # One number rules out most entries, in a small part of the time.
        near = np.flatnonzero(np.abs(self._sketches[: len(self._cached), 0] - sketch[0]) <= SAME * np.abs(sketch).sum())
        found = gaps(self._sketches[near], sketch)
        if is_blank(sketch) or not len(found) or found.min() > SAME:
            return None
        equal = [self._cached[place] for place in near[found <= 2 * found.min() + 1e-5][::-1]]
        return max(equal, key=lambda text: (text.length == length, text == likely))

    def _link(self, row: Row) -> None:
        row.before, stop, previous = row.parent, len(row.ids), row.previous
        is_whole = row.parent is None and not row.is_foreign and len(row.ids) > 1
        if is_whole and (earlier := self._by_ids.get(text_key(row, row.ids[:-1]))):
            row.before = earlier
        elif previous and previous.call.error is None:
            shared = common_length(previous.ids, row.ids)
            if is_whole and previous.parent is None and _overwrites_padding(previous, row.ids, shared):
                row.before, stop = Text(previous, shared), shared + 1
            elif is_whole and len(previous.ids) == shared < len(row.ids):
                row.before = previous.end
            elif row.parent and max(row.start, previous.start) < shared < len(row.ids):
                row.before = Text(previous, shared)  # A loop may go back further than it must, and feed tokens again.
        row.added = row.ids[row.before.length if row.before else 0 : stop].tolist()
        row.root = row.before.row.root if row.before else row
        if row.before:
            row.before.row.kept = max(row.before.row.kept, row.before.length)
            row.has_stepped = row.is_step or row.before.row.has_stepped
        if previous and previous.added == row.added and text_key(previous, previous.ids) == text_key(row, row.ids):
            row.repeats = previous.repeats
            row.repeats.append(row)


def _mark_drafts(calls: Sequence[Sequence[Row]]) -> None:
    """A loop that feeds several tokens and at once drops some is guessing ahead, as speculative decoding does."""
    pairs = ((earlier, row.before) for earlier, rows in pairwise(calls) for row in rows if row.parent and row.before)
    if not any(before.row in earlier and before != before.row.end for earlier, before in pairs):
        return
    for row in (row for rows in calls for row in rows if row.parent):
        if row.added[: row.start] != row.ids[: row.start].tolist():  # A text that is fed again is no guess.
            row.added, row.has_stepped, row.is_draft = row.added[:1], True, True


def text_key(row: Row, ids: Array) -> int:
    """The same ids are another text after another source."""
    states = row.call.inputs.get(STATES, np.zeros(0))
    source = _row_of(states, row.index)[:1].tobytes() if states.ndim == 3 and states.size else b""
    return hash(source + ids.tobytes())


def shown_slots(call: Call, index: int) -> tuple[Array, Array]:
    """The sketches of one row's past, and which of them the model is to read."""
    if call.past is None or not len(call.past.slots):
        return np.zeros((0, SKETCH_SIZE), np.float32), np.zeros(0, bool)
    slots = _row_of(call.past.slots, index)[: call.cached]
    if call.mask is None or call.mask.shape[1] < call.cached + call.ids.shape[1]:
        return slots, np.ones(len(slots), bool) if call.mask is None else ~is_blank(slots)
    return slots, _row_of(call.mask, index)[: call.cached] != 0


def _layout(parent: Text | None, text: Array, slots: Array, shown: Array) -> Array:
    """Which slots of the past should hold the text, whose sketches are `text`.

    A cache may be laid out in any way, so long as the mask shows the text and nothing else.
    """
    usual = parent.mask if parent else shown[:0]
    is_buffer = parent is not None and 0 < len(parent.row.past_mask) == len(slots)
    masks = [mask for mask in ((shown, ~is_blank(slots)) if is_buffer else (shown,)) if mask.sum() == len(text)]
    holding = [mask for mask in masks if (gaps(slots[mask], text) < SAME).all()]
    return next(iter(holding + [mask for mask in masks if len(mask) != len(usual)]), usual)


def _prompts_tokens(call: Call, prompts: Sequence[list[int]]) -> Array | None:
    """Which ids are not padding, if the call is a batch of known prompts, each padded at one end to the longest."""
    if call.mask is None or call.cached or len(call.ids) == 1:
        return None
    rows, places = [], np.arange(call.ids.shape[1])
    for ids in call.ids:
        sides = (side for prompt in prompts for side in ((prompt, places[::-1]), (prompt, places)))
        fits = [
            is_real
            for prompt, side in sides
            if ids[is_real := side < len(prompt)].tolist() == prompt and len(set(ids[~is_real])) <= 1
        ]
        if not fits:
            return None
        rows.append(max(fits, key=np.sum))
    return np.array(rows) if any(map(np.all, rows)) else None


def _real_tokens(call: Call, tokenizer: Tokenizer | None, padding: set[int]) -> Array:
    """Which ids are not padding. The mask is believed only where it hides what looks like it, or was `padding`."""
    rows, new = call.ids.shape
    is_real = np.ones((rows, new), bool)
    if call.mask is None or call.mask.shape[1] < call.cached + new:
        return is_real
    shown = call.mask[:, call.cached : call.cached + new] != 0
    if not shown.any() and (call.ids.min() != call.ids.max() or call.mask.any() or (new == 1 and call.cached == 0)):
        return is_real  # Only the start of a text that is padded on the left can be all padding.

    def is_text(hidden: Array) -> bool:
        """Padding is one id. A lone ordinary token is text, unless it lines its row up with a longer one."""
        if len(hidden) == 1 and tokenizer and not shown.all(axis=1).max():
            return hidden[0] not in {0, *padding} and not tokenizer.is_special(int(hidden[0]))
        return len(set(hidden.tolist())) > 1

    for index, ids in enumerate(call.ids):
        kept = np.flatnonzero(_row_of(shown, index))
        left, right = (slice(0, kept[0]), slice(kept[-1] + 1, new)) if len(kept) else (slice(0, new), slice(0, 0))
        is_real[index, left] = is_text(ids[left])
        # A buffer of fixed length may still hold an earlier text after this one.
        is_real[index, right] = is_text(ids[right]) and not call.graph.fixed_length
    return is_real


def _overwrites_padding(previous: Row, new: Array, at: int) -> bool:
    """A loop with no cache may write each token over padding that no mask marks, in a buffer that may grow."""
    old_padding, new_padding = previous.ids[at:].tolist(), new[at + 1 :].tolist()
    is_one_id = len({*old_padding, *new_padding}) == 1
    return 0 < at < len(new) and is_one_id and len(old_padding + new_padding) > (0 if previous.is_step else 1)


def _real_positions(call: Call, index: int, is_real: Array) -> Array | None:
    if call.positions is None or call.positions.shape[1] != len(is_real):
        return None
    return np.asarray(_row_of(call.positions, index)[is_real], np.int64)


def _row_of(values: Array, index: int) -> Array:
    """A graph may broadcast one row over the batch."""
    return np.asarray(values[min(index, len(values) - 1)])
