"""Which of a server's jobs computes next.

Python runs one thread at a time, and changes threads at nearly every numpy call. Two jobs side by side therefore take
far longer than one after the other, and the thirty that a batch wakes would leave a slider a thirtieth of a core.
"""

import bisect
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from playground.jobs import Job


@dataclass(frozen=True, eq=False)
class Lane:
    """One kind of job. Times are in seconds."""

    #: The most that compute side by side, when each takes longer than `patience`.
    at_once: int
    #: A job lets more urgent ones pass for this long, and then keeps its place. So none waits for ever.
    gives_way: float = 0.0
    #: The same for its first turn, in which it may need nothing but the cache.
    gives_way_at_first: float = 0.0
    #: How long it waits for a job that is computing, before it starts beside that one.
    patience: float = 0.05

    def due(self, is_new: bool) -> float:
        """The time from which a job that is ready now keeps its place."""
        return time.monotonic() + (self.gives_way_at_first if is_new else self.gives_way)


@dataclass(eq=False)
class _Entrant:
    job: Job
    lane: Lane
    due: float
    #: It was paused, and may hold something that the running jobs wait for.
    is_resuming: bool
    admitted: threading.Event = field(default_factory=threading.Event)


class CoreGate:
    """Lets jobs compute one at a time, whichever is due first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entered: dict[Job, tuple[Lane, float]] = {}
        self._waiting: list[_Entrant] = []

    @contextmanager
    def computing(self, job: Job, lane: Lane, due: float) -> Iterator[None]:
        job.pause = lambda: self._paused(job, lane)
        self._enter(_Entrant(job, lane, due, is_resuming=False))
        try:
            yield
        finally:
            self._leave(job)

    @contextmanager
    def _paused(self, job: Job, lane: Lane) -> Iterator[None]:
        was_inside = self._leave(job)
        try:
            yield
        finally:
            if was_inside:
                self._enter(_Entrant(job, lane, lane.due(is_new=False), is_resuming=True))

    def _enter(self, entrant: _Entrant) -> None:
        with self._lock:
            bisect.insort(self._waiting, entrant, key=lambda each: each.due)
            self._admit_next()
        while not entrant.admitted.wait(entrant.lane.patience):
            with self._lock:
                self._admit_next()

    def _leave(self, job: Job) -> bool:
        with self._lock:
            was_inside = self._entered.pop(job, None) is not None
            self._admit_next()
            return was_inside

    def _admit_next(self) -> None:
        entrant, now = next(filter(self._has_room, self._waiting), None), time.monotonic()
        if entrant and all(now - since >= entrant.lane.patience for _, since in self._entered.values()):
            self._waiting.remove(entrant)
            self._entered[entrant.job] = entrant.lane, now
            entrant.admitted.set()

    def _has_room(self, entrant: _Entrant) -> bool:
        inside = sum(lane is entrant.lane for lane, _ in self._entered.values())
        return entrant.is_resuming or entrant.job.is_cancelled or inside < entrant.lane.at_once
