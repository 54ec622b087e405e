"""Rendering a chat template in a process of its own, within limits on time and memory.

Jinja's sandbox keeps a template away from files and Python's internals, but not from looping or filling the memory. A
single call such as `9 ** 9 ** 9` cannot be interrupted in a thread either. A process can always be stopped.
"""

import contextlib
import json
import os
import queue
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path
from typing import IO, Any, cast

import psutil

from playground.errors import PlaygroundError

MAX_CPU_SECONDS = 2
#: On a machine so busy that the template gets little of the processor.
MAX_WAIT_SECONDS = 20
MAX_MEMORY_MB = 256
#: A template may write this much, plus four times what it is given. Tokenizing more could itself take gigabytes.
MAX_OWN_CHARACTERS = 100_000

_POLL_SECONDS = 0.01
_FAILURES = {
    "time": f"was stopped, because it was still running after {MAX_CPU_SECONDS} seconds: it may loop without end",
    "busy": f"got no answer in {MAX_WAIT_SECONDS} seconds, because this machine is too busy",
    "memory": f"was stopped, because it built a value that needs more than {MAX_MEMORY_MB} MB of memory",
    "length": "was stopped, because it wrote more than {} characters, far more than the messages hold",
    "recursion": "was stopped, because it calls itself or nests too deeply",
    "ended": "failed: the process that renders it ended without an answer",
    "error": "failed: {}",
}


class TemplateProcess:
    """Renders one template. The process starts on first use and is kept, so later prompts cost only a round trip."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._lock = threading.Lock()
        self._worker: _Worker | None = None

    def render(self, variables: dict[str, Any]) -> str:
        limit = MAX_OWN_CHARACTERS + 4 * len(json.dumps(variables, ensure_ascii=False))
        request = json.dumps({"source": self._source, "variables": variables, "max_characters": limit})
        with self._lock:
            # The worker is put back only after a proper answer. Otherwise, Ctrl+C included, it is stopped.
            worker, self._worker = self._worker, None
            if worker is None or not worker.is_usable():
                worker = _Worker()
            try:
                kind, text = worker.ask(request)
                if kind in ("text", "refused", "error"):
                    self._worker = worker
            finally:
                if self._worker is None:
                    worker.stop()
        if kind == "text":
            return text
        if kind == "refused":
            raise PlaygroundError(f"The model's chat template does not accept these messages: {text.rstrip('.')}.")
        reason = _FAILURES[kind].format(text.rstrip("."))
        raise PlaygroundError(f"The model's chat template {reason}. Send the prompt as plain text instead.")


class _Worker:
    def __init__(self) -> None:
        # In a Windows environment, sys.executable is only a launcher, whose time and memory say nothing.
        python = getattr(sys, "_base_executable", sys.executable) if sys.platform == "win32" else sys.executable
        program = Path(__file__).with_name("template_worker.py")
        try:
            self._process = psutil.Popen(
                [python, "-S", "-P", str(program), str(MAX_MEMORY_MB * 2**20)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, filter(None, sys.path)))},
            )
        except OSError as error:
            raise PlaygroundError(f"No process could be started to render the chat template: {error}.") from None
        self._owner = os.getpid()
        self._answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=_forward, args=(self._process.stdout, self._answers), daemon=True).start()
        self.stop = weakref.finalize(self, _kill, self._process, self._owner)

    def is_usable(self) -> bool:
        """After a fork, the pipes are the parent's."""
        return self._owner == os.getpid() and self._process.poll() is None

    def ask(self, request: str) -> tuple[str, str]:
        """("text", the prompt), or the kind of failure and its details."""
        try:
            cpu_limit, deadline = self._cpu_seconds() + MAX_CPU_SECONDS, time.monotonic() + MAX_WAIT_SECONDS
            pipe = cast(IO[bytes], self._process.stdin)
            pipe.write(request.encode() + b"\n")
            pipe.flush()
            while time.monotonic() < deadline:
                with contextlib.suppress(queue.Empty):
                    kind, text = json.loads(self._answers.get(timeout=_POLL_SECONDS))
                    return kind, text
                if self._process.memory_info().rss > MAX_MEMORY_MB * 2**20:
                    return "memory", ""
                if self._cpu_seconds() > cpu_limit:
                    return "time", ""
        except (OSError, ValueError, psutil.Error):
            return "ended", ""
        return "busy", ""

    def _cpu_seconds(self) -> float:
        times = self._process.cpu_times()
        return float(times.user + times.system)


def _forward(pipe: IO[bytes], answers: "queue.SimpleQueue[bytes]") -> None:
    """Pass on each line, and an empty one at the end. A thread is the portable way to read a pipe with a timeout."""
    with pipe:
        for line in pipe:
            answers.put(line)
    answers.put(b"")


def _kill(process: psutil.Popen, owner: int) -> None:
    if owner != os.getpid():
        return
    with contextlib.suppress(psutil.Error):
        process.kill()
        process.wait()
    with contextlib.suppress(OSError):
        cast(IO[bytes], process.stdin).close()
