"""Running long work to its end, and keeping what it has finished if it is stopped."""

from collections.abc import Iterator
from typing import Any, Protocol, TypeVar

from playground.decoding.batch import BatchRun, Job
from playground.decoding.prompt_sets.cases import PromptSet
from playground.errors import PlaygroundError
from playground.models import Progress

Result_co = TypeVar("Result_co", covariant=True)


class Work(Protocol[Result_co]):
    #: What a progress bar calls it.
    title: str

    def __iter__(self) -> Iterator[float]:
        """Do the work, and yield the fraction that is done after each step."""

    def result(self, stopped: str | None = None) -> Result_co | None:
        """Over what is finished, or None if nothing is. `stopped` is a sentence on why that is not everything."""


class Stopped(BaseException):
    """Work ended early. `result` covers what was finished until then."""

    def __init__(self, message: str, result: Any) -> None:
        super().__init__(message)
        self.result = result


class StoppedError(Stopped, PlaygroundError):
    pass


class Interrupted(Stopped, KeyboardInterrupt):
    pass


def naming_the_line(run: BatchRun[Job], prompt_set: PromptSet) -> Iterator[list[Job]]:
    """The run's steps. An error says which case it met, where cases run one at a time."""
    try:
        yield from run
    except PlaygroundError as error:
        if run.case is None:
            raise
        raise PlaygroundError(f"Line {prompt_set.cases[run.case].line}: {error}") from None


def finish(work: Work[Result_co], progress: Progress | None) -> Result_co:
    try:
        for fraction in work:
            if progress:
                progress(work.title, fraction)
    except (KeyboardInterrupt, PlaygroundError) as error:
        is_error = isinstance(error, PlaygroundError)
        reason = str(error) if is_error else "It was interrupted."
        if (partial := work.result(reason)) is None:
            raise
        raise (StoppedError if is_error else Interrupted)(reason, partial) from None
    result = work.result()
    assert result is not None
    return result
