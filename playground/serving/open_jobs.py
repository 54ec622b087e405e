"""The requests that a server is working on."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from playground.jobs import Job, JobCancelled
from playground.ui.errors import StoppingError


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
                raise StoppingError
            self._pages[job] = page
        try:
            yield
        except JobCancelled:
            raise StoppingError from None  # If the visitor has left instead, nobody reads it.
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
