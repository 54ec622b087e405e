"""Decoding many texts together, on one model or on several in step. Sweeps, sets of prompts and Search's grid run here.

Only the jobs in the batch hold KV state and logits, so memory does not grow with the number of prompts.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Generic, Protocol, TypeVar

from playground.decoding.batch_readers import (
    BatchReader,
    ContextReader,
    PromptReader,
    RaggedReader,
    Rows,
    ServerReader,
    Text,
)
from playground.decoding.prompt import Prompt
from playground.models import Model
from playground.models.runtime.ragged_batch import RaggedBatch, ragged_row_bytes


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
class Lane:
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
        lanes: Sequence[Lane],
        jobs_of: Callable[[int, Sequence[Model]], Iterable[Job]],
        jobs_per_case: int,
        new_tokens: int,
        limit: BatchLimit | None = None,
    ) -> None:
        """`jobs_of(case, models)` makes a case's jobs when the batch has room for them."""
        self._lanes, self._jobs_of, self._jobs_per_case = lanes, jobs_of, jobs_per_case
        self._new_tokens, self._limit = new_tokens, limit or BatchLimit()
        self._cases = range(len(lanes[0].prompts))
        self._done, self._live_steps = 0, 0
        #: The case that is being run, if cases are run one at a time.
        self.case: int | None = None

    @property
    def fraction(self) -> float:
        """How much of the work is done."""
        return (self._done + self._live_steps / self._new_tokens) / (len(self._cases) * self._jobs_per_case)

    def __iter__(self) -> Iterator[list[Job]]:
        is_ragged = len(self._cases) > 1 and all(
            ragged_row_bytes(lane.model, self._length(lane, self._cases)) for lane in self._lanes
        )
        for jobs in self._cases_together() if is_ragged else self._case_by_case():
            self._done += sum(job.is_done for job in jobs)
            self._live_steps = sum(job.steps for job in jobs if not job.is_done)
            yield jobs

    def _length(self, lane: Lane, cases: Iterable[int]) -> int:
        """The longest text that these cases can come to."""
        return min(max(len(lane.prompts[case].ids) for case in cases) + self._new_tokens, lane.model.context_length)

    def _cases_together(self) -> Iterator[list[Job]]:
        models = [lane.model for lane in self._lanes]
        prompt_readers = list(map(PromptReader, models))
        for cases in self._of_like_length():
            width = min(self._limit.jobs, len(cases) * self._jobs_per_case)
            for lane in self._lanes:
                row_bytes = ragged_row_bytes(lane.model, self._length(lane, cases)) or 1
                width = max(1, min(width, self._limit.kv_bytes_for(lane.model) // row_bytes))
            readers = [
                RaggedReader(prompts, RaggedBatch(lane.model, width * lane.texts_per_job, self._length(lane, cases)))
                for lane, prompts in zip(self._lanes, prompt_readers, strict=True)
            ]
            yield from _stepped(readers, (job for case in cases for job in self._jobs_of(case, models)), width)
            del readers  # Before the next buffers are made.

    def _of_like_length(self) -> Iterator[list[int]]:
        """Groups of cases, shortest first, since every row of a batch takes the room of the longest.

        Within a group, prompts that start alike follow each other.
        """
        lane = self._lanes[0]
        groups: list[list[int]] = []
        longest = 0
        for length, case in sorted(((self._length(lane, [case]), case) for case in self._cases), reverse=True):
            if not groups or 3 * length < longest:
                groups.append([])
                longest = length
            groups[-1].append(case)
        for group in reversed(groups):
            yield sorted(group, key=lambda case: lane.prompts[case].ids)

    def _case_by_case(self) -> Iterator[list[Job]]:
        """In the order given. Only a case's own jobs share a batch, and they start together to stay equally long."""
        models: list[Model] = []
        for case in self._cases:
            self.case = case
            # An encoder-decoder is another model for each source.
            if (bound := [lane.prompts[case].bind(lane.model) for lane in self._lanes]) != models:
                models, prompt_readers = bound, [None if model.is_remote else PromptReader(model) for model in bound]
            sizes = (
                prompts.context.batch_size(self._length(lane, [case])) if prompts else 1
                for lane, prompts in zip(self._lanes, prompt_readers, strict=True)
            )
            width, jobs = min(self._limit.jobs, *sizes), iter(self._jobs_of(case, models))
            while together := list(islice(jobs, width)):
                readers: list[BatchReader] = [
                    ContextReader(prompts) if prompts else ServerReader(model)
                    for model, prompts in zip(models, prompt_readers, strict=True)
                ]
                yield from _stepped(readers, iter(together), width)


def _stepped(readers: Sequence[BatchReader], waiting: Iterator[Job], width: int) -> Iterator[list[Job]]:
    """A job that ends gives its place to the next that waits."""
    live: list[Job] = []
    while live := live + list(islice(waiting, width - len(live))):
        wanted = [job.wanted() for job in live]
        rows = [
            reader.read(dict.fromkeys(text for texts in wanted for text in texts[place]))
            for place, reader in enumerate(readers)
        ]
        for job in live:
            job.advance(rows)
        yield live
        live = [job for job in live if not job.is_done]
