"""A model's queue on a server: whose forward pass runs next. Clicks go first, and waiting steps run as one batch.

A step reads every weight once however many rows it has, so a row in a batch costs a fraction of a step. The graph wants
one KV buffer, so each caller's state is copied into a shared one, and the new token's entry is copied back.

Before it may ask the `Scheduler`, a job may have to wait for its turn to read a long prompt (`PrefillQueue`), or for
room for its KV state (`KVBudget`). The queue has no thread. Each caller runs its own pass when its turn comes, and the
first of a batch runs it for all.
"""

import math
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from playground.models.runtime.decoder import PassQueue
from playground.models.runtime.graph import ForwardCall
from playground.models.runtime.kv_cache import InPlaceKVCache, KVCache, in_whole_blocks
from playground.models.runtime.onnx_session import StopSwitch
from playground.models.runtime.session import Array
from playground.serving.jobs import Job, JobCancelled, Priority, Requesters, current_job, current_requesters, paused

#: More rows gain little, and would keep a click waiting for longer.
MAX_ROWS = 32
#: The most KV state in a batch. It bounds the buffer, and the time that copying takes.
MAX_BYTES = 96 * 2**20
#: A text counts as being written for this many seconds after its last step.
ACTIVE_SECONDS = 3.0
#: Seconds of waiting for each text besides one's own, so a lone visitor never waits.
WINDOW_PER_TEXT = 0.001
LONGEST_WINDOW = 0.12
#: After this many passes in a row for clicks, a long job gets one, so that a busy class cannot stop it for good.
CLICKS_IN_A_ROW = 8
#: More unread tokens than this are a long prompt.
LONG_PROMPT = 128
#: Bytes of KV state that the long jobs of one model hold at once.
RUNNING_BYTES = 256 * 2**20
# A cancelled job, a dropped context and an expired turn give no signal, so whoever waits looks again this often.
_POLL_SECONDS = 0.1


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
        """The same for every step of one text."""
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
        """The outputs of each step. If it fails, no step has been taken."""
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


