"""The threads that requests run on. Each kind of work has its own, so a slider never waits behind a model call.

A job that waits for the model costs only a sleeping thread, so there are many threads, and the model's scheduler sees
every waiting step. A `CoreGate` keeps them from all computing at once.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from playground.jobs import Job, JobCancelled, running
from playground.serving.core_gate import CoreGate, Lane
from playground.ui.errors import BusyError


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
