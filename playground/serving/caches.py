"""The caches as visitors share them: a missing value is computed once, however many ask for it."""

import threading
import time
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic
from weakref import WeakSet, WeakValueDictionary

import numpy as np

from playground.decoding.prefix_cache import CacheBudget, KeptContext, PrefixCache
from playground.lru_cache import LRUCache, Update, Value
from playground.models import Model, ModelContext
from playground.sampling.maths import Floats, Ids
from playground.serving.jobs import JobCancelled, Requesters, current_requesters, on_behalf_of, paused

# This many contexts may fill their whole budget, since one long text needs it. More than that get half.
_FEW_CONTEXTS = 4
# A context is active for this many seconds after it has read a token.
_ACTIVE_SECONDS = 10


class SharedCache(LRUCache[Value]):
    """Threads that ask for a value while it is being computed wait, and share its result or its error."""

    def __init__(self, budget: int) -> None:
        super().__init__(budget)
        # Held weakly, so that work is dropped when everyone who asked for it has gone.
        self._running: WeakValueDictionary[Hashable, _SharedWork[Any, Value]] = WeakValueDictionary()

    def get_or_stream(
        self, key: Hashable, work: Callable[[], Generator[Update, None, Value]], size: Callable[[Value], int]
    ) -> Generator[Update, None, Value]:
        """A caller who joins late or reads slowly skips to the newest update."""
        while True:
            with self._lock:
                if (value := self.get(key)) is not None:
                    return value
                if (shared := self._running.get(key)) is None or shared.has_ended:
                    shared = self._running[key] = _SharedWork(super().get_or_stream(key, work, size))
            try:
                return (yield from shared.follow())
            except JobCancelled:
                current_requesters().check()  # Otherwise this caller joined just as the last of the others left.


class _SharedWork(Generic[Update, Value]):
    """A generator with several readers. Whoever is ready advances it, so a reader who leaves holds up nobody."""

    def __init__(self, generator: Generator[Update, None, Value]) -> None:
        self._generator = generator
        self._lock = threading.Lock()
        self._joining = threading.Lock()
        self._readers = Requesters()
        self._count = 0
        self._newest: Update
        self._result: tuple[Value] | None = None
        self._error: BaseException | None = None

    @property
    def has_ended(self) -> bool:
        return self._result is not None or self._error is not None

    def follow(self) -> Generator[Update, None, Value]:
        seen, reader = 0, current_requesters()
        with self._joining:
            self._readers.members += (reader,)
        while True:
            with self._turn():
                if seen == self._count and not self.has_ended:
                    with on_behalf_of(self._readers):
                        self._advance()
                if self._error is not None:
                    raise self._error
                if self._result is not None:
                    return self._result[0]
                seen, update = self._count, self._newest
            yield update

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if not self._lock.acquire(blocking=False):
            with paused():
                self._lock.acquire()
        try:
            yield
        finally:
            self._lock.release()

    def _advance(self) -> None:
        try:
            self._newest = next(self._generator)
            self._count += 1
        except StopIteration as end:
            self._result = (end.value,)
        except BaseException as error:
            self._error = error


class SharedPrefixCache(PrefixCache):
    """Threads may share it. It also reads a step ahead, and keeps the contexts of all who are stepping."""

    _EARLY_STOPS = (GeneratorExit, JobCancelled)

    def __init__(
        self, budget: CacheBudget | None = None, clock: Callable[[], float] = time.monotonic, active_bytes: int = 0
    ) -> None:
        """Active contexts may pass their budget, up to `active_bytes`.

        Visitors step in turn, so if their contexts did not all fit, each step would evict the one that is needed next.
        """
        super().__init__(budget, clock)
        self._logits = SharedCache(self._budget.logits)
        self._contexts = LRUCache(max(self._budget.contexts, active_bytes))
        self._bytes_in_use = 0
        self._unloaded: WeakSet[Model] = WeakSet()
        self._lock = threading.RLock()  # The collector may close an abandoned reader while its thread holds this.
        self._reading_ahead = threading.Lock()

    def logits(self, model: Model, ids: Sequence[int], will_wait: Callable[[], None] | None = None) -> Floats:
        if kept := self._contexts.get(self.key(model, ids)):
            kept.is_speculative = False
        return super().logits(model, ids, will_wait)

    def read_ahead(self, model: Model, ids: Sequence[int]) -> None:
        """Compute `logits(model, ids)` before they are asked for, if that takes only one decode step.

        The last of `ids` is the predicted next token. Each prediction reuses the context of the one before it, so that
        moving a slider does not fill the cache with contexts.
        """
        key = self.key(model, ids)
        if self._logits.get(key) is not None:
            return
        with self._reading_ahead:
            with self._lock:
                current_requesters().check()  # A request that has just arrived may be about to take the context.
                kept = self._take(model, np.asarray(ids[:-1]))
            if kept is None:
                return
            try:
                self._keep(key, kept.context.feed([ids[-1]]).logits[0, -1])
            finally:
                self._put_back(KeptContext(model, kept.context, self._clock(), kept.context.length == len(ids)))

    def forget(self, model: Model) -> None:
        """Requests that are still running with the model cannot put its contexts back."""
        with self._lock:
            self._unloaded.add(model)
            super().forget(model)

    @contextmanager
    def _in_use(self, context: ModelContext) -> Iterator[None]:
        """These count too, since a hundred visitors who arrive together each take one before any is put back."""
        nbytes = context.nbytes
        with self._lock:
            self._bytes_in_use += nbytes
            self._drop_idle_contexts()
        try:
            yield
        finally:
            with self._lock:
                self._bytes_in_use -= nbytes

    def _take_closest(self, model: Model, ids: Ids) -> tuple[KeptContext | None, int]:
        with self._reading_ahead:  # That may have the context. The request's arrival has already told it to stop.
            pass
        with self._lock:
            return super()._take_closest(model, ids)

    def _take(self, model: Model, ids: Ids) -> KeptContext | None:
        """Failing that, the context that has read `ids` and a speculative token, with that token taken back."""
        if exact := super()._take(model, ids):
            return exact
        for key, kept in self._contexts.items():
            is_candidate = kept.is_speculative and kept.model is model and kept.context.length == len(ids) + 1
            if is_candidate and np.array_equal(kept.context.ids[0, :-1], ids):
                kept.context.truncate(len(ids))
                return self._contexts.pop(key)
        return None

    def _put_back(self, kept: KeptContext) -> None:
        with self._lock:
            if kept.model not in self._unloaded:
                super()._put_back(kept)
            self._drop_idle_contexts()

    def _drop_idle_contexts(self) -> None:
        if self._is_within(self._budget.contexts // 2):
            return
        oldest_first, idle_before = self._contexts.items(), self._clock() - _ACTIVE_SECONDS
        for place, (key, kept) in enumerate(oldest_first):
            if kept.used_at < idle_before:
                is_one_of_few = place >= len(oldest_first) - _FEW_CONTEXTS
                if self._is_within(self._budget.contexts // (1 if is_one_of_few else 2)):
                    break
                self._contexts.pop(key)

    def _is_within(self, nbytes: int) -> bool:
        return self._contexts.nbytes + self._bytes_in_use <= nbytes
