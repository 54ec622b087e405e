"""A model's queue on a server, where each forward pass belongs to a visitor's job."""

from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

from playground.jobs import Job, Priority, current_job
from playground.models.runtime.graph import ForwardCall
from playground.models.runtime.in_place_kv_cache import InPlaceKVCache
from playground.models.runtime.kv_cache import KVCache
from playground.models.runtime.onnx_adapter import StopSwitch
from playground.models.runtime.pass_queue import PassQueue
from playground.models.runtime.session import Array
from playground.serving.scheduling.admission import LONG_PROMPT, KVBudget, PromptLine
from playground.serving.scheduling.batching import BatchBuffer, RaggedStep
from playground.serving.scheduling.scheduler import Scheduler


class SharedQueue(PassQueue):
    def __init__(self, bare: PassQueue) -> None:
        """`bare` is the model's own queue, which a notebook that launched the page goes on using."""
        self._bare = bare
        self.scheduler, self.prompt_line = Scheduler(), PromptLine()
        self._kv_budget, self._batch_buffer = KVBudget(), BatchBuffer()

    @contextmanager
    def hold(self) -> Iterator[None]:
        with self.scheduler.hold(), self._bare.hold():
            yield

    def advance(self, state: KVCache, call: ForwardCall) -> list[Array]:
        job, is_step = current_job(), 0 < state.length == call.ids.shape[1] - 1
        if job and job.priority == Priority.AHEAD:
            call = replace(call, stop=_stopped_with(job))
        if job and job.may_batch and is_step and isinstance(state, InPlaceKVCache) and state.takes_ragged_batch:
            return self.scheduler.run(RaggedStep(state, call, self._batch_buffer, self._bare))
        return super().advance(state, call)

    def prompt_turn(self, text: Hashable, unread: int, is_last_part: bool = True) -> AbstractContextManager[None]:
        is_long = unread > LONG_PROMPT or text in self.prompt_line
        return self.prompt_line.turn(text, is_last_part) if is_long else nullcontext()

    def reserve(self, context: object, nbytes: int) -> None:
        self._kv_budget.reserve(context, nbytes)


def _stopped_with(job: Job) -> StopSwitch:
    """A pass that is run ahead of time stops as soon as its job is cancelled."""
    switch = StopSwitch()
    job.interrupt = switch.stop
    if job.is_cancelled:
        switch.stop()
    return switch
