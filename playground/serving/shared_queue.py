"""A model's queue on a server, where each forward pass belongs to a visitor's job, and decode steps run in batches.

A step reads every weight once however many rows it has, so a row in a batch costs a fraction of a step. The graph wants
one KV buffer, so each caller's state is copied into a shared one, and the new token's entry is copied back.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from playground.models.runtime.decoder import PassQueue
from playground.models.runtime.graph import ForwardCall
from playground.models.runtime.kv_cache import InPlaceKVCache, KVCache, in_whole_blocks
from playground.models.runtime.onnx_session import StopSwitch
from playground.models.runtime.session import Array
from playground.serving.admission import LONG_PROMPT, KVBudget, PrefillQueue
from playground.serving.jobs import Job, Priority, current_job
from playground.serving.scheduler import Scheduler

#: More rows gain little, and would keep a click waiting for longer.
MAX_ROWS = 32
#: The most KV state in a batch. It bounds the buffer, and the time that copying takes.
MAX_BYTES = 96 * 2**20


class BatchBuffer:
    """Memory that each batch of a model uses again, since fresh pages cost more than the copy into them."""

    def __init__(self) -> None:
        self._bytes = np.zeros(0, np.uint8)

    def shaped(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        if not self._bytes.size:
            self._bytes = np.zeros(MAX_BYTES, np.uint8)  # The system gives it pages only as they are written.
        return self._bytes[: math.prod(shape) * dtype.itemsize].view(dtype).reshape(shape)


@dataclass(frozen=True, eq=False)
class RaggedStep:
    """One more token for each row of a cache that is not empty, on a graph that takes a length for each row."""

    state: InPlaceKVCache
    call: ForwardCall
    buffer: BatchBuffer
    queue: PassQueue

    @property
    def text(self) -> int:
        return id(self.state)  # Not the state itself, which would be kept in memory.

    def fits(self, batch: Sequence[Self]) -> bool:
        first, shapes = batch[0].call, [step.call.ids.shape for step in (*batch, self)]
        rows, longest = sum(rows for rows, _ in shapes), max(length for _, length in shapes)
        return (
            (self.call.outputs, self.call.long_rope) == (first.outputs, first.long_rope)
            and rows <= MAX_ROWS
            # Under four rows, a batch saves too little to pay for copying a full buffer.
            and max(rows, 4) * in_whole_blocks(longest) * self.state.graph.kv_bytes_per_token <= MAX_BYTES
        )

    def run_alone(self) -> list[Array]:
        return self.queue.advance(self.state, self.call)

    def run_batch(self, batch: Sequence[Self]) -> list[list[Array]]:
        edges = np.cumsum([0, *(len(step.call.ids) for step in batch)]).tolist()
        spans = [slice(start, stop) for start, stop in pairwise(edges)]
        lengths = np.concatenate([np.full(len(step.call.ids), step.call.ids.shape[1]) for step in batch])
        cache = self.buffer.shaped(self.state.buffer_shape(len(lengths), int(lengths.max())), self.state.dtype)
        for step, span in zip(batch, spans, strict=True):
            step.state.copy_into(cache[:, span])
            step.state.make_room(*step.call.ids.shape)
        tokens = np.concatenate([step.call.ids[:, -1] for step in batch])
        positions = np.concatenate([step.call.positions[:, -1] for step in batch])
        with self.queue.hold():
            outputs = self.state.step_ragged(cache, lengths, tokens, positions, self.call.outputs, self.call.long_rope)
        for step, span in zip(batch, spans, strict=True):
            step.state.append(cache[:, span, :, step.state.length])
        return [[output[span] for output in outputs] for span in spans]


class SharedQueue(PassQueue):
    def __init__(self, bare: PassQueue) -> None:
        """`bare` is the model's own queue, which a notebook that launched the page goes on using."""
        self._bare = bare
        self.scheduler, self.prefill_queue = Scheduler(), PrefillQueue()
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
        is_long = unread > LONG_PROMPT or text in self.prefill_queue
        return self.prefill_queue.turn(text, is_last_part) if is_long else nullcontext()

    def reserve(self, context: object, nbytes: int) -> None:
        self._kv_budget.reserve(context, nbytes)


def _stopped_with(job: Job) -> StopSwitch:
    """A pass that is run ahead of time stops as soon as its job is cancelled."""
    switch = StopSwitch()
    job.interrupt = switch.stop
    if job.is_cancelled:
        switch.stop()
    return switch
