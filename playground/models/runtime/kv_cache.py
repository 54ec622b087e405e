"""The KV caches: one that the graph appends to in place, and those for graphs that cannot."""

import copy
from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np

from playground.models.runtime.graph import ForwardCall, Graph
from playground.models.runtime.onnx_session import Binding, OnnxSession
from playground.models.runtime.session import Array

#: The buffer grows in multiples of this many tokens.
BLOCK_TOKENS = 32


class KVCache(Protocol):
    @property
    def length(self) -> int:
        """How many tokens are cached. A state that cannot be cut short, such as an SSM's, falls to 0 on `truncate`."""

    @property
    def nbytes(self) -> int: ...

    def advance(self, call: ForwardCall) -> list[Array]:
        """One forward pass over the tokens from `length` on. Each output is [rows, positions, width]."""

    def truncate(self, length: int) -> None: ...

    def select(self, rows: Sequence[int]) -> None: ...

    def copy(self) -> Self: ...


class ConcatKVCache:
    """For graphs that return a longer cache from each pass, or have none. Copies share its read-only arrays."""

    def __init__(self, first: Graph, later: Graph, has_kv_cache: bool) -> None:
        self._first, self._later, self._has_kv_cache = first, later, has_kv_cache
        self._past: list[Array] = []
        self.length = 0

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._past)

    def advance(self, call: ForwardCall) -> list[Array]:
        start, (rows, end) = self.length, call.ids.shape
        graph = self._later if start else self._first
        past = self._past or [slot.empty(rows) for slot in graph.slots]
        feeds = graph.feeds(call, start)
        feeds.update(
            (slot.past.name, np.ascontiguousarray(array)) for slot, array in zip(graph.slots, past, strict=True)
        )
        names = graph.names(call)
        presents = [slot.present for slot in self._later.slots] if self._has_kv_cache else []
        results = graph.session.run(feeds, [*names, *presents])
        outputs = [graph.cropped(output, call, start) for output in results[: len(names)]]
        if self._has_kv_cache:
            self._past, self.length = results[len(names) :], end
        return outputs

    def truncate(self, length: int) -> None:
        if length >= self.length:
            return
        axes = [(slot.time_axis, array) for slot, array in zip(self._later.slots, self._past, strict=True)]
        growing = [(axis, array) for axis, array in axes if axis is not None and array.shape[axis] == self.length]
        if length and len(growing) == len(axes):
            self._past, self.length = [array.take(range(length), axis) for axis, array in growing], length
        else:
            self._past, self.length = [], 0

    def select(self, rows: Sequence[int]) -> None:
        self._past = [
            array.take(rows, slot.row_axis) for slot, array in zip(self._later.slots, self._past, strict=False)
        ]

    def copy(self) -> Self:
        return copy.copy(self)


class PerRowKVCache:
    """A batch on a graph that takes one sequence at a time: a cache and a forward pass for each row."""

    def __init__(self, rows: list[KVCache]) -> None:
        self._rows = rows

    @property
    def length(self) -> int:
        return self._rows[0].length

    @property
    def nbytes(self) -> int:
        return sum(row.nbytes for row in self._rows)

    def advance(self, call: ForwardCall) -> list[Array]:
        # Kept only if every row runs, so that the rows stay the same length.
        rows = [row.copy() for row in self._rows]
        outputs = [row.advance(call.row(index)) for index, row in enumerate(rows)]
        self._rows = rows
        return [np.concatenate(output) for output in zip(*outputs, strict=True)]

    def truncate(self, length: int) -> None:
        for row in self._rows:
            row.truncate(length)

    def select(self, rows: Sequence[int]) -> None:
        self._rows = [self._rows[row].copy() for row in rows]

    def copy(self) -> Self:
        return type(self)([row.copy() for row in self._rows])


