"""Computing the next step before the click. The seed fixes the next token, so an idle server knows what to compute."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from playground.jobs import Job, JobCancelled, Priority, running

#: Longer than the gap between two requests of a slider that is being dragged.
IDLE_SECONDS = 0.03


class StepAhead:
    """Runs the newest piece of work once no request is under way, and stops it in mid-pass when one arrives."""

    def __init__(self) -> None:
        self._work: Callable[[], None] | None = None
        self._requests = 0
        self._timer: asyncio.TimerHandle | None = None
        self._job: Job | None = None

    def offer(self, work: Callable[[], None]) -> None:
        self._work = work

    @contextmanager
    def request(self) -> Iterator[None]:
        """Put this around every request, on the event loop."""
        self._requests += 1
        if self._timer:
            self._timer.cancel()
        if self._job:
            self._job.cancel()
        self._timer = self._job = None
        try:
            yield
        finally:
            self._requests -= 1
            if not self._requests and self._work:
                self._timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._start, self._work)

    def _start(self, work: Callable[[], None]) -> None:
        self._job = Job(Priority.AHEAD)
        threading.Thread(target=self._run, args=(self._job, work), name="step-ahead", daemon=False).start()

    def _run(self, job: Job, work: Callable[[], None]) -> None:
        # If the model fails, it will fail again for the click, which reports it.
        with running(job), suppress(Exception, JobCancelled):
            work()
        if not job.is_cancelled and self._work is work:
            self._work = None
