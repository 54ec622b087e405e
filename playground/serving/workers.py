"""The threads that requests run on, and which of them computes next.

Each kind of work has its own pool, so a slider never waits behind a model call. A job that waits for the model costs
only a sleeping thread, so there are many threads, and the model's scheduler sees every waiting step.

Python runs one thread at a time, and changes threads at nearly every numpy call. Two jobs side by side therefore take
far longer than one after the other, and the thirty that a batch wakes would leave a slider a thirtieth of a core. So
all pools share one `CoreGate`.
"""

import asyncio
import bisect
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from playground.serving.errors import BusyError
from playground.serving.jobs import Job, JobCancelled, running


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


class WorkerPool:
    """Holds `workers` jobs at once, in order of arrival. When `max_waiting` more are queued, it raises BusyError.

    Each job has a thread of its own, unless there are fewer `threads`. That suits jobs that never wait.
    """

    def __init__(self, name: str, workers: int, max_waiting: int, gate: CoreGate, lane: Lane, threads: int = 0) -> None:
        self._threads = ThreadPoolExecutor(threads or workers, thread_name_prefix=name)
        self._places = asyncio.Semaphore(workers)
        self._room = workers + max_waiting
        self._gate, self._lane = gate, lane
        self._waiting: list[Job] = []

    def place_of(self, job: Job) -> int:
        """From 1, or 0 if the job is not waiting for a place here."""
        return self._waiting.index(job) + 1 if job in self._waiting else 0

    @asynccontextmanager
    async def place(self, job: Job) -> AsyncIterator[None]:
        if self._room == 0:
            raise BusyError
        self._room -= 1
        self._waiting.append(job)
        try:
            async with self._places:
                self._waiting.remove(job)
                yield
        finally:
            self._room += 1
            if job in self._waiting:
                self._waiting.remove(job)

    def start(self, job: Job, work: Callable[[], Any], is_new: bool = True) -> "asyncio.Future[Any]":
        """Run `work` on one of the pool's threads. The caller must be inside `place()`."""
        return asyncio.get_running_loop().run_in_executor(self._threads, self._run, job, work, self._lane.due(is_new))

    async def run(self, job: Job, work: Callable[[], Any]) -> Any:
        async with self.place(job):
            return await self.start(job, work)

    def _run(self, job: Job, work: Callable[[], Any], due: float) -> Any:
        with self._gate.computing(job, self._lane, due), running(job):
            if job.is_cancelled:
                raise JobCancelled
            return work()


class WorkerPools:
    def __init__(self) -> None:
        gate = CoreGate()
        clicks = Lane(at_once=8, gives_way=0.1, gives_way_at_first=0.05)
        long_jobs = Lane(at_once=4, gives_way=0.5, gives_way_at_first=0.05)
        uploads = replace(long_jobs)  # A lane of their own, so that slow files do not use up the long jobs' places.
        sliders = Lane(at_once=2, patience=0.01)
        #: Arithmetic on cached logits.
        self.quick = WorkerPool("quick", workers=512, max_waiting=0, gate=gate, lane=sliders, threads=2)
        #: What needs the model for a moment: a step, a part of a prompt, or a slider whose logits were evicted.
        self.step = WorkerPool("step", workers=192, max_waiting=64, gate=gate, lane=clicks)
        #: Searches, lessons and comparisons.
        self.long = WorkerPool("long", workers=128, max_waiting=64, gate=gate, lane=long_jobs)
        #: Few at once, since each holds its file in memory.
        self.upload = WorkerPool("upload", workers=4, max_waiting=96, gate=gate, lane=uploads)

    def place_of(self, job: Job) -> int:
        """The job's place in whichever line it waits in, from 1, or else 0."""
        return job.place or max(pool.place_of(job) for pool in (self.step, self.long, self.upload))
