"""Threads that share a model take turns at it."""

import threading
from collections.abc import Hashable
from contextlib import AbstractContextManager, nullcontext

from playground.models.runtime.graph import ForwardCall
from playground.models.runtime.kv_cache import KVCache
from playground.models.runtime.session import Array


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
