"""Sharing a few cores fairly. Each kind of work has its own threads, so a slider never waits behind a model call."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from playground.ui.server.errors import BusyError


class WorkerPool:
    """At most `width` jobs at once, in order of arrival. With `line` more waiting, the next is turned away."""

    def __init__(self, name: str, width: int, line: int) -> None:
        self._threads = ThreadPoolExecutor(width, thread_name_prefix=name)
        self._places = asyncio.Semaphore(width)
        self._room = width + line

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
        """For a caller that holds a place."""
        return asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    async def run(self, work: Callable[..., Any], *arguments: Any) -> Any:
        async with self.place():
            return await self.start(work, *arguments)


class WorkerPools:
    def __init__(self) -> None:
        #: Arithmetic on kept logits.
        self.quick = WorkerPool("quick", width=2, line=512)
        #: A step, or logits that were evicted. The model takes these by turns.
        self.step = WorkerPool("step", width=8, line=96)
        #: Searches, lessons, long prompts and uploads. Its width bounds their memory, and their share of the turns.
        self.long = WorkerPool("long", width=4, line=96)
