"""A model whose graph runs on this machine, and its context: a batch of token sequences with their KV cache."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from playground.convert.names import HIDDEN, LOGITS
from playground.errors import PlaygroundError
from playground.models.info import ModelInfo
from playground.models.model import Model, ModelOutput, as_rows, check_truncation, checked_selection
from playground.models.runtime.decoder import PREFILL_CHUNK, Decoder, PassQueue
from playground.models.runtime.graph import ForwardCall
from playground.models.runtime.kv_cache import KVCache, in_whole_blocks
from playground.models.runtime.session import Array
from playground.models.tokenization.tokenizer import Tokenizer

#: The most KV state in a batch that a caller is advised to make.
_BATCH_BYTES = 96 * 2**20


class Context:
    """Its rows are sequences of equal length. It works alike on every model format, and is not thread-safe."""

    def __init__(self, decoder: Decoder, require: Callable[[str], None], queue: PassQueue) -> None:
        self._decoder, self._require, self._queue = decoder, require, queue
        self._state = decoder.new_state()
        self._has_long_rope = False
        self._ids = self._positions = np.zeros((1, 0), np.int64)

    @property
    def ids(self) -> NDArray[np.int64]:
        """[rows, length]"""
        return self._ids.copy()

    @property
    def rows(self) -> int:
        return self._ids.shape[0]

    @property
    def length(self) -> int:
        return self._ids.shape[1]

    @property
    def nbytes(self) -> int:
        return self._state.nbytes + self._ids.nbytes + self._positions.nbytes

    @property
    def kv_cache(self) -> KVCache:
        return self._state

    def feed(
        self, tokens: Any, *, all_logits: bool = False, hidden: bool = False, positions: Any = None, lens: bool = False
    ) -> ModelOutput:
        """Add `tokens`, [rows, n] or a flat list for one row. If that fails, the context is unchanged."""
        new = self._checked(tokens)
        for ability, wanted in (("hidden_states", hidden), ("lens", lens), ("positions", positions is not None)):
            if wanted:
                self._require(ability)
        numbered = self._numbered(positions, new.shape)
        if self.length == 0 and len(new) != self.rows:
            self.select([0] * len(new))
        ids, numbered = np.concatenate([self._ids, new], 1), np.concatenate([self._positions, numbered], 1)
        everywhere: tuple[str, ...] = (HIDDEN,) if hidden else ()
        at_the_end = self._decoder.residuals if lens else ()
        if all_logits:
            everywhere = (LOGITS, *everywhere)
        else:
            at_the_end = (LOGITS, *at_the_end)
        self._reserve(len(ids), ids.shape[1], new.size if all_logits else 0)
        try:
            with self._queue.prompt_turn(object(), new.shape[1]):
                found = self._run(ids, numbered, everywhere, at_the_end)
        except BaseException:
            self._state.truncate(self.length)
            raise
        self._ids, self._positions = ids, numbered
        logits = self._decoder.capabilities.as_logits(found[LOGITS])
        return ModelOutput(logits, found.get(HIDDEN), self._through_lens(found) if lens else None)

    def truncate(self, length: int) -> None:
        """Go back to the first `length` tokens."""
        check_truncation(length, self.length)
        self._state.truncate(length)
        self._ids, self._positions = self._ids[:, :length], self._positions[:, :length]

    def select(self, rows: Sequence[int] | Array) -> None:
        """Keep, reorder or repeat rows."""
        chosen = checked_selection(rows, self.rows)
        self._reserve(len(chosen), self.length)
        self._state.select(chosen)
        self._ids, self._positions = self._ids[chosen], self._positions[chosen]

    def copy(self) -> "Context":
        duplicate = copy.copy(self)
        duplicate._state = self._state.copy()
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
            end = min(decoder.reach(self._state.length, positions), stop)
            call = ForwardCall(
                ids[:, :end], positions[:, :end], everywhere + at_the_end, LOGITS in everywhere, long_rope
            )
            outputs = dict(zip(call.outputs, self._queue.advance(self._state, call), strict=True))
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
            self._state.truncate(0)
            self._has_long_rope = is_long
        return is_long

    def _through_lens(self, found: dict[str, Array]) -> Array | None:
        decoder = self._decoder
        if decoder.lens is None:
            return None
        with self._queue.hold():
            logits = decoder.lens(np.hstack([found[name] for name in decoder.residuals]))
        logits[:, -1] = found[LOGITS][:, -1]
        return logits

    def _checked(self, tokens: Any) -> Array:
        new = as_rows(tokens, "Token ids", self._decoder.capabilities.vocab_size)
        if self.length and len(new) != self.rows:
            raise PlaygroundError(f"The context has {self.rows} rows, but was given tokens for {len(new)}.")
        length, limit = self.length + new.shape[1], self._decoder.context_length
        if length > limit:
            raise PlaygroundError(
                f"The text has {length:,} tokens, and this model reads at most {limit:,}. Shorten it."
            )
        return new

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
        return Context(self._decoder, self.require, self.queue)

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.info.precision}, {self.vocab_size:,} tokens>"