class BatchingWindow:
    """How long after a pass a click's step waits for others to share the next one.

    A pass costs nearly the same for one row as for eight. Run at once, many visitors' steps keep a core busy with small
    batches, and the sliders need that core. So the window is longer the more texts are being written.

    Not thread-safe: the scheduler calls it under its lock.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        #: When each text last took a step, oldest first.
        self._steps: dict[Hashable, float] = {}
        self._pass_ended = -LONGEST_WINDOW

    def note_step(self, text: Hashable) -> None:
        now = self._clock()
        self._steps.pop(text, None)
        self._steps[text] = now
        while self._steps[oldest := next(iter(self._steps))] < now - ACTIVE_SECONDS:
            del self._steps[oldest]

    def note_end_of_pass(self) -> None:
        self._pass_ended = self._clock()

    def seconds_left(self) -> float:
        window = min((len(self._steps) - 1) * WINDOW_PER_TEXT, LONGEST_WINDOW)
        return max(self._pass_ended + window - self._clock(), 0.0)


@dataclass(eq=False)
class _Turn:
    requesters: Requesters
    step: RaggedStep | None
    #: Only a turn that has to wait has one.
    woken: threading.Event | None = None
    #: The other turns in the batch that this one runs.
    batched: list["_Turn"] = field(default_factory=list)
    outputs: list[Array] | None = None
    is_dropped: bool = False

    @property
    def is_clicked_step(self) -> bool:
        return self.step is not None and self.requesters.priority == Priority.CLICK

    def wake(self) -> None:
        if self.woken:
            self.woken.set()


class Scheduler:
    """One for each model. It serves one forward pass at a time, and callers of one kind in order of arrival."""

    def __init__(self, window: BatchingWindow | None = None) -> None:
        self._lock = threading.Lock()
        self._window = window or BatchingWindow()
        self._other_work_arrived = threading.Condition(self._lock)
        self._waiting: list[_Turn] = []
        self._running: _Turn | None = None
        self._clicks_in_a_row = 0

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def hold(self) -> AbstractContextManager[object]:
        """The model to oneself, for one forward pass."""
        return self._turn(None)

    def run(self, step: RaggedStep) -> list[Array]:
        with self._turn(step) as turn:
            if turn.step and turn.outputs is None:
                self._fill_batch(turn, step)
            if turn.batched:
                self._run_batch([turn, *turn.batched], step)
            return step.run_alone() if turn.outputs is None else turn.outputs

    def _fill_batch(self, turn: _Turn, step: RaggedStep) -> None:
        """Fill the batch that `turn` runs. It waits for more steps only while the model has nothing else to do."""
        batch = [step]
        with self._lock:
            self._add_to_batch(turn, batch)
            if turn.is_clicked_step and not self._waiting and (seconds := self._window.seconds_left()):
                self._other_work_arrived.wait(seconds)
                self._add_to_batch(turn, batch)

    def _add_to_batch(self, first: _Turn, batch: list[RaggedStep]) -> None:
        priority = first.requesters.priority
        for turn in [turn for turn in self._waiting if not turn.requesters.are_cancelled]:
            if turn.step and turn.requesters.priority == priority and turn.step.fits(batch):
                batch.append(turn.step)
                first.batched.append(turn)
                self._waiting.remove(turn)

    def _run_batch(self, turns: list[_Turn], first: RaggedStep) -> None:
        # After a failure each runs alone, so that an error reaches only the caller who caused it.
        with suppress(Exception):
            outputs = first.run_batch([turn.step for turn in turns if turn.step])
            for turn, own in zip(turns, outputs, strict=True):
                turn.outputs = own

    @contextmanager
    def _turn(self, step: RaggedStep | None) -> Iterator[_Turn]:
        turn = _Turn(current_requesters(), step)
        with paused():
            try:
                self._join(turn)
                if turn.woken:
                    turn.woken.wait()
                if turn.is_dropped:
                    raise JobCancelled
                yield turn
            finally:
                self._leave(turn)

    def _join(self, turn: _Turn) -> None:
        with self._lock:
            if turn.step and turn.is_clicked_step:
                self._window.note_step(turn.step.text)
            else:
                self._other_work_arrived.notify()
            if self._running is None:
                self._running, self._clicks_in_a_row, turn.is_dropped = turn, 0, turn.requesters.are_cancelled
                return
            turn.woken = threading.Event()
            self._waiting.append(turn)
            if self._running.requesters.priority == Priority.AHEAD:
                for job in filter(None, self._running.requesters.jobs):
                    job.cancel()

    def _leave(self, turn: _Turn) -> None:
        with self._lock:
            if turn in self._waiting:
                self._waiting.remove(turn)
            if turn is not self._running:
                return
            self._window.note_end_of_pass()
            for other in reversed(turn.batched):
                if other.outputs is None:
                    other.step = None
                    self._waiting.insert(0, other)
            self._start_next()
        for other in turn.batched:
            if other.outputs is not None:
                other.wake()

    def _start_next(self) -> None:
        for turn in [turn for turn in self._waiting if turn.requesters.are_cancelled]:
            self._waiting.remove(turn)
            turn.is_dropped = True
            turn.wake()
        was_a_step, self._running = bool(self._running and self._running.is_clicked_step), None
        if not self._waiting:
            return
        self._running = self._most_urgent(was_a_step)
        self._waiting.remove(self._running)
        self._running.wake()

    def _most_urgent(self, after_a_step: bool) -> _Turn:
        """The first that waits, of the priority that is served next.

        Steps share a pass and prompts do not, so a clicked step waits for one prompt, and not for a whole class's.
        """
        firsts: dict[Priority, _Turn] = {}
        for turn in self._waiting:
            firsts.setdefault(turn.requesters.priority, turn)
        if not after_a_step and (step := next((turn for turn in self._waiting if turn.is_clicked_step), None)):
            firsts[Priority.CLICK] = step
        is_overtaking = Priority.CLICK in firsts and Priority.LONG in firsts
        self._clicks_in_a_row = self._clicks_in_a_row + 1 if is_overtaking else 0
        if self._clicks_in_a_row > CLICKS_IN_A_ROW:
            self._clicks_in_a_row = 0
            return firsts[Priority.LONG]
        return firsts[min(firsts)]


@dataclass(eq=False)
class _LongPrompt:
    #: The requests that are now waiting for this text or reading it.
    requests: int = 0
    left_at: float = 0.0


class PrefillQueue:
    """One long prompt holds the prefill slot at a time. Side by side, all would finish last, and evict each other.

    The page reads a text in many requests, so a text keeps the slot for `grace_seconds` between two of them.
    """

    def __init__(self, grace_seconds: float = 1.0, clock: Callable[[], float] = time.monotonic) -> None:
        self._grace_seconds, self._clock = grace_seconds, clock
        self._changed = threading.Condition()
        self._texts: dict[Hashable, _LongPrompt] = {}

    def __contains__(self, text: Hashable) -> bool:
        return text in self._texts

    @contextmanager
    def turn(self, text: Hashable, is_last_part: bool = True) -> Iterator[None]:
        """Wait until every earlier text has been read. Reading it is a long job, even if a click asked for it."""
        job, requesters = current_job(), current_requesters()
        if job is None or job.holds_prefill_slot:
            yield
            return
        with self._changed:
            prompt = self._texts.setdefault(text, _LongPrompt())
            prompt.requests += 1
        priority, comes_back = job.priority, False
        try:
            with paused(), self._changed:
                _wait(self._changed, requesters, lambda: self._place_of(text))
            job.priority, job.holds_prefill_slot = Priority.LONG, True
            yield
            comes_back = not is_last_part and not requesters.are_cancelled
        finally:
            job.priority, job.holds_prefill_slot = priority, False
            with self._changed:
                prompt.requests, prompt.left_at = prompt.requests - 1, self._clock()
                if not comes_back and not prompt.requests:
                    del self._texts[text]
                    self._changed.notify_all()

    def _place_of(self, text: Hashable) -> int:
        too_early = self._clock() - self._grace_seconds
        self._texts = {key: each for key, each in self._texts.items() if each.requests or each.left_at > too_early}
        return list(self._texts).index(text)


class KVBudget:
    """Holds back long jobs while the contexts of those that run would take more than `nbytes`.

    New jobs may fill two thirds of it, which leaves the others room to grow. The oldest job is never held back, so
    one always finishes, and a job that is larger than the whole budget runs too.
    """

    def __init__(self, nbytes: int = RUNNING_BYTES) -> None:
        self._nbytes = nbytes
        self._changed = threading.Condition()
        self._reserved: WeakKeyDictionary[object, tuple[Requesters, int]] = WeakKeyDictionary()
        self._waiting: list[Requesters] = []

    def reserve(self, context: object, nbytes: int) -> None:
        """Wait until there is room for `context` to grow to `nbytes`. It lasts until the context or its job is gone."""
        job, requesters = current_job(), current_requesters()
        # Whoever is reading a long prompt must not wait here, since the oldest job may be waiting to read next.
        if job is None or job.priority != Priority.LONG or job.holds_prefill_slot:
            return
        with self._changed:
            owner, held = self._reserved.get(context, (None, 0))
            if owner and not owner.are_cancelled and nbytes <= held:
                return
        with paused(), self._changed:
            self._waiting.append(requesters)
            try:
                _wait(self._changed, requesters, lambda: self._place_of(requesters, context, nbytes))
                self._reserved[context] = requesters, nbytes
            finally:
                self._waiting.remove(requesters)

    def _place_of(self, requesters: Requesters, context: object, nbytes: int) -> int:
        for key in [key for key, (owner, _) in self._reserved.items() if owner.are_cancelled]:
            del self._reserved[key]
        jobs, held = set(requesters.jobs), list(self._reserved.items())
        is_own = [not jobs.isdisjoint(owner.jobs) for _, (owner, _) in held]
        # A click that has joined this work must not be held back with it.
        if not held or is_own[0] or requesters.priority == Priority.CLICK:
            return 0
        total = nbytes + sum(size for key, (_, size) in held if key is not context)
        ahead = self._waiting.index(requesters)
        has_room = total <= self._nbytes if any(is_own) else not ahead and total <= self._nbytes * 2 // 3
        return 0 if has_room else ahead + 1


def _wait(changed: threading.Condition, requesters: Requesters, place: Callable[[], int]) -> None:
    """Until `place()` is 0. The requesters are told their place meanwhile."""
    has_waited = False
    try:
        while number := place():
            requesters.check()
            requesters.set_place(number)
            has_waited = True
            changed.wait(_POLL_SECONDS)
    finally:
        if has_waited:
            requesters.set_place(0)
            changed.notify_all()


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
