"""A time limit on a user's processor, so that one that hangs fails its own request and holds up no other.

Each call has a thread of its own, and the request waits for it. A process would be easier to stop, but a function from
a notebook, or one that uses a model, cannot be sent to a process.
"""

import ctypes
import sys
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field

from playground.sampling.maths import Floats
from playground.serving.jobs import BUSY, JobCancelled, current_requesters, in_background, waiting_for_a_processor
from playground.ui.errors import ProcessorTimeoutError, RequestError

#: How long a call may take, and how long it may wait for its turn.
MAX_SECONDS = 5.0
#: How long a call may take while others wait for their turn.
MAX_SECONDS_WHEN_BUSY = 1.0
#: Few, since each call that spins slows every other thread.
AT_ONCE = 4
#: Of calls with the same arguments, so that repeating a request that hangs takes no more threads.
ALIKE_AT_ONCE = 2
#: Fewer than any worker pool holds, so that there is always room for requests that need no processor.
MAX_WAITING = 64
#: Calls that were stopped but have not ended, as one that sleeps does not. With this many, the processor is refused.
MAX_STUCK = 128

_POLL_SECONDS = 0.05
# A thread that spins keeps Python's lock for the switch interval, 5 ms by default, at each numpy call of any other.
_USUAL_SWITCH_SECONDS, _SHORT_SWITCH_SECONDS = sys.getswitchinterval(), 0.0002


@dataclass(eq=False)
class _Call:
    #: What the function is given. It keeps no state, so it would hang again on the same.
    arguments: Hashable
    work: Callable[[], Floats]
    result: Future[Floats] = field(default_factory=Future)
    thread: threading.Thread | None = None
    #: When it began to wait, and then when it began to run.
    since: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.since


class ProcessorCalls:
    """The calls of one processor."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._changed = threading.Condition()
        self._waiting: list[_Call] = []
        self._running: list[_Call] = []
        self._stuck: list[_Call] = []
        self._is_closed = False

    def run(self, arguments: Hashable, work: Callable[[], Floats]) -> Floats:
        call = _Call(arguments, work)
        try:
            with self._changed:
                self._waiting.append(call)
                has_started = self._start_if_next(call)
            if not (has_started and self._wait(call)):  # A quick call keeps its request's turn to compute.
                with waiting_for_a_processor():
                    while not self._wait(call):
                        sys.setswitchinterval(_SHORT_SWITCH_SECONDS)  # Each time, since a call that ends resets it.
        finally:
            sys.setswitchinterval(_USUAL_SWITCH_SECONDS)
            self._end(call)
        return call.result.result()

    def close(self) -> None:
        """Stop every call, for the server is stopping."""
        self._is_closed = True

    def _wait(self, call: _Call) -> bool:
        """Wait a moment for the call's turn or for its result. True if it has returned."""
        if self._is_closed:
            raise JobCancelled
        if call.thread is None:
            with self._changed:
                if not self._changed.wait_for(lambda: self._start_if_next(call), _POLL_SECONDS):
                    return False
        assert call.thread is not None
        call.thread.join(_POLL_SECONDS)
        if call.result.done():
            return True
        with self._changed:
            is_busy = len(self._running) >= AT_ONCE and self._next() is not None
        if call.seconds > (limit := MAX_SECONDS_WHEN_BUSY if is_busy else MAX_SECONDS):
            self._end(call)
            raise self._timeout(f"did not return within {limit:g} s{' while others waited for it' if is_busy else ''}")
        return False

    def _start_if_next(self, call: _Call) -> bool:
        current_requesters().check()
        self._stuck = [each for each in self._stuck if each.thread and each.thread.is_alive()]
        if len(self._stuck) >= MAX_STUCK:
            raise self._timeout(f"is switched off, since {MAX_STUCK} of its calls never returned")
        if any(each.seconds > MAX_SECONDS for each in self._alike(call)):
            raise self._timeout(f"did not return within {MAX_SECONDS:g} s when it was last given this text")
        if call.seconds > MAX_SECONDS or call not in self._waiting[-MAX_WAITING:]:
            raise RequestError(BUSY, "busy")
        if len(self._running) >= AT_ONCE or len(self._alike(call)) >= ALIKE_AT_ONCE or call is not self._next():
            return False
        self._waiting.remove(call)
        self._running.append(call)
        call.since = time.monotonic()
        call.thread, call.result = in_background(call.work)
        self._changed.notify_all()
        return True

    def _next(self) -> _Call | None:
        """The newest that may start, so that it does not wait for each of many that hang."""
        return next((call for call in reversed(self._waiting) if len(self._alike(call)) < ALIKE_AT_ONCE), None)

    def _alike(self, call: _Call) -> list[_Call]:
        return [each for each in (*self._running, *self._stuck) if each.arguments == call.arguments]

    def _end(self, call: _Call) -> None:
        with self._changed:
            if call in self._waiting:
                self._waiting.remove(call)
            elif call in self._running:
                self._running.remove(call)
                if call.thread and not call.result.done():
                    _interrupt(call.thread)
                    self._stuck.append(call)
            self._changed.notify_all()

    def _timeout(self, problem: str) -> ProcessorTimeoutError:
        return ProcessorTimeoutError(f"The processor {self._name} {problem}. Change its values, or go on without it.")


def _interrupt(thread: threading.Thread) -> None:
    """Raise SystemExit in a thread, when it next runs Python code."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit))
