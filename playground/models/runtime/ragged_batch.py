"""Sequences of unequal length that take their decode steps together, in one KV buffer that they stay in."""

from collections.abc import Sequence

import numpy as np

from playground.convert.names import LOGITS
from playground.models.model import Model, ModelContext
from playground.models.runtime.context import Context
from playground.models.runtime.in_place_kv_cache import InPlaceKVCache, in_whole_blocks
from playground.models.runtime.session import Array


def ragged_row_bytes(model: Model, length: int) -> int | None:
    """The KV state of a row of this length. None if the model cannot run such rows in a `RaggedBatch`."""
    if not (model.capabilities.takes_ragged_batch and model.can("graph")):
        return None
    graph = model.decoder.later
    if not isinstance(model.decoder.new_state(), InPlaceKVCache) or length > (graph.long_rope_after or length):
        return None
    return in_whole_blocks(length) * graph.kv_bytes_per_token


class RaggedBatch:
    """It has room for `rows` sequences of up to `length` tokens. The first rows are the ones in use."""

    def __init__(self, model: Model, rows: int, length: int) -> None:
        runner = model.decoder.new_state()
        assert isinstance(runner, InPlaceKVCache)
        self._runner, self._queue, self._capabilities = runner, model.queue, model.capabilities
        self._cache = np.zeros(runner.buffer_shape(rows, length), runner.dtype)
        self._lengths = np.zeros(rows, np.int64)
        self._queue.reserve(self, self._cache.nbytes)

    def put(self, row: int, context: ModelContext) -> None:
        """Copy a context's one sequence into a row."""
        assert isinstance(context, Context) and isinstance(context.kv_cache, InPlaceKVCache)
        context.kv_cache.copy_into(self._cache[:, row : row + 1])
        self._lengths[row] = context.length

    def copy_row(self, source: int, target: int) -> None:
        length = self._lengths[target] = self._lengths[source]
        self._cache[:, target, :, :length] = self._cache[:, source, :, :length]

    def step(self, tokens: Sequence[int]) -> Array:
        """Add a token to each of the first rows. Returns their logits, [rows, vocab]."""
        lengths, cache = self._lengths[: len(tokens)], self._cache[:, : len(tokens)]
        with self._queue.hold():
            (logits,) = self._runner.step_ragged(cache, lengths + 1, np.array(tokens), lengths, (LOGITS,))
        lengths += 1
        return self._capabilities.as_logits(logits[:, -1])
