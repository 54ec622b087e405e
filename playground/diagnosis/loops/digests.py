"""A number for each token of each tensor of a KV cache, by which it is recognised when it is fed back."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from playground.models.runtime.graph import CacheSlot
from playground.models.runtime.session import Array

Digests = NDArray[np.uint32]
#: Digesting a long prompt copies its cache, so that is done this many tokens at a time.
_CHUNK_TOKENS = 16


class CacheLayout:
    """The cache's tensors. One that stacks keys on values counts as two, so that swapping its halves shows."""

    def __init__(self, slots: Sequence[CacheSlot]) -> None:
        self.pasts = [slot.past.name for slot in slots]
        self.presents = [slot.present for slot in slots]
        first = slots[0]
        assert first.time_axis is not None
        self._is_stacked = len(first.shape) == 5 and first.shape[0] == 2
        self.time_axis, self.row_axis = first.time_axis, int(self._is_stacked)
        halves = ("[0]", "[1]") if self._is_stacked else ("",)
        self.past_labels = [name + half for name in self.pasts for half in halves]
        self.present_labels = [name + half for name in self.presents for half in halves]

    @staticmethod
    def can_follow(slots: Sequence[CacheSlot]) -> bool:
        """Whether every tensor grows along one and the same axis."""
        axes = {(len(slot.shape), slot.time_axis) for slot in slots}
        return len(axes) == 1 and bool(slots[0].time_axis)

    def lengths(self, tensors: Sequence[Array]) -> list[int]:
        return [tensor.shape[self.time_axis] for tensor in tensors]

    def digests(self, tensors: Sequence[Array], columns: range) -> Digests:
        """[rows, columns, tensors]. An entry that is all zeros has the digest 0."""
        chunks = (columns[start : start + _CHUNK_TOKENS] for start in range(0, len(columns), _CHUNK_TOKENS))
        return np.concatenate([self._digests(tensors, chunk) for chunk in chunks], axis=1)

    def _digests(self, tensors: Sequence[Array], columns: range) -> Digests:
        index = (*[slice(None)] * self.time_axis, slice(columns.start, columns.stop, columns.step))
        pieces = [tensor[index] for tensor in tensors]
        is_uniform = len({piece.shape for piece in pieces}) == 1
        groups = [np.array(pieces)] if is_uniform else [piece[None] for piece in pieces]
        return np.concatenate([self._hashed(group) for group in groups], axis=2)

    def _hashed(self, group: Array) -> Digests:
        # To [rows, columns, tensors (and their halves), the rest].
        moved = np.ascontiguousarray(np.moveaxis(group, (self.row_axis + 1, self.time_axis + 1), (0, 1)))
        entries = moved.reshape(*moved.shape[:2], len(group) * (2 if self._is_stacked else 1), -1)
        words: Array = entries.view(np.uint32 if entries.shape[-1] * entries.itemsize % 4 == 0 else np.uint8)
        return np.einsum("rctw,w->rct", words, _weights(words.shape[-1]), dtype=np.uint32)


@lru_cache(maxsize=16)
def _weights(count: int) -> Digests:
    """Odd, so that a change to any one number changes the sum."""
    return np.random.default_rng(0).integers(2**32, size=count, dtype=np.uint32) | np.uint32(1)
