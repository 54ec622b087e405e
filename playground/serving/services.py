"""What a handler may use on a server, where many visitors share the models and the caches."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

from playground.lessons.basics.lesson import MarkdownLesson
from playground.models import Model, Progress
from playground.models.machine import total_memory
from playground.sampling import Settings, Stage
from playground.sampling.settings import SPECS
from playground.sampling.stages.processors import Processor
from playground.sampling.values import Number, OneOf
from playground.serving.caches import SharedCache, SharedPrefixCache
from playground.serving.hosting import Hosting
from playground.serving.jobs import (
    Job,
    JobCancelled,
    OpenJobs,
    Priority,
    current_requesters,
    in_background,
    paused,
    running,
)
from playground.serving.model_pool import ModelPool
from playground.serving.processor_calls import ProcessorCalls
from playground.ui.model_list import ModelSpec
from playground.ui.services import MEMO_BYTES, SELECTED_BYTES, LoadProgress, Services, Value

# Text and lists can take any time, as a constraint's can. DRY searches the vocabulary for its breakers.
_INSTANT_SETTINGS = {name for name, spec in SPECS.items() if isinstance(spec.kind, Number | OneOf)} - {"dry_multiplier"}
#: Longer than the gap between two requests of a slider that is being dragged.
IDLE_SECONDS = 0.03
_PROGRESS_SECONDS = 0.1


class WouldWaitError(Exception):
    """A quick route has met slow work. It is run again from the start, on a thread that has the time."""


class StepAhead:
    """Computes the next step before the click. The seed fixes the next token, so an idle server knows which it is.

    The newest piece of work runs once no request is under way, and is stopped in mid-pass when one arrives.
    """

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


@dataclass(frozen=True, kw_only=True)
class SharedServices(Services):
    models: ModelPool
    cache: SharedPrefixCache
    hosting: Hosting
    processor_calls: tuple[ProcessorCalls, ...]
    ahead: StepAhead = field(default_factory=StepAhead)
    jobs: OpenJobs = field(default_factory=OpenJobs)
    may_wait: bool = True
    #: The route runs on the event loop, so it may not call code whose time is not ours to bound.
    is_instant: bool = False

    @classmethod
    def for_server(
        cls,
        hosting: Hosting,
        first: Sequence[ModelSpec],
        with_catalogue: bool = True,
        processors: Sequence[Processor] = (),
        lessons: Sequence[MarkdownLesson] = (),
    ) -> Self:
        cache = SharedPrefixCache(active_bytes=total_memory() // 8 if hosting.hosted else 0)
        calls = tuple(ProcessorCalls(each.name) for each in processors)
        offered = (each.for_visitors() if hosting.hosted else each for each in processors)
        return cls(
            hosting=hosting,
            hosted=hosting.hosted,
            limits=hosting.limits,
            models=ModelPool(hosting, first, with_catalogue, cache.forget),
            cache=cache,
            memo=SharedCache(MEMO_BYTES),
            selected=SharedCache(SELECTED_BYTES),
            processors=tuple(replace(each, caller=call.run) for each, call in zip(offered, calls, strict=True)),
            processor_calls=calls,
            lessons=tuple(lessons),
        )

    def stop(self, seconds: float) -> None:
        """End every request, and wait at most `seconds` for that."""
        for calls in self.processor_calls:
            calls.close()
        self.jobs.stop(seconds)

    def will_wait(self) -> None:
        if not self.may_wait:
            raise WouldWaitError

    def model(self, name: str) -> Model:
        model = super().model(name)
        if self.is_instant and not model.can("logits"):
            raise WouldWaitError
        return model

    def settings(self, values: dict[str, Any], extra: Sequence[Stage] = ()) -> Settings:
        if self.is_instant and not values.keys() <= _INSTANT_SETTINGS:
            raise WouldWaitError
        return super().settings(values, extra)

    def expect(self, model: Model, ids: Sequence[int]) -> None:
        if model.capabilities.in_place:  # Only such a pass can be stopped when a request arrives.
            self.ahead.offer(lambda: self.cache.read_ahead(model, ids))

    def with_progress(self, work: Callable[[Progress | None], Value]) -> Generator[LoadProgress, None, Value]:
        """Waiting holds up no other job, and ends when the visitor leaves. The work itself goes on."""
        newest: deque[LoadProgress] = deque(maxlen=1)

        def report(text: str, fraction: float | None) -> None:
            newest.append({"progress": text, "fraction": fraction})

        thread, result = in_background(lambda: work(report))
        while not result.done():
            with paused():
                thread.join(_PROGRESS_SECONDS)
            current_requesters().check()
            if newest:
                yield newest.pop()
        return result.result()
