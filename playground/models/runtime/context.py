"""A model whose graph runs on this machine, and its context: a batch of token sequences with their KV cache."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from playground.convert.names import HIDDEN, LOGITS
from playground.errors import PlaygroundError
from playground.models.info import ModelInfo
from playground.models.model import Model, ModelContext, ModelOutput, as_rows
from playground.models.runtime.decoder import PREFILL_CHUNK, Decoder, PassQueue
from playground.models.runtime.graph import ForwardCall
from playground.models.runtime.kv_cache import in_whole_blocks
from playground.models.runtime.session import Array
from playground.models.tokenization.tokenizer import Tokenizer

#: The most KV state in a batch that a caller is advised to make.
_BATCH_BYTES = 96 * 2**20


class Context(ModelContext):
    """It works alike on every format of graph."""

    def __init__(self, decoder: Decoder, require: Callable[[str], None], queue: PassQueue) -> None:
        super().__init__(decoder.capabilities.vocab_size, decoder.context_length, require)
        self._decoder, self._queue = decoder, queue
        self.kv_cache = decoder.new_kv_cache()
        self._positions = self.ids
        self._has_long_rope = False

    @property
    def nbytes(self) -> int:
        return self.kv_cache.nbytes + self.ids.nbytes + self._positions.nbytes

    def _read(self, ids: Array, all_logits: bool, hidden: bool, *, positions: Any, lens: bool) -> ModelOutput:
        rows, count = len(ids), ids.shape[1] - self.length
        numbered = np.concatenate([self._positions, self._numbered(positions, (rows, count))], axis=1)
        everywhere: tuple[str, ...] = (HIDDEN,) if hidden else ()
        at_the_end = self._decoder.residuals if lens else ()
        if all_logits:
            everywhere = (LOGITS, *everywhere)
        else:
            at_the_end = (LOGITS, *at_the_end)
        self._reserve(rows, ids.shape[1], rows * count if all_logits else 0)
        try:
            with self._queue.prompt_turn(object(), count):
                found = self._run(ids, numbered, everywhere, at_the_end)
            through_lens = self._through_lens(found) if lens else None
        except BaseException:
            self.kv_cache.truncate(self.length)
            raise
        self._positions = numbered
        return ModelOutput(self._decoder.capabilities.as_logits(found[LOGITS]), found.get(HIDDEN), through_lens)

    def truncate(self, length: int) -> None:
        super().truncate(length)
        self.kv_cache.truncate(length)
        self._positions = self._positions[:, :length]

    def _select_state(self, rows: list[int]) -> None:
        self._reserve(len(rows), self.length)
        self.kv_cache.select(rows)
        self._positions = self._positions[rows]

    def copy(self) -> Self:
        duplicate = super().copy()
        duplicate.kv_cache = self.kv_cache.copy()
        return duplicate

    def batch_size(self, length: int) -> int:
        """A step spends its time reading the weights, so further rows cost little until their KV state is large."""
        can = self._decoder.capabilities
        if not (can.has_kv_cache and can.supports_batch) or can.quantises_dynamically:
            return 1
        nbytes = length * self._decoder.later.kv_bytes_per_token
        return max(1, min(PREFILL_CHUNK, _BATCH_BYTES // max(nbytes, 1)))

    def _run(
        self, ids: Array, positions: Array, everywhere: tuple[str, ...], at_the_end: tuple[str, ...]
    ) -> dict[str, Array]:
        decoder, old, (rows, total) = self._decoder, self.length, ids.shape
        one_by_one = not decoder.capabilities.last_only.isdisjoint(everywhere)
        found: dict[str, Array] = {}
        done = old
        while done < total:
            stop = done + 1 if one_by_one else total
            # A chunk that crosses LongRoPE's threshold is cut there, so that its logits equal those of single steps.
            if everywhere and old and done < (threshold := decoder.first.long_rope_after or 0):
                stop = min(stop, threshold)
            long_rope = self._switch_rope(stop)
            end = min(decoder.reach(self.kv_cache.length, positions), stop)
            call = ForwardCall(
                ids[:, :end], positions[:, :end], everywhere + at_the_end, LOGITS in everywhere, long_rope
            )
            outputs = dict(zip(call.outputs, self._queue.advance(self.kv_cache, call), strict=True))
            # A cache that `truncate` emptied must first read the old tokens again, whose outputs are not wanted.
            if end > done:
                for name in everywhere:
                    if name not in found:
                        found[name] = np.empty((rows, total - old, outputs[name].shape[-1]), np.float32)
                    found[name][:, done - old : end - old] = outputs[name][:, done - end :]
                done = end
        # A view would keep the logits of every position alive.
        return found | {name: outputs[name][:, -1:].copy() for name in at_the_end}

    def _reserve(self, rows: int, length: int, logit_rows: int = 0) -> None:
        decoder = self._decoder
        kv_bytes = rows * in_whole_blocks(length) * decoder.later.kv_bytes_per_token
        self._queue.reserve(self, kv_bytes + 4 * logit_rows * decoder.capabilities.vocab_size)

    def _switch_rope(self, length: int) -> bool:
        """Whether this length takes LongRoPE's long factors. A KV cache made with the other factors is emptied."""
        threshold = self._decoder.first.long_rope_after
        is_long = threshold is not None and length > threshold
        if is_long != self._has_long_rope:
            self.kv_cache.truncate(0)
            self._has_long_rope = is_long
        return is_long

    def _through_lens(self, found: dict[str, Array]) -> Array:
        decoder = self._decoder
        assert decoder.lens
        with self._queue.hold():
            logits = decoder.lens(np.hstack([found[name] for name in decoder.residuals]))
        logits[:, -1] = found[LOGITS][:, -1]
        return logits

    def _numbered(self, positions: Any, shape: tuple[int, ...]) -> Array:
        if positions is None:
            return np.arange(self.length, self.length + shape[1])[None].repeat(shape[0], axis=0)
        given = as_rows(positions, "Positions", self._decoder.context_length)
        if given.shape not in (shape, (1, shape[1])):
            raise PlaygroundError(f"Give one position for each token: {list(shape)}, not {list(given.shape)}.")
        return np.broadcast_to(given, shape)


class GraphModel(Model):
    def __init__(
        self,
        name: str,
        decoder: Decoder,
        tokenizer: Tokenizer,
        info: ModelInfo,
        eos_ids: tuple[int, ...],
        bos_id: int | None,
    ) -> None:
        super().__init__(name, tokenizer, info, decoder.capabilities, eos_ids, bos_id)
        self._decoder = decoder

    @property
    def decoder(self) -> Decoder:
        return self._decoder

    def start(self) -> Context:
        return Context(self.decoder, self.require, self.queue)
