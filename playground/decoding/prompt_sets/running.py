"""Running a prompt set: every case is checked first, and what is finished is kept if the work is stopped."""

from collections.abc import Iterator, Sequence
from typing import Protocol, TypeVar

from playground.decoding.batch import BatchRun, Job, Workload
from playground.decoding.generate import Generation
from playground.decoding.prompt import Prepare, Prompt
from playground.decoding.prompt_sets.cases import Case, PromptSet
from playground.errors import PlaygroundError
from playground.models import Model, Progress
from playground.sampling import Settings
from playground.sampling.values import Number

NEW_TOKENS = Number(1, 10_000_000, whole=True)
Result_co = TypeVar("Result_co", covariant=True)


class Work(Protocol[Result_co]):
    #: What a progress bar calls it.
    title: str

    def __iter__(self) -> Iterator[float]:
        """Do the work, and yield the fraction that is done after each step."""

    def result(self, stopped: str | None = None) -> Result_co | None:
        """Over what is finished, or None if nothing is. `stopped` is a sentence on why that is not everything."""


def workload_for(
    model: Model, prompt_set: PromptSet, settings: Sequence[Settings], prepare: Prepare, texts_per_job: int = 1
) -> Workload:
    def encoded(case: Case) -> Prompt:
        prompt = prepare(model, case.prompt)
        for each in settings:
            Generation(model, prompt, each, 1)  # It refuses a prompt that leaves no room.
        return prompt

    return Workload(model, prompt_set.map(encoded), texts_per_job)


def naming_the_line(run: BatchRun[Job], prompt_set: PromptSet) -> Iterator[list[Job]]:
    """The run's steps. An error says which case it met, where cases run one at a time."""
    try:
        yield from run
    except PlaygroundError as error:
        if run.case is None:
            raise
        raise PlaygroundError(f"Line {prompt_set.cases[run.case].line}: {error}") from None


def finish(work: Work[Result_co], progress: Progress | None) -> Result_co:
    """After Ctrl+C or an error, the exception has a `result`: what was finished, or None."""
    try:
        for fraction in work:
            if progress:
                progress(work.title, fraction)
    except (KeyboardInterrupt, PlaygroundError) as error:
        reason = str(error) if isinstance(error, PlaygroundError) else "It was interrupted."
        vars(error)["result"] = work.result(reason)
        raise
    result = work.result()
    assert result is not None
    return result
