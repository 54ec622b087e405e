"""What a job waits for before it may ask the scheduler: room for its KV state, or its turn to read a long prompt."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from playground.serving.jobs import Priority, Requesters, current_job, current_requesters, paused

#: More unread tokens than this are a long prompt.
LONG_PROMPT = 128
#: Bytes of KV state that the long jobs of one model hold at once.
RUNNING_BYTES = 256 * 2**20
# A cancelled job, a dropped context and an expired turn give no signal, so whoever waits looks again this often.
_POLL_SECONDS = 0.1


@dataclass(eq=False)
class _LongPrompt:
    #: The requests that are now waiting for this text or reading it.
    requests: int = 0
    left_at: float = 0.0


class PrefillQueue:
    """One long prompt holds the prefill slot at a time. Side by side, all would finish last, and evict each other.

    The page reads a text in many requests, so a text keeps the slot for `grace_seconds` between two of them.
    """

    def __init__(self, grace_seconds: float = 1.0, clock: Callable[[], float] = time.monotonic) -> None:
        self._grace_seconds, self._clock = grace_seconds, clock
        self._changed = threading.Condition()
        self._texts: dict[Hashable, _LongPrompt] = {}

    def __contains__(self, text: Hashable) -> bool:
        return text in self._texts

    @contextmanager
    def turn(self, text: Hashable, is_last_part: bool = True) -> Iterator[None]:
        """Wait until every earlier text has been read. Reading it is a long job, even if a click asked for it."""
        job, requesters = current_job(), current_requesters()
        if job is None or job.holds_prefill_slot:
            yield
            return
        with self._changed:
            prompt = self._texts.setdefault(text, _LongPrompt())
            prompt.requests += 1
        priority, comes_back = job.priority, False
        try:
            with paused(), self._changed:
                _wait(self._changed, requesters, lambda: self._place_of(text))
            job.priority, job.holds_prefill_slot = Priority.LONG, True
            yield
            comes_back = not is_last_part and not requesters.are_cancelled
        finally:
            job.priority, job.holds_prefill_slot = priority, False
            with self._changed:
                prompt.requests, prompt.left_at = prompt.requests - 1, self._clock()
                if not comes_back and not prompt.requests:
                    del self._texts[text]
                    self._changed.notify_all()

    def _place_of(self, text: Hashable) -> int:
        too_early = self._clock() - self._grace_seconds
        self._texts = {key: each for key, each in self._texts.items() if each.requests or each.left_at > too_early}
        return list(self._texts).index(text)


class KVBudget:
    """Holds back long jobs while the contexts of those that run would take more than `nbytes`.

    New jobs may fill two thirds of it, which leaves the others room to grow. The oldest job is never held back, so
    one always finishes, and a job that is larger than the whole budget runs too.
    """

    def __init__(self, nbytes: int = RUNNING_BYTES) -> None:
        self._nbytes = nbytes
        self._changed = threading.Condition()
        self._reserved: WeakKeyDictionary[object, tuple[Requesters, int]] = WeakKeyDictionary()
        self._waiting: list[Requesters] = []

    def reserve(self, context: object, nbytes: int) -> None:
        """Wait until there is room for `context` to grow to `nbytes`. It lasts until the context or its job is gone."""
        job, requesters = current_job(), current_requesters()
        # Whoever is reading a long prompt must not wait here, since the oldest job may be waiting to read next.
        if job is None or job.priority != Priority.LONG or job.holds_prefill_slot:
            return
        with self._changed:
            owner, held = self._reserved.get(context, (None, 0))
            if owner and not owner.are_cancelled and nbytes <= held:
                return
        with paused(), self._changed:
            self._waiting.append(requesters)
            try:
                _wait(self._changed, requesters, lambda: self._place_of(requesters, context, nbytes))
                self._reserved[context] = requesters, nbytes
            finally:
                self._waiting.remove(requesters)

    def _place_of(self, requesters: Requesters, context: object, nbytes: int) -> int:
        for key in [key for key, (owner, _) in self._reserved.items() if owner.are_cancelled]:
            del self._reserved[key]
        jobs, held = set(requesters.jobs), list(self._reserved.items())
        is_own = [not jobs.isdisjoint(owner.jobs) for _, (owner, _) in held]
        # A click that has joined this work must not be held back with it.
        if not held or is_own[0] or requesters.priority == Priority.CLICK:
            return 0
        total = nbytes + sum(size for key, (_, size) in held if key is not context)
        ahead = self._waiting.index(requesters)
        has_room = total <= self._nbytes if any(is_own) else not ahead and total <= self._nbytes * 2 // 3
        return 0 if has_room else ahead + 1


def _wait(changed: threading.Condition, requesters: Requesters, place: Callable[[], int]) -> None:
    """Until `place()` is 0. The requesters are told their place meanwhile."""
    has_waited = False
    try:
        while number := place():
            requesters.check()
            requesters.set_place(number)
            has_waited = True
            changed.wait(_POLL_SECONDS)
    finally:
        if has_waited:
            requesters.set_place(0)
            changed.notify_all()
