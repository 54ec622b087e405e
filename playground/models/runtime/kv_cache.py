"""The interface of a KV cache, and the caches for graphs that cannot append in place."""

import copy
from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np

from playground.models.runtime.graph import ForwardCall, Graph
from playground.models.runtime.session import Array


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