class InPlaceKVCache:
    """For graphs built on GroupQueryAttention, which is told how much of the buffer is filled."""

    def __init__(self, graph: Graph, session: OnnxSession, max_tokens: int, takes_ragged_batch: bool) -> None:
        """With `takes_ragged_batch`, the mask is as wide as the buffer, so that steps have inputs of the same shapes.

        For each new shape, onnxruntime plans its memory again and keeps the plan. That is 4% of a step in 8 bits.
        """
        self.graph, self._session, self._max_tokens = graph, session, max_tokens
        self.takes_ragged_batch = takes_ragged_batch
        _, heads, _, head_size = graph.slots[0].shape
        # [tensor, row, head, token, feature]. Rows beyond the present batch are kept for reuse.
        self._cache = np.zeros((len(graph.slots), 1, heads, 0, head_size), graph.slots[0].past.dtype)
        # [row, token]: a number for the forward pass and row that wrote each entry. Equal numbers mean equal values.
        self._writers = np.zeros((1, 0), np.int64)
        self._writes = 0
        self._binding: Binding | None = None
        self._bound_rows = 0
        self.length = 0

    @property
    def nbytes(self) -> int:
        return self._cache.nbytes

    def advance(self, call: ForwardCall) -> list[Array]:
        start, (rows, end) = self.length, call.ids.shape
        self.make_room(rows, end)
        names = self.graph.names(call)
        if self._binding is None or (self._bound_rows, self._binding.names) != (rows, names):
            self._binding, self._bound_rows = self._bind(names, self._cache[:, :rows]), rows
        self._note_writes(rows, end)
        mask = None
        if self.takes_ragged_batch:
            mask = np.zeros((rows, self._writers.shape[1]), np.int64)
            mask[:, :end] = 1
        outputs = self._binding.run(self.graph.feeds(call, start, mask), call.stop)
        self.length = end
        return [self.graph.cropped(output, call, start) for output in outputs]

    def make_room(self, rows: int, tokens: int) -> None:
        if tokens > self._writers.shape[1]:
            self._resize(rows, min(tokens + tokens // 4, self._max_tokens))

    def _bind(self, names: Sequence[str], cache: Array) -> Binding:
        """Forward passes on `cache`, which is [tensor, row, head, token, feature]."""
        tensors = zip(self.graph.slots, cache, strict=True)
        return self._session.bind(names, [(slot.past.name, slot.present, tensor) for slot, tensor in tensors])

    @property
    def dtype(self) -> np.dtype:
        return self._cache.dtype

    def buffer_shape(self, rows: int, tokens: int) -> tuple[int, ...]:
        tensors, _, heads, _, head_size = self._cache.shape
        return tensors, rows, heads, in_whole_blocks(tokens), head_size

    def step_ragged(
        self,
        cache: Array,
        lengths: Array,
        tokens: Array,
        positions: Array,
        outputs: tuple[str, ...],
        long_rope: bool = False,
    ) -> list[Array]:
        """One token for each row of another buffer. `lengths` may differ, and each counts its row's new token."""
        width = cache.shape[3]
        # Only the last column is fed. The mask, padded on the right, tells the graph each row's length.
        ids, numbered = np.zeros((2, len(lengths), width), np.int64)
        ids[:, -1], numbered[:, -1] = tokens, positions
        call = ForwardCall(ids, numbered, outputs, all_logits=False, long_rope=long_rope)
        feeds = self.graph.feeds(call, width - 1, mask=np.arange(width) < lengths[:, None])
        found = self._bind(self.graph.names(call), cache).run(feeds)
        return [self.graph.cropped(output, call, width - 1) for output in found]

    def copy_into(self, cache: Array) -> None:
        """Put the state at the start of another buffer's rows."""
        cache[:, :, :, : self.length] = self._cache[:, : cache.shape[1], :, : self.length]

    def append(self, entry: Array) -> None:
        """Add one token's state, [tensor, row, head, feature], that was computed in another buffer."""
        rows = entry.shape[1]
        self._cache[:, :rows, :, self.length] = entry
        self._note_writes(rows, self.length + 1)
        self.length += 1

    def truncate(self, length: int) -> None:
        self.length = min(self.length, length)

    def select(self, rows: Sequence[int]) -> None:
        """Beams share most of their past, so only the tokens after they parted are moved."""
        if len(rows) > len(self._writers):
            self._resize(len(rows), self._writers.shape[1])
        end = self.length
        wanted = self._writers[rows, :end]
        differs = wanted != self._writers[: len(rows), :end]
        moves = [(row, int(changed.argmax())) for row, changed in enumerate(differs) if changed.any()]
        tails, targets = [self._cache[:, rows[row], :, start:end] for row, start in moves], {row for row, _ in moves}
        # A row that is both a source and a target is read before any is written.
        tails = [tail.copy() if rows[row] in targets else tail for (row, _), tail in zip(moves, tails, strict=True)]
        for (row, start), tail in zip(moves, tails, strict=True):
            self._cache[:, row, :, start:end] = tail
        self._writers[: len(rows), :end] = wanted

    def copy(self) -> Self:
        duplicate = copy.copy(self)
        duplicate._resize(len(self._writers), self.length + 1)
        return duplicate

    def _note_writes(self, rows: int, end: int) -> None:
        self._writers[:rows, self.length : end] = self._writes + np.arange(1, rows + 1)[:, None]
        self._writes += rows

    def _resize(self, rows: int, tokens: int) -> None:
        cache = np.zeros(self.buffer_shape(rows, tokens), self.dtype)
        writers = np.zeros((rows, cache.shape[3]), np.int64)
        kept, end = min(rows, len(self._writers)), self.length
        cache[:, :kept, :, :end] = self._cache[:, :kept, :, :end]
        writers[:kept, :end] = self._writers[:kept, :end]
        self._cache, self._writers, self._binding = cache, writers, None


def in_whole_blocks(tokens: int) -> int:
    return -(-tokens // BLOCK_TOKENS) * BLOCK_TOKENS
