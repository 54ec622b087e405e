"""A cache that is bounded in bytes."""

import threading
from collections.abc import Callable, Generator, Hashable
from operator import itemgetter
from typing import Generic, TypeVar

import cachetools

MEGABYTE = 2**20

Value = TypeVar("Value")
Update = TypeVar("Update")


class LRUCache(Generic[Value]):
    """Forgets what was used longest ago to stay within `budget` bytes. Threads may share it."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._entries: cachetools.LRUCache[Hashable, tuple[Value, int]] = cachetools.LRUCache(budget, itemgetter(1))
        self._lock = threading.RLock()

    @property
    def nbytes(self) -> int:
        return int(self._entries.currsize)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            return self._entries[key][0] if key in self._entries else None

    def put(self, key: Hashable, value: Value, nbytes: int) -> None:
        """A value that is larger than the whole budget is not kept."""
        with self._lock:
            self._entries.pop(key, None)
            if nbytes <= self.budget:
                self._entries[key] = value, nbytes

    def pop(self, key: Hashable) -> Value | None:
        with self._lock:
            return self._entries.pop(key)[0] if key in self._entries else None

    def items(self) -> list[tuple[Hashable, Value]]:
        """In the order in which they were put. Listing them does not count as using them."""
        with self._lock:
            return [(key, cachetools.Cache.__getitem__(self._entries, key)[0]) for key in list(self._entries)]

    def get_or_compute(
        self,
        key: Hashable,
        compute: Callable[[], Value],
        size: Callable[[Value], int],
        will_wait: Callable[[], None] | None = None,
    ) -> Value:
        """The cached value, or else `compute()`.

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

        Each update must stand by itself, since a server may skip some.
        """
        if (value := self.get(key)) is None:
            value = yield from work()
            self.put(key, value, size(value))
        return value
