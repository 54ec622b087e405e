"""A model's graphs and what they can do, behind the one interface that a context uses."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from playground.convert.names import LOGITS, RESIDUAL
from playground.models.runtime.fifo_lock import FifoLock
from playground.models.runtime.graph import Graph
from playground.models.runtime.in_place_kv_cache import InPlaceKVCache
from playground.models.runtime.kv_cache import ConcatKVCache, KVCache, PerRowKVCache
from playground.models.runtime.onnx_session import OnnxSession
from playground.models.runtime.session import Array, Session

PREFILL_CHUNK = 64


@dataclass(frozen=True)
class Capabilities:
    """Known for a graph converted here, and found by probing for any other."""

    vocab_size: int
    has_kv_cache: bool = True
    """It has a cache that works."""
    prefills_after_cache: bool = True
    """It can add several tokens at once to a cache."""
    supports_batch: bool = True
    in_place: bool = False
    """Its past and present can be one buffer."""
    last_only: frozenset[str] = frozenset()
    """The outputs that it gives for the last position alone."""
    gives_probs: bool = False
    """It ends in a softmax."""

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
    """Starts a text."""
    later: Graph
    """Continues one. It is the same graph except in Optimum's pairs."""
    capabilities: Capabilities
    context_length: int
    lens: Lens | None = None
    lock: FifoLock = field(default_factory=FifoLock)

    @property
    def residuals(self) -> tuple[str, ...]:
        return tuple(output for output in self.first.outputs if output.startswith(RESIDUAL))

    def new_state(self) -> KVCache:
        if self.capabilities.in_place and isinstance(self.first.session, OnnxSession):
            return InPlaceKVCache(self.first, self.first.session, self.context_length)
        state = ConcatKVCache(self.first, self.later, self.capabilities.has_kv_cache)
        return state if self.capabilities.supports_batch else PerRowKVCache([state])

    def reach(self, start: int, positions: Array) -> int:
        """How far one run may go, from `start` towards the end of `positions`."""
        rows, total = positions.shape
        if not self.capabilities.has_kv_cache:
            return total
        if self.first.fixed_length == 1:
            return start + 1
        if start:
            # GroupQueryAttention takes several tokens after a past only for one row.
            return min(total, start + (PREFILL_CHUNK if self.capabilities.prefills_after_cache and rows == 1 else 1))
        end = min(total, max(1, PREFILL_CHUNK // rows)) if self.capabilities.prefills_after_cache else total
        # It also numbers a text's first run by itself, from the first position on.
        return end if np.all(positions[:, :end] == np.arange(end)) else 1
