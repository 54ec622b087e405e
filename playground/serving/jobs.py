"""Who a thread is working for. The server runs each request as a job, and the model's scheduler reads it from here.

Code that runs outside any job, such as `generate` in a script, is never cancelled, batched or kept waiting for memory.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from enum import IntEnum
from typing import TypeVar

from typing_extensions import TypedDict

from playground.ui.errors import RequestError

Result = TypeVar("Result")
BUSY = "The server is busy with other visitors. Try again in a moment."
_STOPPED = "The server has stopped. Nothing on this page is lost: try again when it is back."


class Priority(IntEnum):
    """The lowest goes first."""

    CLICK = 0
    LONG = 1
    #: Work that nobody has asked for yet.
    AHEAD = 2


class PlaceInLine(TypedDict):
    place: int


class JobCancelled(BaseException):
    """Nobody wants the result any more. It is no `Exception`, so that it is never reported as a fault of the model."""


class Job:
    """One request's work."""

    def __init__(self, priority: Priority, may_batch: bool = True, visitor: str | None = None) -> None:
        self.priority = priority
        #: A random name that is the same in all of one visitor's requests. A call to the API has none.
        self.visitor = visitor
        #: Its decode steps may share a forward pass with those of other jobs, which can round differently.
        self.may_batch = may_batch
        #: Its place in the queue that it waits in, from 1. It is 0 while it waits in none.
        self.place = 0
        #: True while this job holds the prefill slot: see `PrefillQueue`.
        self.holds_prefill_slot = False
        #: Gives up the job's share of the cores until the block ends. The pool that runs the job sets it.
        self.pause: Callable[[], AbstractContextManager[None]] = nullcontext
        #: The same for its place among the few API calls that run at once.
        self.release_api_slot: Callable[[], AbstractContextManager[None]] = nullcontext
        #: Stops the forward pass that is under way for the job, if one can be stopped.
        self.interrupt: Callable[[], None] | None = None
        self.is_cancelled = False

    def cancel(self) -> None:
        """Also called when the job has ended, which frees what was reserved for it."""
        self.is_cancelled = True
        if interrupt := self.interrupt:
            interrupt()


class Requesters:
    """The jobs that want one piece of work: a single job, or several that share it. None is a caller with no job."""

    def __init__(self, *members: "Job | Requesters | None") -> None:
        self.members = members

    @property
    def jobs(self) -> list[Job | None]:
        return [job for each in self.members for job in (each.jobs if isinstance(each, Requesters) else [each])]

    @property
    def priority(self) -> Priority:
        """That of the most urgent, so that a click never waits at the pace of a long job that it has joined."""
        return min((job.priority if job else Priority.LONG for job in self.jobs), default=Priority.LONG)

    @property
    def are_cancelled(self) -> bool:
        return all(job and job.is_cancelled for job in self.jobs)

    def check(self) -> None:
        if self.are_cancelled:
            raise JobCancelled

    def set_place(self, place: int) -> None:
        for job in filter(None, self.jobs):
            job.place = place


_JOB: ContextVar[Job | None] = ContextVar("job", default=None)
_REQUESTERS: ContextVar[Requesters | None] = ContextVar("requesters", default=None)


def current_job() -> Job | None:
    """The job that this thread belongs to."""
    return _JOB.get()


def current_requesters() -> Requesters:
    """Everyone who wants what this thread is computing."""
    return _REQUESTERS.get() or Requesters(_JOB.get())


@contextmanager
def running(job: Job) -> Iterator[None]:
    token = _JOB.set(job)
    try:
        yield
    finally:
        _JOB.reset(token)


@contextmanager
def on_behalf_of(requesters: Requesters) -> Iterator[None]:
    token = _REQUESTERS.set(requesters)
    try:
        yield
    finally:
        _REQUESTERS.reset(token)


def paused() -> AbstractContextManager[None]:
    """Put this around a wait for another thread, so that other jobs may use the cores meanwhile."""
    job = _JOB.get()
    return job.pause() if job else nullcontext()


@contextmanager
def waiting_for_a_processor() -> Iterator[None]:
    """`paused`, for a wait that may never end. No other job waits for this one meanwhile."""
    job = _JOB.get()
    with paused(), job.release_api_slot() if job else nullcontext():
        yield


def in_background(work: Callable[[], Result]) -> tuple[threading.Thread, Future[Result]]:
    """Start work that may never end, on a thread that belongs to no job and does not keep Python from exiting."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread, future


class OpenJobs:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._pages: dict[Job, str | None] = {}
        self._is_stopping = False

    @contextmanager
    def open(self, job: Job, page: str | None = None) -> Iterator[None]:
        """The job ends with the block. `page` is the random name that the visitor's page gives itself."""
        with self._changed:
            if self._is_stopping:
                raise RequestError(_STOPPED, "away")
            self._pages[job] = page
        try:
            yield
        except JobCancelled:
            raise RequestError(_STOPPED, "away") from None  # If the visitor has left instead, nobody reads it.
        finally:
            job.cancel()
            with self._changed:
                del self._pages[job]
                self._changed.notify_all()

    def of_page(self, page: str | None) -> list[Job]:
        with self._changed:
            return [job for job, owner in self._pages.items() if page and owner == page]

    def stop(self, seconds: float) -> None:
        """Cancel every job, refuse new ones, and wait at most `seconds` for the forward passes that are under way."""
        with self._changed:
            self._is_stopping = True
            for job in self._pages:
                job.cancel()
            self._changed.wait_for(lambda: not self._pages, seconds)
