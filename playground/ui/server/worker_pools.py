"""The threads that requests run on. Each kind of work has its own, so a slider never waits behind a model call.

A job that waits for the model costs only a sleeping thread, so there are many threads, and the model's scheduler sees
every waiting step. A `CoreGate` keeps them from all computing at once.
"""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any

from playground.jobs import Job, JobCancelled, running
from playground.ui.server.errors import BusyError


@dataclass(eq=False)
class _Entrant:
    job: Job
    #: It was paused, and may hold something that the running jobs wait for.
    is_resuming: bool
    admitted: threading.Event = field(default_factory=threading.Event)


class CoreGate:
    """Lets jobs compute one at a time. A batch wakes thirty at once, which would leave a slider a thirtieth of a core.

    A job that computes for longer than `slice_seconds` no longer holds up the next, until `at_once` such jobs run.
    """

    def __init__(self, at_once: int, slice_seconds: float = 0.05) -> None:
        self._at_once, self._slice = at_once, slice_seconds
        self._lock = threading.Lock()
        self._entered: dict[Job, float] = {}
        self._waiting: list[_Entrant] = []

    @contextmanager
    def computing(self, job: Job, is_new: bool) -> Iterator[None]:
        """A new job goes to the front, since it may need nothing but the cache."""
        job.pause = lambda: self._paused(job)
        self._enter(_Entrant(job, is_resuming=False), is_new)
        try:
            yield
        finally:
            self._leave(job)

    @contextmanager
    def _paused(self, job: Job) -> Iterator[None]:
        was_inside = self._leave(job)
        try:
            yield
        finally:
            if was_inside:
                self._enter(_Entrant(job, is_resuming=True), goes_first=False)

    def _enter(self, entrant: _Entrant, goes_first: bool) -> None:
        with self._lock:
            self._waiting.insert(0 if goes_first else len(self._waiting), entrant)
            self._admit_next()
        while not entrant.admitted.wait(self._slice):
            with self._lock:
                self._admit_next()

    def _leave(self, job: Job) -> bool:
        with self._lock:
            was_inside = self._entered.pop(job, None) is not None
            self._admit_next()
            return was_inside

    def _admit_next(self) -> None:
        now = time.monotonic()
        if any(now - since < self._slice for since in self._entered.values()):
            return
        for entrant in self._waiting:
            if entrant.is_resuming or entrant.job.is_cancelled or len(self._entered) < self._at_once:
                self._waiting.remove(entrant)
                self._entered[entrant.job] = now
                entrant.admitted.set()
                return


class WorkerPool:
    """Holds `workers` jobs at once, in order of arrival. When `max_waiting` more are queued, it raises BusyError."""

    def __init__(self, name: str, workers: int, max_waiting: int, gate: CoreGate | None = None) -> None:
        self._threads = ThreadPoolExecutor(workers, thread_name_prefix=name)
        self._places = asyncio.Semaphore(workers)
        self._room = workers + max_waiting
        self._gate = gate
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
        return asyncio.get_running_loop().run_in_executor(self._threads, self._run, job, work, is_new)

    async def run(self, job: Job, work: Callable[[], Any]) -> Any:
        async with self.place(job):
            return await self.start(job, work)

    def _run(self, job: Job, work: Callable[[], Any], is_new: bool) -> Any:
        if self._gate is None:
            return work()
        with self._gate.computing(job, is_new), running(job):
            if job.is_cancelled:
                raise JobCancelled
            return work()


class WorkerPools:
    def __init__(self) -> None:
        #: Arithmetic on cached logits.
        self.quick = WorkerPool("quick", workers=2, max_waiting=512)
        #: Quick routes that need the model: a step, a part of a prompt, or logits that were evicted.
        self.step = WorkerPool("step", workers=192, max_waiting=64, gate=CoreGate(at_once=8))
        #: Searches, lessons and comparisons.
        self.long = WorkerPool("long", workers=128, max_waiting=64, gate=CoreGate(at_once=4))
        #: Few at once, since each holds its file in memory.
        self.upload = WorkerPool("upload", workers=4, max_waiting=96, gate=CoreGate(at_once=4))

    def place_of(self, job: Job) -> int:
        """The job's place in whichever line it waits in, from 1, or else 0."""
        return job.place or max(pool.place_of(job) for pool in (self.step, self.long, self.upload))
