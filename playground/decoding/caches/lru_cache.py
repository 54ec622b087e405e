"""A cache that is bounded in bytes, and computes a missing value once however many threads ask for it."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Generator, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

from playground.jobs import JobCancelled, Requesters, current_requesters, on_behalf_of, paused

MEGABYTE = 2**20

Value = TypeVar("Value")
Update = TypeVar("Update")


class LRUCache(Generic[Value]):
    """Forgets what was used longest ago to stay within `budget` bytes. Safe to share between threads."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.nbytes = 0
        self._entries: OrderedDict[Hashable, tuple[Value, int]] = OrderedDict()
        # Held weakly, so that work is dropped when everyone who asked for it has gone.
        self._running: WeakValueDictionary[Hashable, _SharedWork[Any, Value]] = WeakValueDictionary()
        self._lock = threading.RLock()

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def get_or_compute(
        self,
        key: Hashable,
        compute: Callable[[], Value],
        size: Callable[[Value], int],
        will_wait: Callable[[], None] | None = None,
    ) -> Value:
        """The cached value, or else `compute()`. Threads that ask meanwhile wait, and share its result or its error.

        `size` gives a value's bytes. On a miss `will_wait` is called first, and may raise if the caller must not wait.
        """
        if (value := self.get(key)) is not None:
            return value
        if will_wait:
            will_wait()

        def work() -> Generator[None, None, Value]:
            yield from ()
            return compute()

        updates = self.get_or_stream(key, work, size)
        while True:
            try:
                next(updates)
            except StopIteration as end:
                return end.value

    def get_or_stream(
        self, key: Hashable, work: Callable[[], Generator[Update, None, Value]], size: Callable[[Value], int]
    ) -> Generator[Update, None, Value]:
        """`get_or_compute` for work that yields updates and returns its value: `value = yield from ...`.

        A caller who joins late or reads slowly skips to the newest update, so each update must stand by itself.
        """
        while True:
            with self._lock:
                if (value := self.get(key)) is not None:
                    return value
                if (shared := self._running.get(key)) is None:
                    shared = self._running[key] = _SharedWork(self._run_and_store(key, work, size))
            try:
                return (yield from shared.follow())
            except JobCancelled:
                current_requesters().check()  # Otherwise this caller joined just as the last of the others left.

    def put(self, key: Hashable, value: Value, nbytes: int) -> None:
        with self._lock:
            self._remove(key)
            if nbytes <= self.budget:
                self._entries[key] = value, nbytes
                self.nbytes += nbytes
            while self.nbytes > self.budget:
                self._remove(next(iter(self._entries)))

    def pop(self, key: Hashable) -> Value | None:
        with self._lock:
            return self._remove(key)

    def items(self) -> list[tuple[Hashable, Value]]:
        with self._lock:
            return [(key, value) for key, (value, _) in self._entries.items()]

    def _remove(self, key: Hashable) -> Value | None:
        value, nbytes = self._entries.pop(key, (None, 0))
        self.nbytes -= nbytes
        return value

    def _run_and_store(
        self, key: Hashable, work: Callable[[], Generator[Update, None, Value]], size: Callable[[Value], int]
    ) -> Generator[Update, None, Value]:
        try:
            value = yield from work()
            self.put(key, value, size(value))
        except (Exception, JobCancelled):
            self._finish(key)
            raise
        self._finish(key)
        return value

    def _finish(self, key: Hashable) -> None:
        with self._lock:
            self._running.pop(key, None)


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

    def follow(self) -> Generator[Update, None, Value]:
        seen, reader = 0, current_requesters()
        with self._joining:
            self._readers.members += (reader,)
        while True:
            with self._turn():
                if seen == self._count and self._result is None and self._error is None:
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
