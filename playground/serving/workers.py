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

from playground.serving.jobs import BUSY, Job, JobCancelled, running
from playground.ui.errors import RequestError


@dataclass(frozen=True, eq=False)
class JobKind:
    """One kind of job. Times are in seconds."""

    #: The most that compute side by side, when each takes longer than `time_slice`.
    at_once: int
    #: More urgent jobs may overtake it for this long, and then it keeps its place. So none waits for ever.
    delay: float = 0.0
    #: The same for its first turn, in which it may need nothing but the cache.
    first_delay: float = 0.0
    #: How long it waits for a job that is computing, before it starts beside that one.
    time_slice: float = 0.05

    def due(self, is_new: bool) -> float:
        """The time from which a job that is ready now keeps its place."""
        return time.monotonic() + (self.first_delay if is_new else self.delay)


@dataclass(eq=False)
class _WaitingJob:
    job: Job
    kind: JobKind
    due: float
    #: It was paused, and may hold something that the running jobs wait for.
    is_resuming: bool
    admitted: threading.Event = field(default_factory=threading.Event)


class CoreGate:
    """Lets jobs compute one at a time, whichever is due first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entered: dict[Job, tuple[JobKind, float]] = {}
        self._waiting: list[_WaitingJob] = []

    @contextmanager
    def computing(self, job: Job, kind: JobKind, due: float) -> Iterator[None]:
        job.pause = lambda: self._paused(job, kind)
        self._enter(_WaitingJob(job, kind, due, is_resuming=False))
        try:
            yield
        finally:
            self._leave(job)

    @contextmanager
    def _paused(self, job: Job, kind: JobKind) -> Iterator[None]:
        was_inside = self._leave(job)
        try:
            yield
        finally:
            if was_inside:
                self._enter(_WaitingJob(job, kind, kind.due(is_new=False), is_resuming=True))

    def _enter(self, waiter: _WaitingJob) -> None:
        with self._lock:
            bisect.insort(self._waiting, waiter, key=lambda each: each.due)
            self._admit_next()
        while not waiter.admitted.wait(waiter.kind.time_slice):
            with self._lock:
                self._admit_next()

    def _leave(self, job: Job) -> bool:
        with self._lock:
            was_inside = self._entered.pop(job, None) is not None
            self._admit_next()
            return was_inside

    def _admit_next(self) -> None:
        waiter, now = next(filter(self._has_room, self._waiting), None), time.monotonic()
        if waiter and all(now - since >= waiter.kind.time_slice for _, since in self._entered.values()):
            self._waiting.remove(waiter)
            self._entered[waiter.job] = waiter.kind, now
            waiter.admitted.set()

    def _has_room(self, waiter: _WaitingJob) -> bool:
        inside = sum(kind is waiter.kind for kind, _ in self._entered.values())
        return waiter.is_resuming or waiter.job.is_cancelled or inside < waiter.kind.at_once


class WorkerPool:
    """Holds `workers` jobs at once, in order of arrival. When `max_waiting` more are queued, it is busy.

    Each job has a thread of its own, unless there are fewer `threads`. That suits jobs that never wait.
    """

    def __init__(
        self, name: str, workers: int, max_waiting: int, gate: CoreGate, kind: JobKind, threads: int = 0
    ) -> None:
        self._threads = ThreadPoolExecutor(threads or workers, thread_name_prefix=name)
        self._places = asyncio.Semaphore(workers)
        self._room = workers + max_waiting
        self._gate, self._kind = gate, kind
        self._waiting: list[Job] = []

    def place_of(self, job: Job) -> int:
        """From 1, or 0 if the job is not waiting for a place here."""
        return self._waiting.index(job) + 1 if job in self._waiting else 0

    @asynccontextmanager
    async def place(self, job: Job) -> AsyncIterator[None]:
        if self._room == 0:
            raise RequestError(BUSY, "busy")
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
        return asyncio.get_running_loop().run_in_executor(self._threads, self._run, job, work, self._kind.due(is_new))

    async def run(self, job: Job, work: Callable[[], Any]) -> Any:
        async with self.place(job):
            return await self.start(job, work)

    def _run(self, job: Job, work: Callable[[], Any], due: float) -> Any:
        with self._gate.computing(job, self._kind, due), running(job):
            if job.is_cancelled:
                raise JobCancelled
            return work()


class WorkerPools:
    def __init__(self) -> None:
        gate = CoreGate()
        clicks = JobKind(at_once=8, delay=0.1, first_delay=0.05)
        long_jobs = JobKind(at_once=4, delay=0.5, first_delay=0.05)
        uploads = replace(long_jobs)  # A kind of their own, so that slow files do not use up the long jobs' places.
        sliders = JobKind(at_once=2, time_slice=0.01)
        #: Arithmetic on cached logits.
        self.quick = WorkerPool("quick", workers=512, max_waiting=0, gate=gate, kind=sliders, threads=2)
        #: What needs the model for a moment: a step, a part of a prompt, or a slider whose logits were evicted.
        self.step = WorkerPool("step", workers=192, max_waiting=64, gate=gate, kind=clicks)
        #: Searches, lessons and comparisons.
        self.long = WorkerPool("long", workers=128, max_waiting=64, gate=gate, kind=long_jobs)
        #: Few at once, since each holds its file in memory.
        self.upload = WorkerPool("upload", workers=4, max_waiting=96, gate=gate, kind=uploads)

    def place_of(self, job: Job) -> int:
        """The job's place in whichever queue it waits in, from 1, or else 0."""
        return job.place or max(pool.place_of(job) for pool in (self.step, self.long, self.upload))
