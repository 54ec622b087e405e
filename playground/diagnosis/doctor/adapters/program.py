"""A sampler in another process, spoken to over its standard input and output."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import IO

from playground.diagnosis.doctor.adapters.protocol import Adapter, Reply, excerpt, read_line
from playground.diagnosis.doctor.answers import Fault
from playground.diagnosis.doctor.case import Case
from playground.errors import PlaygroundError

_LONGEST_LINE = 2**20
_STDERR_KEPT = 600
#: The shells' exit codes for a command that is not executable, or not there.
_CANNOT_RUN = (126, 127, 9009)


class ProgramAdapter(Adapter):
    """Starts the command when it is first asked, and again after it has crashed or hung."""

    def __init__(self, command: str, timeout: float) -> None:
        if not command.strip():
            raise PlaygroundError('The command is empty. Give one such as --command "python adapter.py".')
        super().__init__(timeout)
        self._command = command
        self._process: _Process | None = None
        self._has_answered = False

    def ask(self, cases: Sequence[Case]) -> list[Reply]:
        self._process = self._process or _Process(self._command)
        replies = super().ask(cases)
        if isinstance(last := replies[-1], Fault) and (last.kind != "failed" or len(replies) < len(cases)):
            self.close(wait_seconds=0)  # What it prints next would be taken for the answer to something else.
        return replies

    def close(self, wait_seconds: float = 0.5) -> None:
        super().close()
        if self._process:
            self._process.end(wait_seconds)
            self._process = None

    def _replies(self, cases: Sequence[Case]) -> Iterator[Reply]:
        process = self._process
        assert process
        process.input.put("".join(f"{json.dumps(case.request())}\n" * len([*same]) for case, same in groupby(cases)))
        for case in cases:
            if line := next(process.lines, None):
                self._has_answered = True
                yield read_line(line, len(case.logits))
            elif (code := process.end(wait_seconds=1)) in _CANNOT_RUN and not self._has_answered:
                raise PlaygroundError(f"Cannot run {excerpt(self._command)}. Check its path.{process.stderr_tail()}")
            else:
                yield Fault("crashed", f"It {_ending(code)} without answering.{process.stderr_tail()}")

    def _why_silent(self) -> str:
        assert self._process
        return (
            f"It gave no answer in {self._timeout:g} s. It must answer each line as it comes, end the answer with a "
            f"newline, and flush its output. If it is only slow, raise --timeout.{self._process.stderr_tail()}"
        )


def _ending(code: int | None) -> str:
    if code is None:
        return "closed its output"
    number = -code if code < 0 else code - 128  # A shell reports its child's signal so.
    names = {member.value: member.name for member in signal.Signals}
    return f"was killed by {names[number]}" if number in names else f"exited with code {code}"


class _Process:
    """Its input and its stderr each have a thread, so that neither pipe can fill and block the doctor."""

    def __init__(self, command: str) -> None:
        pipe = subprocess.PIPE
        child = subprocess.Popen(command, shell=True, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
        assert child.stdout
        self._child, self._stderr, self._ended = child, b"", False
        #: What to write to it. None closes its input.
        self.input: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self.lines = _lines(child.stdout)
        self._stderr_reader = threading.Thread(target=self._read_stderr, args=[child.stderr], daemon=True)
        self._stderr_reader.start()
        threading.Thread(target=self._write, args=[child.stdin], daemon=True).start()

    def stderr_tail(self) -> str:
        lines = self._stderr.decode(errors="replace").strip().splitlines()[-4:]
        return " Its stderr ends:" + "".join(f"\n    {line}" for line in lines) if lines else ""

    def end(self, wait_seconds: float) -> int | None:
        """End it and whatever it started. Returns its exit code, if it left by itself."""
        if self._ended:
            return None
        self._ended = True
        self.input.put(None)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(wait_seconds)
        code = self._child.poll()
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(self._child.pid)], capture_output=True, check=False)
        else:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
        self._stderr_reader.join(1)
        return code

    def _write(self, stdin: IO[bytes]) -> None:
        with contextlib.suppress(OSError), stdin:
            while (lines := self.input.get()) is not None:
                stdin.write(lines.encode())
                stdin.flush()

    def _read_stderr(self, stderr: IO[bytes]) -> None:
        with stderr:
            while chunk := os.read(stderr.fileno(), 2**16):
                self._stderr = (self._stderr + chunk)[-_STDERR_KEPT:]


def _lines(stdout: IO[bytes]) -> Iterator[str]:
    """Those that are not blank."""
    with stdout:
        lines = iter(lambda: stdout.readline(_LONGEST_LINE), b"")
        yield from filter(None, (line.decode("utf-8-sig", errors="replace").strip() for line in lines))
