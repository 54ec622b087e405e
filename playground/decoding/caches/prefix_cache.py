"""What the server remembers between requests: logits, summaries and KV state, by model and token prefix.

It is all bounded in bytes and shared between visitors. Nothing depends on it: a miss is computed again.
"""

import hashlib
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from playground.decoding.caches.lru_cache import MEGABYTE, LRUCache
from playground.decoding.caches.scores import TokenScore, score_of
from playground.decoding.prefill import CHUNK, common_length
from playground.jobs import JobCancelled, current_requesters
from playground.sampling.maths import Floats, Ids

if TYPE_CHECKING:
    from playground.models import Model, ModelContext

# Copying this many tokens' KV state takes about as long as computing one token's.
_COPIES_PER_TOKEN = 40
# This many contexts may fill their whole budget, since one long text needs it. A crowd's contexts get half.
_FEW_CONTEXTS = 4
# A context is in use for this many seconds after it has read a token.
_IN_USE_SECONDS = 10


@dataclass(frozen=True)
class CacheBudget:
    """Bytes for each kind of thing kept. With the default model a token has 197 kB of logits and 46 kB of KV state."""

    logits: int = 256 * MEGABYTE
    contexts: int = 512 * MEGABYTE
    scores: int = 32 * MEGABYTE
    #: Contexts that are in use may pass `contexts`, up to this. A crowd steps in turn, so if it did not fit, each
    #: step would evict the context that is needed next.
    contexts_in_use: int = 0


@dataclass
class _KeptContext:
    model: "Model"
    context: "ModelContext"
    used_at: float
    #: Its last token was read ahead of time, and nobody has asked for it yet.
    ends_in_a_guess: bool = False


