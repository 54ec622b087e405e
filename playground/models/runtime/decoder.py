"""A model's graphs and what they can do: all that a `Context` needs to run forward passes."""

import threading
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from playground.convert.names import LOGITS, RESIDUAL
from playground.models.runtime.graph import ForwardCall, Graph
from playground.models.runtime.kv_cache import ConcatKVCache, InPlaceKVCache, KVCache, PerRowKVCache
from playground.models.runtime.onnx_session import OnnxSession
from playground.models.runtime.session import Array, Session

PREFILL_CHUNK = 64


@dataclass(frozen=True)
class Capabilities:
    """Known for a graph converted here, and found by probing for any other."""

    vocab_size: int
    has_kv_cache: bool = True
    """The graph has a KV cache, and it gives the same logits as a pass without it."""
    prefills_after_cache: bool = True
    """One forward pass can add several tokens to a cache that is not empty."""
    supports_batch: bool = True
    in_place: bool = False
    """The cache's input (past) and output (present) can share one buffer."""
    takes_ragged_batch: bool = False
    """The rows of a decode step may differ in length, which the graph reads from a mask padded on the right."""
    last_only: frozenset[str] = frozenset()
    """The outputs that the graph gives for the last position alone."""
    gives_probs: bool = False
    """The graph ends in a softmax."""
    gives_logprobs: bool = False
    """The graph ends in a log-softmax."""
    cache_fault: Literal["differs", "fails"] | None = None
    """Why a KV cache that the graph has is not used: it gives other logits, or it does not run."""
    ignores_context: bool = False
    """The last position's logits stay the same when earlier tokens change."""
    sees_later_tokens: bool = False
    """A position's logits change when later tokens do, so each position is run with only the text up to it."""
    is_random: bool = False
    """The same text gives other logits each time."""
    had_windowed_cache: bool = False
    """The export's sliding-window KV cache is run as one that keeps every token."""
    quantises_dynamically: bool = False
    """The graph rounds activations by the largest in each forward pass."""

    def as_logits(self, scores: Array) -> Array:
        return np.log(np.maximum(scores, np.finfo(np.float32).tiny)) if self.gives_probs else scores


class Lens:
    """The final norm and the LM head, in a session that is opened on first use."""

    def __init__(self, open_session: Callable[[], Session]) -> None:
        self._open_session = open_session
        self._session: Session | None = None
        self._opening = threading.Lock()

    def __call__(self, residuals: Array) -> Array:
        with self._opening:
            self._session = self._session or self._open_session()
        flat = residuals.reshape(-1, residuals.shape[-1])
        return self._session.run({RESIDUAL: flat}, [LOGITS])[0].reshape(*residuals.shape[:-1], -1)


@dataclass(frozen=True)
class Decoder:
    first: Graph
    """The graph for a sequence's first forward pass."""
    later: Graph
    """The graph for later passes. It is `first` again, unless Optimum exported a pair of graphs."""
    capabilities: Capabilities
    context_length: int
    lens: Lens | None = None

    @property
    def residuals(self) -> tuple[str, ...]:
        return tuple(output for output in self.first.outputs if output.startswith(RESIDUAL))

    def having(self, **capabilities: Any) -> Self:
        return replace(self, capabilities=replace(self.capabilities, **capabilities))

    def new_kv_cache(self) -> KVCache:
        if self.capabilities.in_place and isinstance(self.first.session, OnnxSession):
            return InPlaceKVCache(
                self.first, self.first.session, self.context_length, self.capabilities.takes_ragged_batch
            )
        state = ConcatKVCache(self.first, self.later, self.capabilities.has_kv_cache)
        return state if self.capabilities.supports_batch else PerRowKVCache([state])

    def reach(self, start: int, positions: Array) -> int:
        """Where the next forward pass must end, when the cache holds `start` tokens. `positions` is [rows, total]."""
        rows, total = positions.shape
        if not self.capabilities.has_kv_cache:
            return total
        if self.first.fixed_length == 1:
            return start + 1
        if start:
            # Once the cache has tokens, GroupQueryAttention takes several more at once only for a batch of one.
            return min(total, start + (PREFILL_CHUNK if self.capabilities.prefills_after_cache and rows == 1 else 1))
        end = min(total, max(1, PREFILL_CHUNK // rows)) if self.capabilities.prefills_after_cache else total
        # In a first pass it ignores position ids and counts from 0, so other positions go a token at a time.
        return end if np.all(positions[:, :end] == np.arange(end)) else 1


class PassQueue:
    """One forward pass at a time. A server's subclass also orders them, batches them and bounds their memory."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def hold(self) -> AbstractContextManager[object]:
        """The model to oneself, for one forward pass."""
        return self._lock

    def advance(self, state: KVCache, call: ForwardCall) -> list[Array]:
        with self.hold():
            return state.advance(call)

    def prompt_turn(self, text: Hashable, unread: int, is_last_part: bool = True) -> AbstractContextManager[None]:
        """Surrounds the passes that read a part of `text`, which has `unread` tokens to go."""
        return nullcontext()

    def reserve(self, context: object, nbytes: int) -> None:
        """Called before a context's KV state and logits grow to this size."""
