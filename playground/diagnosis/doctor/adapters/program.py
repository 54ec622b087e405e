"""A sampler in another process, spoken to over its standard input and output."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import IO, Any

from playground.diagnosis.doctor.adapters.protocol import Reply, excerpt, read_line
from playground.diagnosis.doctor.answers import Fault
from playground.errors import PlaygroundError

_LONGEST_LINE = 2**20
_STDERR_KEPT = 600
#: The shells' exit codes for a command that is not executable, or not there.
_CANNOT_RUN = (126, 127, 9009)


class ProgramAdapter:
    """Starts the command when it is first asked, and again after it has crashed or hung."""

    def __init__(self, command: str, timeout: float) -> None:
        if not command.strip():
            raise PlaygroundError('The command is empty. Give one such as --command "python adapter.py".')
        self._command = command
        self._timeout = timeout
        self._process: _Process | None = None
        self._has_answered = False

    def ask(self, requests: Sequence[Mapping[str, Any]]) -> list[Reply]:
        process = self._process = self._process or _Process(self._command)
        process.send("".join(f"{json.dumps(request)}\n" * len(list(same)) for request, same in groupby(requests)))
        replies: list[Reply] = []
        for request in requests:
            replies.append(reply := self._reply(process, len(request["logits"])))
            if isinstance(reply, Fault):
                if reply.kind != "failed" or len(replies) < len(requests):
                    self.close(wait_seconds=0)  # What it prints next would be taken for the answer to something else.
                break
        return replies

    def close(self, wait_seconds: float = 0.5) -> None:
        if self._process:
            self._process.end(wait_seconds)
            self._process = None

    def _reply(self, process: "_Process", vocab_size: int) -> Reply:
        try:
            line = process.receive(self._timeout)
        except queue.Empty:
            advice = "It must answer each line as it comes, end the answer with a newline, and flush its output."
            waited = f"It gave no answer in {self._timeout:g} s. {advice} If it is only slow, raise --timeout."
            return Fault("hung", waited + process.stderr_tail())
        if line is not None:
            self._has_answered = True
            return read_line(line, vocab_size)
        code = process.end(wait_seconds=1)
        if code in _CANNOT_RUN and not self._has_answered:
            raise PlaygroundError(f"Cannot run {excerpt(self._command)}. Check its path.{process.stderr_tail()}")
        return Fault("crashed", f"It {_ending(code)} without answering.{process.stderr_tail()}")


def _ending(code: int | None) -> str:
    if code is None:
        return "closed its output"
    number = -code if code < 0 else code - 128  # A shell reports its child's signal so.
    names = {member.value: member.name for member in signal.Signals}
    return f"was killed by {names[number]}" if number in names else f"exited with code {code}"


class _Process:
    """Each pipe has a thread, so that nothing the program does or fails to do can block the doctor."""

    def __init__(self, command: str) -> None:
        pipe = subprocess.PIPE
        self._child = subprocess.Popen(
            command, shell=True, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
        self._outgoing: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._incoming: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._replies_due = threading.Semaphore(0)
        self._stderr = b""
        self._ended = False
        jobs = (
            (self._write, self._child.stdin),
            (self._read, self._child.stdout),
            (self._read_stderr, self._child.stderr),
        )
        self._threads = [threading.Thread(target=job, args=[stream], daemon=True) for job, stream in jobs]
        for thread in self._threads:
            thread.start()

    def send(self, lines: str) -> None:
        self._replies_due.release(lines.count("\n"))
        self._outgoing.put(lines)

    def receive(self, timeout: float) -> str | None:
        """The next line that is not blank, or None if there will be no more."""
        return self._incoming.get(timeout=timeout)

    def stderr_tail(self) -> str:
        lines = self._stderr.decode(errors="replace").strip().splitlines()[-4:]
        return " Its stderr ends:" + "".join(f"\n    {line}" for line in lines) if lines else ""

    def end(self, wait_seconds: float) -> int | None:
        """End it and whatever it started. Returns its exit code, if it left by itself."""
        if self._ended:
            return None
        self._ended = True
        self._outgoing.put(None)
        self._replies_due.release()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(wait_seconds)
        code = self._child.poll()
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(self._child.pid)], capture_output=True, check=False)
        else:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
        deadline = time.monotonic() + 1
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
        return code

    def _write(self, stdin: IO[bytes]) -> None:
        with contextlib.suppress(OSError), stdin:
            while (lines := self._outgoing.get()) is not None:
                stdin.write(lines.encode())
                stdin.flush()

    def _read(self, stdout: IO[bytes]) -> None:
        """It takes only lines that are due, so a program that prints without end fills its pipe and not our memory."""
        with stdout:
            lines = iter(lambda: stdout.readline(_LONGEST_LINE), b"")
            for line in filter(None, (line.decode("utf-8-sig", errors="replace").strip() for line in lines)):
                if not self._ended:
                    self._replies_due.acquire()
                    self._incoming.put(line)
        self._incoming.put(None)

    def _read_stderr(self, stderr: IO[bytes]) -> None:
        with stderr:
            while chunk := os.read(stderr.fileno(), 2**16):
                self._stderr = (self._stderr + chunk)[-_STDERR_KEPT:]
