"""Sharing a few cores fairly. Each kind of work has its own threads, so a slider never waits behind a model call."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from playground.ui.server.errors import BusyError


class WorkerPool:
    """Runs `workers` jobs at once, in order of arrival. When `max_waiting` more are queued, it raises BusyError."""

    def __init__(self, name: str, workers: int, max_waiting: int) -> None:
        self._threads = ThreadPoolExecutor(workers, thread_name_prefix=name)
        self._places = asyncio.Semaphore(workers)
        self._room = workers + max_waiting

    @asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        if self._room == 0:
            raise BusyError
        self._room -= 1
        try:
            async with self._places:
                yield
        finally:
            self._room += 1

    def start(self, work: Callable[..., Any], *arguments: Any) -> "asyncio.Future[Any]":
        """Run `work` on one of the pool's threads. The caller must be inside `place()`."""
        return asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    async def run(self, work: Callable[..., Any], *arguments: Any) -> Any:
        async with self.place():
            return await self.start(work, *arguments)


class WorkerPools:
    def __init__(self) -> None:
        #: Arithmetic on cached logits.
        self.quick = WorkerPool("quick", workers=2, max_waiting=512)
        #: Quick routes that need the model: a step, or logits that were evicted.
        self.step = WorkerPool("step", workers=8, max_waiting=96)
        #: Searches, lessons, long prompts and uploads. Few workers, to bound their memory and share of the model.
        self.long = WorkerPool("long", workers=4, max_waiting=96)