class PrefixCache:
    """One server's memory of what its models have computed."""

    def __init__(self, budget: CacheBudget | None = None, clock: Callable[[], float] = time.monotonic) -> None:
        budget = budget or CacheBudget()
        self._budget, self._clock = budget, clock
        self._logits: LRUCache[Floats] = LRUCache(budget.logits)
        self._scores: LRUCache[TokenScore] = LRUCache(budget.scores)
        self._contexts: LRUCache[_KeptContext] = LRUCache(max(budget.contexts, budget.contexts_in_use))
        self._lent_bytes = 0
        self._unloaded: WeakSet[Model] = WeakSet()
        self._salts: WeakKeyDictionary[Model, bytes] = WeakKeyDictionary()
        self._lock = threading.RLock()  # The collector may close an abandoned reader while its thread holds this.
        self._guessing = threading.Lock()

    @property
    def nbytes(self) -> int:
        return self._logits.nbytes + self._scores.nbytes + self._contexts.nbytes

    def key(self, model: "Model", ids: Sequence[int] | Ids) -> bytes:
        """A hash of these ids and this model object."""
        return _hasher(self._salt(model))(np.asarray(ids, dtype="<u4").tobytes())

    def cached_logits(self, model: "Model", ids: Sequence[int]) -> Floats | None:
        return self._logits.get(self.key(model, ids))

    def logits(self, model: "Model", ids: Sequence[int], will_wait: Callable[[], None] | None = None) -> Floats:
        """[vocab], read-only: the logits of the token after `ids`. On a miss, `will_wait` is called first."""

        def compute() -> Floats:
            with self._context(model, ids[:-1]) as context:
                return _frozen_copy(context.feed(list(ids[context.length :])).logits[0, -1])

        key = self.key(model, ids)
        if kept := self._contexts.get(key):
            kept.ends_in_a_guess = False
        return self._logits.get_or_compute(key, compute, lambda row: row.nbytes, will_wait)

    def read_ahead(self, model: "Model", ids: Sequence[int]) -> None:
        """Compute `logits(model, ids)` before they are asked for, if that takes one decode step that can be cancelled.

        The last of `ids` is a guess at the next token. Each guess reuses the context of the guess before it, so that
        moving a slider does not fill the cache with contexts.
        """
        key, before = self.key(model, ids), np.asarray(ids[:-1])
        if not model.capabilities.in_place or self._logits.get(key) is not None:
            return
        with self._guessing:
            with self._lock:
                current_requesters().check()  # A request that has just arrived may be about to borrow the context.
                found = self._contexts.pop(self.key(model, before)) or self._pop_guess(model, before)
            if found is None:
                return
            context = found.context
            context.truncate(len(before))
            try:
                self._keep(key, context.feed([ids[-1]]).logits[0, -1])
            finally:
                self._hand_back(model, context, ends_in_a_guess=context.length == len(ids))

    def rows(self, model: "Model", ids: Sequence[int], start: int, keep_from: int = 0) -> Iterator[Floats]:
        """The logits that `ids[start]`, `ids[start + 1]` and so on were chosen from; `start` is at least 1.

        Those that must be computed are kept only from the position `keep_from` on.
        """
        keys = _keys(self._salt(model), ids)
        while start < len(ids) and (logits := self._logits.get(keys[start])) is not None:
            yield logits
            start += 1
        if start >= len(ids):
            return
        with self._context(model, ids[: start - 1]) as context:
            if context.length < start - 1:
                context.feed(list(ids[context.length : start - 1]))
            for first in range(start, len(ids), CHUNK):
                chunk = list(ids[first - 1 : min(first + CHUNK, len(ids)) - 1])
                for place, logits in enumerate(context.feed(chunk, all_logits=True).logits[0], first):
                    yield self._keep(keys[place], logits) if place >= keep_from else logits

    def scores(
        self, model: "Model", ids: Sequence[int], start: int = 1, stop: int | None = None
    ) -> Iterator[TokenScore]:
        """How the model rated each token of `ids[start:stop]`. Of a long sequence, only the last logits are kept."""
        keys, part = _keys(self._salt(model), ids), ids[:stop]
        while start < len(part) and (score := self._scores.get(keys[start + 1])) is not None:
            yield score
            start += 1
        if start >= len(part):
            return
        scores = []
        with model.queue.prompt_turn(keys[-1], len(ids) - start, is_last_part=len(part) == len(ids)):
            for place, logits in enumerate(self.rows(model, part, start, keep_from=len(ids) - CHUNK), start):
                scores.append(score_of(logits, ids[place]))
                self._scores.put(keys[place + 1], scores[-1], scores[-1].nbytes)
        yield from scores

    def forget(self, model: "Model") -> None:
        """Drop an unloaded model's KV state, which would keep it in memory, and take no more from running requests."""
        with self._lock:
            self._unloaded.add(model)
            for key, kept in self._contexts.items():
                if kept.model is model:
                    self._contexts.pop(key)

    def _salt(self, model: "Model") -> bytes:
        """Random bytes that keep each model's keys apart. A name can be reused, and so can an object's `id`."""
        return self._salts.get(model) or self._salts.setdefault(model, secrets.token_bytes(16))

    def _keep(self, key: bytes, logits: Floats) -> Floats:
        row = _frozen_copy(logits)
        self._logits.put(key, row, row.nbytes)
        return row

    @contextmanager
    def _context(self, model: "Model", ids: Sequence[int]) -> Iterator["ModelContext"]:
        """Borrow the context that has read the longest prefix of `ids`. Nobody else uses it meanwhile."""
        context = self._borrow(model, np.asarray(ids))
        try:
            with self._lending(context.nbytes):
                yield context
        except (GeneratorExit, JobCancelled):  # A reader that stops early leaves the context whole; an error may not.
            self._hand_back(model, context)
            raise
        self._hand_back(model, context)

    @contextmanager
    def _lending(self, nbytes: int) -> Iterator[None]:
        """Borrowed contexts count too, since a crowd that arrives borrows a hundred before it hands back one."""
        with self._lock:
            self._lent_bytes += nbytes
            self._drop_idle_contexts()
        try:
            yield
        finally:
            with self._lock:
                self._lent_bytes -= nbytes

    def _hand_back(self, model: "Model", context: "ModelContext", ends_in_a_guess: bool = False) -> None:
        self._keep_context(_KeptContext(model, context, self._clock(), ends_in_a_guess))

    def _keep_context(self, new: _KeptContext) -> None:
        key = self.key(new.model, new.context.ids[0])
        with self._lock:
            if new.model not in self._unloaded:
                self._contexts.put(key, new, new.context.nbytes + 1024)
            self._drop_idle_contexts()

    def _drop_idle_contexts(self) -> None:
        oldest_first, idle_before = self._contexts.items(), self._clock() - _IN_USE_SECONDS
        for place, (key, kept) in enumerate(oldest_first):
            is_one_of_few = place >= len(oldest_first) - _FEW_CONTEXTS
            if self._contexts.nbytes + self._lent_bytes <= self._budget.contexts // (1 if is_one_of_few else 2):
                break
            if kept.used_at < idle_before:
                self._contexts.pop(key)

    def _pop_guess(self, model: "Model", ids: Ids) -> _KeptContext | None:
        """The context that has read `ids` and then a guess."""
        for key, kept in self._contexts.items():
            is_candidate = kept.ends_in_a_guess and kept.model is model and kept.context.length == len(ids) + 1
            if is_candidate and np.array_equal(kept.context.ids[0, :-1], ids):
                return self._contexts.pop(key)
        return None

    def _borrow(self, model: "Model", ids: Ids) -> "ModelContext":
        with self._guessing:  # A guess may have the context. The request's arrival has already told it to stop.
            pass
        with self._lock:
            if found := self._contexts.pop(self.key(model, ids)) or self._pop_guess(model, ids):
                found.context.truncate(len(ids))
                return found.context
            kept = [(key, each.context) for key, each in self._contexts.items() if each.model is model]
            shares = [(common_length(context.ids[0], ids), -context.length) for _, context in kept]
            best = max(range(len(kept)), key=shares.__getitem__, default=None)
            if best is None or shares[best][0] * _COPIES_PER_TOKEN <= kept[best][1].length:
                return model.start()
            if (entry := self._contexts.pop(kept[best][0])) is None:
                return model.start()
        context, shared = entry.context, shares[best][0]
        if shared == context.length:
            return context
        branch = context.copy()  # Another visitor may need the longer sequence, or this one may redo it.
        self._keep_context(entry)
        dropped = branch.length - shared
        branch.truncate(shared)
        return branch.copy() if dropped > CHUNK else branch  # A copy has no room to spare.


def _frozen_copy(logits: Floats) -> Floats:
    row = logits.copy()  # A view would keep its whole chunk alive.
    row.flags.writeable = False
    return row


def _hasher(salt: bytes) -> Callable[[bytes], bytes]:
    state = hashlib.blake2b(salt, digest_size=16)

    def extend(data: bytes) -> bytes:
        state.update(data)
        return state.digest()

    return extend


def _keys(salt: bytes, ids: Sequence[int]) -> list[bytes]:
    """The key of every prefix, by length, in linear time."""
    extend = _hasher(salt)
    return [extend(b""), *(extend(int(token).to_bytes(4, "little")) for token in ids)]
