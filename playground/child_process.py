"""Calling a function in a child process, within limits on time and memory.

A thread cannot be stopped in the middle of `9 ** 9 ** 9`, and takes the whole program with it if its stack overflows.
A process can always be stopped.

No library does this job. `multiprocessing`, and so `concurrent.futures` and Pebble, runs the user's script again on
Windows and macOS unless it has a `__main__` guard. loky needs no guard, but limits neither a call's processor time nor
its memory, and those limits are most of this file.
"""

import contextlib
import faulthandler
import functools
import importlib.util
import logging
import math
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, ClassVar, Generic, Literal, NamedTuple, ParamSpec, TypeVar, cast

from playground.errors import PlaygroundError
from playground.medium import for_the_page, is_for_the_page

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
#: The limit that a call passed, or that the process could not start, crashed, or raised an exception.
Failure = Literal["wall_time", "cpu_time", "memory", "start", "crash", "exception"]

_POLL_SECONDS = 0.01
#: A child ends itself this long after its time is up, in case the parent has been killed.
_ORPHAN_SECONDS = 10


class ChildLimits(NamedTuple):
    """For each call. Processor time is the fairer limit, since a busy machine does not use it up."""

    wall_seconds: float
    cpu_seconds: float = math.inf
    memory_bytes: float = math.inf


class ChildError(Exception):
    """A call gave no result. Its process has been stopped."""

    def __init__(self, failure: Failure, details: str = "") -> None:
        super().__init__(details)
        self.failure = failure


class ChildProcess(Generic[Parameters, Result]):
    """Calls one top-level function. The process starts on first use, and is kept until a call fails or `stop`.

    The child loads the function's file without the packages around it, so it starts as quickly as that file's own
    imports allow. Arguments and results are pickled, and a `PlaygroundError` is raised again here. Threads may share
    it, and then take turns.
    """

    #: A browser, which has no processes, puts another kind of child here.
    start_child: ClassVar[Callable[[Callable[..., Any], ChildLimits], Any] | None] = None

    def __init__(self, function: Callable[Parameters, Result], limits: ChildLimits) -> None:
        self._function, self._limits = function, limits
        self._lock = threading.RLock()
        self._child: _Child | None = None

    def __call__(self, *arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        with self._lock:
            try:
                if self._child is None or not self._child.is_usable():
                    self._child = (ChildProcess.start_child or _Child)(self._function, self._limits)
                return self._child.call(arguments, keywords)
            except PlaygroundError:
                raise
            except BaseException:  # After Ctrl+C too, or the next call would get this one's result.
                self.stop()
                raise

    def stop(self) -> None:
        with self._lock:
            if self._child is not None:
                self._child.kill()
            self._child = None


def call_in_child(function: Callable[..., Result], *arguments: Any, limits: ChildLimits) -> Result:
    """One call, in a process that ends with it."""
    child = ChildProcess(function, limits)
    try:
        return child(*arguments)
    finally:
        child.stop()


class _Child:
    """One running process, as its parent sees it."""

    def __init__(self, function: Callable[..., Any], limits: ChildLimits) -> None:
        import psutil  # Here, so that the child does not import it.

        # In a Windows environment, sys.executable is only a launcher, whose time and memory say nothing.
        python = getattr(sys, "_base_executable", sys.executable) if sys.platform == "win32" else sys.executable
        paths = [*filter(None, sys.path), Path(__file__).parents[1]]
        program = f"import sys, {__name__} as child; child._serve(*sys.argv[1:])"
        file = str(sys.modules[function.__module__].__file__)
        try:
            self._process = psutil.Popen(
                [python, "-S", "-P", "-c", program, file, function.__name__, *map(str, limits)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths)), "OPENBLAS_NUM_THREADS": "1"},
            )
        except OSError as error:
            raise ChildError("start", str(error)) from None
        self._limits, self._parent = limits, os.getpid()
        self._answers: queue.SimpleQueue[tuple[Failure | None, Any]] = queue.SimpleQueue()
        threading.Thread(target=_forward, args=(self._process.stdout, self._answers.put), daemon=True).start()
        self.kill = weakref.finalize(self, _kill, self._process, self._parent)

    def is_usable(self) -> bool:
        """After a fork, the pipes are the parent's."""
        return self._parent == os.getpid() and self._process.poll() is None

    def call(self, *request: Any) -> Any:
        import psutil

        try:
            failure, result = self._answer(request)
        except (OSError, psutil.Error):
            failure, result = "crash", ""
        if isinstance(result, PlaygroundError):
            raise result
        if failure == "exception":
            logging.getLogger("playground").error("In a child process: %s", result)
        if failure:
            raise ChildError(failure, result)
        return result

    def _answer(self, request: Any) -> tuple[Failure | None, Any]:
        cpu_limit = self._cpu_seconds() + self._limits.cpu_seconds
        deadline = time.monotonic() + self._limits.wall_seconds
        _send((*request, is_for_the_page()), cast(IO[bytes], self._process.stdin))
        while time.monotonic() < deadline:
            with contextlib.suppress(queue.Empty):
                return self._answers.get(timeout=_POLL_SECONDS)
            if self._process.memory_info().rss > self._limits.memory_bytes:
                return "memory", ""
            if self._cpu_seconds() > cpu_limit:
                return "cpu_time", ""
        return "wall_time", ""

    def _cpu_seconds(self) -> float:
        times = self._process.cpu_times()
        return times.user + times.system


def _send(value: Any, pipe: IO[bytes]) -> None:
    """Both ends of a pipe are this module. What a user gave is only ever a value inside the pickle."""
    pipe.write(pickle.dumps(value))
    pipe.flush()


def _forward(pipe: IO[bytes], put: Callable[[tuple[Failure | None, Any]], None]) -> None:
    """Pass on each answer, until the process ends. A thread is the portable way to read a pipe with a timeout."""
    with pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            put(pickle.load(pipe))
    put(("crash", ""))


def _kill(process: Any, parent: int) -> None:
    import psutil

    if parent == os.getpid():
        with contextlib.suppress(psutil.Error):
            process.kill()
            process.wait()
        with contextlib.suppress(OSError):
            process.stdin.close()


def _serve(file: str, name: str, *given_limits: str) -> None:
    """The child's program. It answers calls until the parent closes the pipe."""
    limits = ChildLimits(*map(float, given_limits))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is the parent's to handle.
    _limit_resources(limits)
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    spec: Any = importlib.util.spec_from_file_location("__child__", file)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    while True:
        arguments, keywords, is_for_page = pickle.load(sys.stdin.buffer)
        faulthandler.dump_traceback_later(limits.wall_seconds + _ORPHAN_SECONDS, exit=True)
        call = functools.partial(getattr(module, name), *arguments, **keywords)
        try:
            _send((None, for_the_page(call) if is_for_page else call()), answers)
        except PlaygroundError as error:
            _send((None, PlaygroundError(str(error))), answers)
        except MemoryError:
            _send(("memory", ""), answers)
        except Exception:
            _send(("exception", traceback.format_exc()), answers)
        faulthandler.cancel_dump_traceback_later()


def _limit_resources(limits: ChildLimits) -> None:
    """A crash leaves no core file. Linux refuses a huge allocation outright; elsewhere the parent sees the growth."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if sys.platform == "linux" and limits.memory_bytes < math.inf:
            with contextlib.suppress(ValueError, OSError):  # A lower limit is already in force.
                resource.setrlimit(resource.RLIMIT_DATA, (int(limits.memory_bytes), int(limits.memory_bytes)))
