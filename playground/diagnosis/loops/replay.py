"""Running a loop's calls again on its own graph, with the inputs that a right loop would have fed.

A right call keeps the loop's batch, chunks and padding. So it gives a right loop's logits exactly, even on a graph that
quantises dynamically, whose logits depend on all of those.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from playground.convert.names import LOGITS
from playground.diagnosis.loops.calls import Call, after_run, sampled
from playground.diagnosis.loops.fit import Logits
from playground.diagnosis.loops.sketches import CacheLayout
from playground.diagnosis.loops.sources import Sources, stacked
from playground.diagnosis.loops.texts import Row, Text
from playground.errors import PlaygroundError
from playground.models.encoder_decoder.sessions import as_inputs, cross_outputs
from playground.models.runtime.graph import ForwardCall
from playground.models.runtime.session import Array, RunError

#: The loop is free to choose these inputs, as it is any that has no role.
_FREE_ROLES = (None, "num_logits_to_keep", "use_long_rope", "beam_idx")
#: The root mean square of float32's rounding in logits: a floor, and a share of the largest.
_ROUNDING, _RELATIVE_ROUNDING = 2e-4, 2e-5
_FLOAT16_FACTOR = 100


@dataclass(frozen=True, eq=False)
class Result:
    #: What would be kept of it if the loop had made this call.
    call: Call
    #: [rows, new tokens or 1, vocab]
    logits: Array
    presents: list[Array]
    #: What the calls that go on from it are to be fed of the source.
    source: Mapping[str, Array]
    #: The rows of `logits` that have been asked for.
    normalised: dict[tuple[int, int], Logits] = field(default_factory=dict)


class Replay:
    """`keep` each call's result in turn. The right past of a later call is built from those."""

    def __init__(self, layout: CacheLayout | None, calls: Sequence[Sequence[Row]], sources: Sources) -> None:
        self.layout, self._sources = layout, sources
        self._results: dict[Call, Result] = {}
        #: For each call, the last that goes on from it.
        self._last_use = {call: at for at, rows in enumerate(calls) for row in rows for call in row.earlier_calls}
        self._last_use = {rows[0].call: at for at, rows in enumerate(calls)} | self._last_use
        #: For each row, the position of its text's first token.
        self.first_positions: dict[Row, int] = {}
        self._is_relative: bool | None = None

    def keep(self, at: int, call: Call, result: Result) -> None:
        """A result outlives its last use by two calls, in which a loop may still read its logits by mistake."""
        self._results = {old: kept for old, kept in self._results.items() if self._last_use[old] + 2 > at}
        self._results[call] = result

    def has(self, call: Call) -> bool:
        return call in self._results

    def logits_at(self, row: Row, column: int) -> Logits | None:
        """None if they are no longer kept, or the graph gives only the last column's."""
        result, place = self._results.get(row.call), (row.index, column - len(row.is_real))
        if result is None or -place[1] > result.logits.shape[1]:
            return None
        if place not in result.normalised:
            result.normalised[place] = Logits(result.logits[place])
        return result.normalised[place]

    def logits_after(self, text: Text | None) -> Logits | None:
        return self.logits_at(text.row, text.column) if text else None

    def right_feeds(self, rows: Sequence[Row]) -> dict[str, Array]:
        call = rows[0].call
        is_aligned = call.positions is not None and call.positions.shape == call.ids.shape
        positions = np.array(call.positions if is_aligned else np.zeros_like(call.ids), np.int64)
        for row in rows:
            first = self.first_positions[row.parent.row] if row.parent else self._first_position(row)
            self.first_positions[row] = first
            positions[row.index, row.is_real] = first + np.arange(row.start, len(row.ids))
        mask = np.array([np.concatenate([row.past_mask, row.is_real]) for row in rows])
        return self._feeds(call, call.ids, mask, positions) | self._right_past(rows) | self._right_source(rows)

    def run(self, call: Call, feeds: Mapping[str, Array]) -> Result:
        presents = self.layout.presents if self.layout and call.present else []
        cached = self.layout.width([feeds[self.layout.pasts[-1]]]) if self.layout and call.graph.slots else 0
        cross = [] if cached else cross_outputs(call.graph.session)
        names = [call.graph.outputs[LOGITS], *presents, *cross]
        outputs = call.graph.session.run(feeds, names)
        source = {name: feeds[name] for name in call.source_names if name in feeds}
        source |= as_inputs(cross, outputs[1 + len(presents) :])
        begun = replace(call, mask=None, cached=cached, error=None)
        kept = after_run(begun, self.layout, dict(zip(names, outputs, strict=True)))
        logits = outputs[0].reshape(len(call.ids), -1, outputs[0].shape[-1])
        return Result(kept, logits, outputs[1 : 1 + len(presents)], source)

    def attempt(self, call: Call, feeds: Mapping[str, Array]) -> Call:
        """An experiment, which the graph may refuse."""
        try:
            return self.run(call, feeds).call
        except RunError as error:
            return replace(call, error=error.cause)

    def padding_effect(self, row: Row) -> float:
        """How far this row's padding moves its logits. 0 if only by rounding, or if the graph cannot show that.

        A quantised graph may magnify rounding in attention, so the padding must also move a lone token, which has none.
        """
        call, first, pads = row.call, self.first_positions[row], row.call.ids[row.index, ~row.is_real].tolist()

        def moved(text: list[int]) -> float:
            alone = self._last_logits(call, [text], first)
            # On a graph that quantises dynamically, any other row changes the logits.
            if _beyond_rounding(call, alone, self._last_logits(call, [text, [token // 2 for token in text]], first)):
                return 0.0
            return _beyond_rounding(call, alone, self._last_logits(call, [pads + text], first, len(pads)))

        try:
            return moved(row.ids[:1].tolist()) and moved(row.ids.tolist())
        except RunError:
            return 0.0

    def differs_alone(self, row: Row) -> bool:
        """Whether this row's text gives other logits when it is fed whole, with no padding."""
        in_its_call = sampled(self._results[row.call].logits[row.index, -1])
        return _beyond_rounding(row.call, in_its_call, self._last_logits(row.root.call, [row.ids.tolist()], 0)) > 0

    def _first_position(self, row: Row) -> int:
        """0, unless the model reads only the distances between positions. A lone token then has none to read."""
        fed = row.positions
        if fed is None or not len(fed) or fed[0] <= 0:
            return 0
        if self._is_relative is None:
            try:
                lone = [row.ids[:1].tolist()]
                at_0, shifted = (self._last_logits(row.call, lone, first) for first in (0, int(fed[0])))
                self._is_relative = not _beyond_rounding(row.call, at_0, shifted)
            except RunError:
                return 0
        return int(fed[0]) if self._is_relative else 0

    def _last_logits(self, call: Call, texts: Sequence[list[int]], first_position: int, padding: int = 0) -> Array:
        """A sample of those after the first text, with no past. The mask hides `padding` ids at its start."""
        ids = np.array(texts)
        places = np.indices(ids.shape)[1] - padding
        feeds = self._feeds(call, ids, (places >= 0).astype(int), np.maximum(places, 0) + first_position)
        feeds |= self._empty_past(call, len(ids), 0)
        (logits,) = call.graph.session.run(feeds, [call.graph.outputs[LOGITS]])
        return sampled(logits.reshape(len(ids), -1, logits.shape[-1])[0, -1])

    def _feeds(self, call: Call, ids: Array, mask: Array, positions: Array) -> dict[str, Array]:
        cached = mask.shape[1] - ids.shape[1]
        ids, positions = (np.pad(values, ((0, 0), (cached, 0))) for values in (ids, positions))
        graph = replace(call.graph, fixed_rows=None, fixed_length=None)
        right = graph.feeds(ForwardCall(ids, positions, (LOGITS,), True), cached, mask)
        own = {name: value for name, value in call.inputs.items() if graph.roles.get(name) in _FREE_ROLES}
        return right | own

    def _empty_past(self, call: Call, rows: int, width: int) -> dict[str, Array]:
        if not (self.layout and call.past):
            return {}
        past = {}
        for slot, fed in zip(self.layout.slots, call.past.shapes, strict=True):
            sizes = zip(slot.past.shape, fed if len(fed) == len(slot.shape) else slot.shape, strict=True)
            shape = [declared if isinstance(declared, int) else size for declared, size in sizes]
            for axis, size in ((slot.row_axis, rows), (slot.time_axis, width)):
                if axis is not None:
                    shape[axis] = size
            past[slot.past.name] = np.zeros(shape, slot.past.dtype)
        return past

    def _right_source(self, rows: Sequence[Row]) -> dict[str, Array]:
        """A text keeps the source that it started with."""
        call, parents = rows[0].call, [row.parent.row for row in rows if row.parent]
        if not (call.source_names and parents):
            return self._sources.at_start(call) if call.source_names else {}
        if len(parents) < len(rows):
            raise PlaygroundError("Only some of its sequences have a past.")
        first = self._results[parents[0].call].source

        def gathered(name: str) -> Array:
            # A graph that was converted here takes one source for all its rows.
            if call.graph.session.inputs[name].shape[:1] == (1,) or parents == parents[0].batch:
                return first[name]
            return stacked([self._results[row.call].source[name][row.index] for row in parents])

        return {name: gathered(name) for name in call.source_names if name in first}

    def _right_past(self, rows: Sequence[Row]) -> dict[str, Array]:
        call, layout = rows[0].call, self.layout
        past = self._empty_past(call, len(rows), len(rows[0].past_mask))
        for row in rows:
            if not (layout and row.parent):
                continue
            presents, mask = self._results[row.parent.row.call].presents, row.parent.mask
            if len({tensor.shape[axis] for tensor, axis in zip(presents, layout.time_axes, strict=False)}) != 1:
                raise PlaygroundError("The graph's cache does not keep every token, or the loop left some of it out.")
            # Hidden slots are copied too where nothing moves, as GroupQueryAttention writes into them.
            is_same = np.array_equal(mask, row.past_mask)
            into, taken = (slice(len(mask)),) * 2 if is_same else map(np.flatnonzero, (row.past_mask, mask))
            for index, (name, present) in enumerate(zip(layout.pasts, presents, strict=True)):
                entries = layout.by_slot(index, present)[row.parent.row.index, taken]
                layout.by_slot(index, past[name])[row.index, into] = entries
        if call.past and call.past.is_rounded:
            return {name: tensor.astype(np.float16).astype(tensor.dtype) for name, tensor in past.items()}
        return past


def effect(rows: Sequence[Row], one: Call, other: Call) -> float:
    """How far apart two runs of these rows' call are. 0 if only by rounding, or if the graph refused both."""
    if one.error or other.error:
        return 0.0 if one.error and other.error else np.inf
    call, is_real = rows[0].call, np.array([row.is_real for row in rows])
    # Where the loop did not ask for logits, the entries that it added to the cache show the same faults.
    if one.logits is not None and other.logits is not None:
        mine, theirs = one.logits, other.logits
    elif one.present and other.present:
        mine, theirs = one.present.slots, other.present.slots
    else:
        return 0.0
    if mine.shape != theirs.shape:
        return np.inf
    is_real = is_real[: len(mine), -mine.shape[1] :]
    return _beyond_rounding(call, mine[is_real], theirs[is_real])


def _beyond_rounding(call: Call, one: Array, other: Array) -> float:
    """The root mean square of the difference, or 0 if rounding explains it."""
    is_equal = (one == other) | (np.isnan(one) & np.isnan(other))
    if is_equal.all():
        return 0.0
    distance = float(np.sqrt(np.mean(np.where(is_equal, 0, one.astype(np.float64) - other) ** 2)))
    rounding = _ROUNDING + _RELATIVE_ROUNDING * float(np.abs(one[~is_equal]).max())
    if np.float16 in (one.dtype, *(slot.past.dtype for slot in call.graph.slots[:1])):
        rounding *= _FLOAT16_FACTOR
    return np.inf if not np.isfinite(distance) else distance if distance > rounding else 0.0
