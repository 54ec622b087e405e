"""The values that were stored last, within a number of bytes."""

import threading
from collections import OrderedDict
from typing import Generic, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class Recent(Generic[Key, Value]):
    """Threads may share it."""

    def __init__(self, budget: int) -> None:
        self._budget, self._nbytes = budget, 0
        self._entries: OrderedDict[Key, tuple[Value, int]] = OrderedDict()
        self._lock = threading.Lock()

    def __contains__(self, key: Key) -> bool:
        return key in self._entries

    def get(self, key: Key) -> Value | None:
        with self._lock:
            return self._entries[key][0] if key in self._entries else None

    def put(self, key: Key, value: Value, nbytes: int) -> None:
        with self._lock:
            self._nbytes += nbytes - self._entries.get(key, (value, 0))[1]
            self._entries[key] = value, nbytes
            self._entries.move_to_end(key)
            while self._nbytes > self._budget:
                self._nbytes -= self._entries.popitem(last=False)[1][1]
