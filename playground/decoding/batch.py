"""Decoding many texts together, on one model or on several in step. Sweeps, sets of prompts and Search's grid run here.

Only the jobs in the batch hold KV state and logits, so memory does not grow with the number of prompts.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Generic, Protocol, TypeVar

from playground.decoding.prompt import Prompt
from playground.lazy import lazy
from playground.models import Model
from playground.models.readers import (
    BatchReader,
    ContextReader,
    PromptReader,
    RaggedReader,
    Rows,
    ServerReader,
    Text,
    ragged_row_bytes,
)


class BatchJob(Protocol):
    """Work on one prompt that needs logits again and again, such as writing a text."""

    @property
    def is_done(self) -> bool: ...

    @property
    def steps(self) -> int:
        """How many times it has advanced."""

    def wanted(self) -> Sequence[Sequence[Text]]:
        """For each model, the texts whose next logits it needs."""

    def advance(self, rows: Sequence[Rows]) -> None:
        """Take one step. For each model, `rows` has at least what was wanted."""


Job = TypeVar("Job", bound=BatchJob)


@dataclass(frozen=True)
class BatchLimit:
    #: With more jobs than this, a step's time is nearly all arithmetic, which a batch does not save.
    jobs: int = 64
    #: The KV state of one text for each job. None is 384 MB, or half the size of the weights if that is more.
    kv_bytes: int | None = None

    def kv_bytes_for(self, model: Model) -> int:
        return self.kv_bytes or max(384 * 2**20, model.info.nbytes // 2)


@dataclass(frozen=True)
class Workload:
    """One model's part of the work."""

    model: Model
    #: One for each case.
    prompts: Sequence[Prompt]
    #: The most texts that a job wants from this model at once.
    texts_per_job: int = 1


class BatchRun(Generic[Job]):
    """Iterate over it to run the jobs. After each step it yields those that took the step, and some may be done."""

    def __init__(
        self,
        workloads: Sequence[Workload],
        jobs_of: Callable[[int, Sequence[Model]], Iterable[Job]],
        jobs_per_case: int,
        new_tokens: int,
        limit: BatchLimit | None = None,
    ) -> None:
        """`jobs_of(case, models)` makes a case's jobs when the batch has room for them."""
        self._workloads, self._jobs_of, self._jobs_per_case = workloads, jobs_of, jobs_per_case
        self._new_tokens, self._limit = new_tokens, limit or BatchLimit()
        self._cases = range(len(workloads[0].prompts))
        self._done, self._live_steps = 0, 0
        #: The case that is being run, if cases are run one at a time.
        self.case: int | None = None

    @property
    def fraction(self) -> float:
        """How much of the work is done."""
        return (self._done + self._live_steps / self._new_tokens) / (len(self._cases) * self._jobs_per_case)

    def __iter__(self) -> Iterator[list[Job]]:
        for jobs in self._steps():
            self._done += sum(job.is_done for job in jobs)
            self._live_steps = sum(job.steps for job in jobs if not job.is_done)
            yield jobs

    def _steps(self) -> Iterator[list[Job]]:
        models: list[Model] = []
        for cases in self._of_like_length() if self._mixes_cases else ([case] for case in self._cases):
            self.case = None if self._mixes_cases else cases[0]
            # An encoder-decoder is another model for each source.
            if (bound := [workload.prompts[cases[0]].bind(workload.model) for workload in self._workloads]) != models:
                models, prompts = bound, list(map(PromptReader, bound))
            lengths = [self._length(workload, cases) for workload in self._workloads]
            width = min(self._limit.jobs, len(cases) * self._jobs_per_case, *map(self._room, models, lengths))
            rows = [width * workload.texts_per_job for workload in self._workloads]
            jobs = (job for case in cases for job in self._jobs_of(case, models))
            yield from self._stepped(list(map(self._reader, prompts, rows, lengths)), jobs, width)

    @lazy
    def _mixes_cases(self) -> bool:
        """Cases share a batch if some model can step them together, and every other can hold several meanwhile."""
        if len(self._cases) == 1 or any(workload.model.needs_source for workload in self._workloads):
            return False
        longest = [(workload.model, self._length(workload, self._cases)) for workload in self._workloads]
        others = [each for each in longest if not ragged_row_bytes(*each)]
        return len(others) < len(longest) and all(_context_rows(*each) > 1 for each in others)

    def _room(self, model: Model, length: int) -> int:
        """How many texts of this length the model may hold at once."""
        if self._mixes_cases and (row_bytes := ragged_row_bytes(model, length)):
            return max(1, self._limit.kv_bytes_for(model) // row_bytes)
        return _context_rows(model, length)

    def _reader(self, prompts: PromptReader, rows: int, length: int) -> BatchReader:
        if self._mixes_cases and ragged_row_bytes(prompts.model, length):
            return RaggedReader(prompts, rows, length)
        return ContextReader(prompts) if prompts.model.can("logits") else ServerReader(prompts.model)

    def _length(self, workload: Workload, cases: Iterable[int]) -> int:
        """The longest text that these cases can come to."""
        return min(
            max(len(workload.prompts[case].ids) for case in cases) + self._new_tokens, workload.model.context_length
        )

    def _of_like_length(self) -> Iterator[list[int]]:
        """Groups of cases, shortest first, since every row of a batch takes the room of the longest.

        Within a group, prompts that start alike follow each other.
        """
        workload = self._workloads[0]
        groups: list[list[int]] = []
        longest = 0
        for length, case in sorted(((self._length(workload, [case]), case) for case in self._cases), reverse=True):
            if not groups or 3 * length < longest:
                groups.append([])
                longest = length
            groups[-1].append(case)
        for group in reversed(groups):
            yield sorted(group, key=lambda case: workload.prompts[case].ids)

    def _stepped(self, readers: Sequence[BatchReader], waiting: Iterator[Job], width: int) -> Iterator[list[Job]]:
        """A job that ends gives its place to the next. But one case's jobs start together, to stay equally long."""
        live: list[Job] = []
        while live := live + list(islice(waiting, width - len(live) if self._mixes_cases or not live else 0)):
            wanted = [job.wanted() for job in live]
            rows = [
                reader.read(dict.fromkeys(text for texts in wanted for text in texts[place]))
                for place, reader in enumerate(readers)
            ]
            for job in live:
                job.advance(rows)
            yield live
            live = [job for job in live if not job.is_done]


def _context_rows(model: Model, length: int) -> int:
    """A server keeps one text's KV state, and would read each prompt again if requests took turns."""
    return model.start().batch_size(length) if model.can("logits") else 1
