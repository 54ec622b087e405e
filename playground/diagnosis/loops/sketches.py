"""A few numbers for each entry of a KV cache, by which it is recognised when it is fed back, even after rounding."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from playground.models.runtime.graph import CacheSlot
from playground.models.runtime.session import Array

#: A sketch is an entry's product with this many random vectors.
SKETCH_SIZE = 8
#: Sketches of one entry are this close, relative to their size, whatever float type it was stored in.
SAME = 0.01


@dataclass(frozen=True, eq=False)
class CacheSketch:
    """Every slot of one tensor, and one slot of every tensor. Reading more would slow the loop."""

    #: [rows, slots, SKETCH_SIZE], of the last tensor. A deep layer's entry depends on all the text before it.
    slots: Array
    #: [tensors, SKETCH_SIZE], at the slot `column`. None if a tensor has no such slot.
    tensors: Array | None
    column: int
    shapes: list[tuple[int, ...]]
    dtypes: list[np.dtype[np.generic]]
    #: The entries are float32, and were kept in float16 between calls.
    is_rounded: bool


class CacheLayout:
    """The cache's tensors. One that stacks keys on values counts as two, so that swapping its halves shows."""

    def __init__(self, slots: Sequence[CacheSlot]) -> None:
        self.slots = slots
        self.pasts = [slot.past.name for slot in slots]
        #: The name of a past input up to its layer's number, such as "past_key_values".
        self.name = re.sub(r"[._]?\d.*", "", self.pasts[0]) or self.pasts[0]
        self.presents = [slot.present for slot in slots]
        self.time_axes = [slot.time_axis or 0 for slot in slots]
        self.halves = ("[0]", "[1]") if len(slots[0].shape) == 5 and slots[0].shape[0] == 2 else ("",)

    def by_slot(self, index: int, tensor: Array) -> Array:
        """A view of the tensor at this index as [rows, slots, ...]."""
        row_axis, time_axis = self.slots[index].row_axis, self.time_axes[index]
        if row_axis is None:
            return np.moveaxis(tensor, time_axis, 0)[None]
        return np.moveaxis(tensor, (row_axis, time_axis), (0, 1))

    def width(self, tensors: Sequence[Array]) -> int:
        return int(tensors[-1].shape[self.time_axes[-1]])

    def sketch(self, tensors: Sequence[Array], slots: slice, column: int) -> CacheSketch:
        probe = self.by_slot(-1, tensors[-1])[:, slots]
        entries = probe.reshape(*probe.shape[:2], int(np.prod(probe.shape[2:])))
        shapes, dtypes = [tensor.shape for tensor in tensors], [tensor.dtype for tensor in tensors]
        if not all(0 <= column < shape[axis] for shape, axis in zip(shapes, self.time_axes, strict=True)):
            return CacheSketch(_projected(entries), None, column, shapes, dtypes, False)
        pieces = [
            tensor[(slice(None),) * axis + (column,)] for tensor, axis in zip(tensors, self.time_axes, strict=True)
        ]
        groups = [np.array(pieces)] if len(set(shapes)) == 1 else [piece[None] for piece in pieces]
        across = np.concatenate([_projected(group.reshape(len(group) * len(self.halves), -1)) for group in groups])
        last = pieces[-1]
        is_rounded = last.dtype == np.float32 and last.any() and np.array_equal(last, last.astype(np.float16))
        return CacheSketch(_projected(entries), across, column, shapes, dtypes, bool(is_rounded))


def gaps(sketches: Array, others: Array) -> Array:
    """How far apart they are, relative to the size of `others`. Infinite where either is not finite."""
    found = np.abs(sketches - others).sum(axis=-1) / (np.abs(others).sum(axis=-1) + 1e-30)
    return np.where(np.isfinite(found), found, np.inf)


def is_blank(sketches: Array) -> Array:
    """For each entry, whether it is zeros or is not finite, so that no token made it."""
    return np.asarray(~(sketches.any(axis=-1) & np.isfinite(sketches).all(axis=-1)))


def _projected(entries: Array) -> Array:
    """One small product for each entry. A large one wakes the threads of BLAS, which then slow the model's."""
    return (entries.astype(np.float32, copy=False)[..., None, :] @ _directions(entries.shape[-1]))[..., 0, :]


@lru_cache(maxsize=16)
def _directions(size: int) -> Array:
    return np.random.default_rng(0).standard_normal((size, SKETCH_SIZE), np.float32)
