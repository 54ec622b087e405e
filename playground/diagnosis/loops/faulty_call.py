"""How each input of a faulty call differs from a right loop's, in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from playground.diagnosis.loops.calls import Call
from playground.diagnosis.loops.replay import Replay
from playground.diagnosis.loops.sketches import SAME, CacheLayout, CacheSketch, gaps, is_blank
from playground.diagnosis.loops.texts import Row, Text, Texts, shown_slots
from playground.diagnosis.prompts.source import mask_finding
from playground.diagnosis.report import Finding, listed
from playground.diagnosis.token_text import quoted
from playground.errors import PlaygroundError
from playground.lessons.pitfalls.bugs import kv_cache
from playground.lessons.pitfalls.bugs.encoder_decoder import CACHE_BRANCH_OFF
from playground.lessons.pitfalls.bugs.model_call import PADDED_POSITION
from playground.models import Tokenizer
from playground.models.encoder_decoder.sessions import CROSS_CACHE, MASK
from playground.models.runtime.session import Array
from playground.sampling.formatting import plural

_FEED_BACK = "Feed each present output back unchanged, as the matching past input of the next call."
_KEEP_ROWS = "Give each sequence of the batch its own row of the present outputs, in every tensor alike."
_NUMBER_TOKENS = "Number the real tokens from 0: a token's position id is the count of real tokens before it."
_MASK_TOKENS = "Give the attention mask a 1 for every real token, cached or new, and a 0 for every slot of padding."
_KEEP_CROSS = (
    "Keep the present.N.encoder outputs of each text's first call, and feed those at every later step. A merged "
    "graph's later calls return them empty."
)
#: Entries that were kept in 4 bits or more are this close to the right ones, relative to their size.
_QUANTISED = 0.3


@dataclass(frozen=True)
class FaultyCall:
    """A call whose outcome is not that of the right call, which has the inputs `right` and gave `result`."""

    rows: Sequence[Row]
    right: Mapping[str, Array]
    result: Call
    replay: Replay
    texts: Texts
    tokenizer: Tokenizer | None

    @property
    def call(self) -> Call:
        return self.rows[0].call

    @property
    def has_other_width(self) -> bool:
        return self.call.cached != len(self.rows[0].past_mask)

    @property
    def _keeps_width(self) -> bool:
        """Every call's past is as long as this one's, as in a buffer."""
        return len(self.texts.rows) > 1 and all(rows[0].call.cached == self.call.cached for rows in self.texts.rows)

    @property
    def mask_excess(self) -> int | None:
        call = self.call
        return None if call.mask is None else call.mask.shape[1] - call.cached - call.ids.shape[1]

    def unfed_tokens(self) -> Finding | None:
        """A new turn whose mask and positions count tokens that no call was fed."""
        row, counts = self.rows[0], {self.mask_excess}
        if row.positions is not None and len(row.positions):
            counts.add(int(row.positions[0]) - self.replay.first_positions[row] - row.start)
        counts.discard(None)
        missing = counts.pop() if len(counts) == 1 else None
        if not (row.parent and row.has_stepped and len(row.added) > 1 and missing and missing > 0):
            return None
        lost = "last token of the text was" if missing == 1 else f"last {missing} tokens of the text were"
        return Finding(
            f"The {lost} never fed before this call added more. The loop counts {row.start + missing:,} tokens so far, "
            f"and the cache holds {row.start:,}.",
            input_name=self.call.name_of("input_ids"),
            actual=listed(row.added),
            expected="what the loop chose last, and then those ids",
            read=quoted(self.tokenizer, row.ids.tolist()),
            fix="A token enters the cache only when it is fed. Begin the next turn's ids with the reply's last token.",
        )

    def on_input(self, name: str) -> Finding:
        role, fed, right = self.call.graph.roles.get(name), self.call.inputs.get(name), self.right[name]
        if fed is None:
            expected = listed(right.ravel().tolist()) if role else ""
            return Finding(f"{name} is not fed.", input_name=name, expected=expected)
        if role is None:
            return _source_finding(name, fed, right)
        if fed.dtype != right.dtype or fed.ndim != right.ndim:
            actual, expected = (f"{each.dtype} {list(each.shape)}" for each in (fed, right))
            return Finding(f"{name} has the wrong type or shape.", input_name=name, actual=actual, expected=expected)
        index, where, shape = 0, "", ""
        if fed.shape != right.shape:
            where, shape = (f" with the shape {list(each.shape)}" for each in (fed, right))
        elif fed.ndim > 1 and len(fed) > 1:
            index = int(np.argwhere(fed != right)[0, 0])
            where = f" in sequence {index}"
        mine, theirs = (np.ravel(each[index] if each.ndim > 1 else each).astype(int) for each in (fed, right))
        actual, expected = f"{name} {listed(mine.tolist())}{where}", f"{listed(theirs.tolist())}{shape}"
        if role == "position_ids":
            cause = _position_cause(mine, theirs, self.rows[index].parent)
            found = Finding.of(kv_cache.WRONG_POSITION_IDS.id, cause, actual, expected, fix=_NUMBER_TOKENS)
        elif role == "attention_mask":
            found = _mask_finding(mine, theirs, self.rows[index], actual, expected)
        elif role == "use_cache_branch" and right.all():
            found = Finding.of(CACHE_BRANCH_OFF.id, "The graph is told to ignore the past.", actual, expected)
        elif role == "use_cache_branch":
            cause = "The graph is told to read a past in a text's first call, which has none."
            found = Finding(cause, actual=actual, expected=expected, fix=CACHE_BRANCH_OFF.fix)
        else:
            found = Finding(f"{name} does not fit the text and its cache.", actual=actual, expected=expected)
        return replace(found, input_name=name)

    def on_past(self, layout: CacheLayout, past: CacheSketch) -> Finding | None:
        tensors = [self.right[name] for name in layout.pasts]
        right = layout.sketch(tensors, slice(None), past.column)
        found = _wrong_form(layout, past, right)
        if found is None and not self.has_other_width:
            found = _wrong_tensors(layout, past, right)
        if found is None or found.input_name == layout.name:  # No one tensor stands out.
            found = self._wrong_slots(layout) or found
        found = found or (None if self.call.error else self._wrong_layer(layout))
        return replace(found, fix=_KEEP_ROWS) if found and found.fix == _FEED_BACK and len(self.rows) > 1 else found

    def _wrong_slots(self, layout: CacheLayout) -> Finding | None:
        """The text that the past spells, slot by slot, where it is not the loop's."""
        for row in self.rows:
            slots, shown = shown_slots(self.call, row.index)
            text, name = row.ids[: row.start].tolist(), layout.name
            if not np.isfinite(slots).all():
                cause = "The past holds NaN or infinity. That spreads to every logit, even from a slot that is masked."
                fix = "Start with a past of length 0, or fill its unused slots with zeros and mask them."
                return Finding(cause, input_name=name, actual="NaN or infinity", expected="finite numbers", fix=fix)
            is_buffer = not shown.all() or self._keeps_width
            if not text and shown.any() and is_buffer and (mask := self.call.name_of("attention_mask")):
                count = plural(int(shown.sum()), "slot")
                cause = f"The attention mask shows {count} of the past before this text has filled any."
                actual, expected = f"a 1 at slot {shown.argmax()}", "a 0 for every slot of the past"
                return Finding(cause, input_name=mask, actual=actual, expected=expected, fix=_MASK_TOKENS)
            # Where the past is laid out as it should be, a wrong mask must not be held against it.
            slots = slots[row.past_mask if len(slots) == len(row.past_mask) else shown]
            is_same = gaps(slots[: row.start], row.sketches[: min(row.start, len(slots))]) < SAME
            if len(slots) == row.start and is_same.all():
                continue
            held = self.texts.held(slots)
            if text and all(token is None for token in held) and not is_blank(slots).all():
                return None  # The entries were changed, not moved.
            found = _held_finding(held, text, is_blank(slots), is_same)
            read = quoted(self.tokenizer, [*held, *row.ids[row.start :].tolist()])
            expected = f"the {plural(row.start, 'token')} of {quoted(self.tokenizer, text)}" if text else "no past"
            where = f" in sequence {row.index}" if len(self.rows) > 1 else ""
            actual = f"a past of {plural(len(held), 'slot')}{where}"
            return replace(found, input_name=name, actual=actual, expected=expected, read=read)
        return None

    def _wrong_layer(self, layout: CacheLayout) -> Finding:
        """The sketches missed it. A layer's wrong past shows in the new entries of the layers after it."""
        mine, theirs = self.call.present, self.result.present
        name, cause = layout.name, "The past is not what the earlier calls returned."
        if mine and theirs and mine.tensors is not None and theirs.tensors is not None:
            differs = gaps(mine.tensors, theirs.tensors) > 1e-5
            first = int(differs.argmax()) if differs.any() else len(differs)
            if first >= 2:
                names = dict.fromkeys(layout.pasts[place // len(layout.halves)] for place in (first - 2, first - 1))
                name = " or ".join(names)
                cause += f" The first layer that it changes reads {' and '.join(names)}."
        return Finding(cause, input_name=name, expected="the present outputs of the call before", fix=_FEED_BACK)


def _source_finding(name: str, fed: Array, right: Array) -> Finding:
    if name == MASK and fed.dtype == right.dtype:
        return mask_finding(name, fed, right)
    actual, expected = (f"{name} {each.dtype} {list(each.shape)}" for each in (fed, right))
    if fed.size == 0:
        state = "empty"
    elif actual != expected:
        state = "of the wrong type or shape"
    else:
        state = "not this text's" if fed.any() else "all zeros"
        actual, expected = f"other values in {actual}", "the values that were returned for this text's source"
    if CROSS_CACHE.fullmatch(name):
        cause, fix = f"The cross-attention cache, through which the decoder sees the source, is {state}.", _KEEP_CROSS
    else:
        cause, fix = f"{name} is {state}.", "Feed the encoder's output and mask unchanged, a row for each sequence."
    return Finding(cause, input_name=name, actual=actual, expected=expected, fix=fix)


def _position_cause(fed: Array, right: Array, parent: Text | None) -> str:
    if len(fed) != len(right) or np.array_equal(fed, right):
        return "There is not one position id for each token fed."
    place = int((fed != right).argmax())
    off = int(fed[place] - right[place])
    if fed[place] == 0 and abs(off) > 1 and not place:
        return "The position ids go back to 0 after the cached tokens."
    if parent and parent.row.has_stepped and np.array_equal(fed, np.asarray(parent.row.positions)):
        return "The position ids are those of the call before."
    return f"The position ids are {'one' if abs(off) == 1 else abs(off)} too {'high' if off > 0 else 'low'}" + (
        "." if (fed - right == off).all() else f" at token {place} of this call."
    )


def _mask_finding(fed: Array, right: Array, row: Row, actual: str, expected: str) -> Finding:
    if len(fed) != len(right):
        relation = "shorter" if len(fed) < len(right) else "longer"
        cause = f"The attention mask is {relation} than the cached tokens and the new ones together."
    elif (shown := (fed != 0) & (right == 0)).any():
        cause = f"The attention mask shows {plural(int(shown.sum()), 'slot')} of padding, first at {shown.argmax()}."
    elif (hidden := (fed == 0) & (right != 0)).any():
        cause = f"The attention mask hides {plural(int(hidden.sum()), 'real token')}, first at slot {hidden.argmax()}."
    else:
        cause = "The attention mask is not a row of ones and zeros for each sequence."
    found = Finding(cause, actual=actual, expected=expected, fix=_MASK_TOKENS)
    if row.parent:
        pitfall = kv_cache.MASK_NOT_EXTENDED
        return replace(found, id=pitfall.id, fix=pitfall.fix if len(fed) < len(right) else _MASK_TOKENS)
    shows_padding = len(fed) == len(right) and (fed > right).any() and not row.is_real.all()
    return replace(found, id=PADDED_POSITION.id) if shows_padding else found


def _held_finding(held: Sequence[int | None], text: Sequence[int], blank: Array, is_same: Array) -> Finding:
    lost = len(text) - len(held)
    if lost > 0 and is_same.all():
        what = f"The past lacks {plural(lost, 'token')} at the end of the text." if held else "The past is empty."
        return Finding.of(kv_cache.CACHE_NOT_UPDATED.id, what)
    place = int(is_same.argmin()) if not is_same.all() else len(is_same)
    if lost > 0 and list(held[place:]) == list(text[place + lost :]):
        where = f"after the first {place:,}" if place else "at the start"
        cause = f"The past has lost {plural(lost, 'token')} {where} of the text, as in a sliding window."
        return Finding(cause, fix="Keep the whole cache. To shorten a text, feed what is left to an empty cache.")
    if not text:
        slots, fix = plural(len(held), "slot"), "Start each text with a past of length 0."
        if all(token is None for token in held):
            return Finding(f"A new text starts on a past of {slots} that no token made, and reads it.", fix=fix)
        fix += " If this call is meant to go on with the earlier text, its position ids and mask must count that too."
        return Finding(f"A new text starts on a past of {slots} left from an earlier text, and reads it.", fix=fix)
    what = "zeros" if place < len(blank) and blank[place] else "another entry"
    return Finding(f"Slot {place} of the past holds {what}, so the past does not spell the text.", fix=_FEED_BACK)


def _wrong_form(layout: CacheLayout, past: CacheSketch, right: CacheSketch) -> Finding | None:
    """Some tensors have another type or shape. If all differ in length alone, their slots say more."""
    wrong = [
        place
        for place, forms in enumerate(zip(past.shapes, past.dtypes, right.shapes, right.dtypes, strict=True))
        if forms[:2] != forms[2:]
    ]
    if not wrong:
        return None
    first, name = wrong[0], _named(layout, wrong)
    actual, expected = (
        f"{layout.pasts[first]} {each.dtypes[first]} {list(each.shapes[first])}" for each in (past, right)
    )
    cause = f"The type or shape is wrong in {len(wrong)} of the {len(layout.pasts)} past inputs."
    axis = layout.time_axes[first]
    if len(wrong) < len(layout.pasts) and past.shapes[first][axis : axis + 1] < right.shapes[first][axis : axis + 1]:
        found = Finding.of(kv_cache.CACHE_NOT_UPDATED.id, "Only some of the past inputs are updated.", actual, expected)
        return replace(found, input_name=name)
    fix = f"Start with an empty past of the type and shape that the graph declares. {_FEED_BACK}"
    return Finding(cause, input_name=name, actual=actual, expected=expected, fix=fix)


def _wrong_tensors(layout: CacheLayout, past: CacheSketch, right: CacheSketch) -> Finding | None:
    if past.tensors is None or right.tensors is None:
        return None
    apart = gaps(past.tensors, right.tensors)
    if apart.min() > 1e-4 and apart.max() < _QUANTISED and (gaps(past.slots, right.slots) < _QUANTISED).all():
        raise PlaygroundError(  # Whether so small a change in every tensor is harmless is for the user to judge.
            f"Every tensor of its past is off by about {np.median(apart):.1%}, as in a quantised cache. "
            "Watch a run that keeps the cache as it is returned."
        )
    wrong = np.flatnonzero(apart > 1e-4).tolist()
    if not wrong:
        return None
    first, halves = wrong[0], layout.halves
    pasts, presents = ([name + half for name in names for half in halves] for names in (layout.pasts, layout.presents))
    sources = gaps(right.tensors, past.tensors[first])
    share = f"{len(wrong)} of the {len(pasts)} cache tensors"
    if sources.min() < SAME <= apart[first]:
        fed, expected = (f"{presents[source]} as {pasts[first]}" for source in (sources.argmin(), first))
        found = Finding.of(kv_cache.CACHE_MISORDERED.id, f"The wrong output is fed back for {share}.", fed, expected)
        return replace(found, input_name=layout.pasts[first // len(halves)])
    is_empty = not past.tensors[first].any()
    how = "zeros" if is_empty else f"off by {apart[first]:.1%}" if apart[first] < np.inf else "NaN or infinity"
    return Finding(
        f"The values of {share} are not those that were returned.",
        input_name=_named(layout, sorted({place // len(halves) for place in wrong})),
        actual=f"{pasts[first]}, whose slot {past.column} is {how}",
        expected=f"{presents[first]} as it was returned",
        fix=_FEED_BACK,
    )


def _named(layout: CacheLayout, wrong: Sequence[int]) -> str:
    return layout.name if len(wrong) == len(layout.pasts) else layout.pasts[wrong[0]]
