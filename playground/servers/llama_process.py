"""`--provider llama.cpp`: a llama-server of our own on loopback, which runs a GGUF file as it is."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import threading
import time
import weakref
from collections import deque
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import httpx

from playground.convert.names import Progress
from playground.errors import PlaygroundError
from playground.models.catalogue import CatalogueEntry
from playground.models.machine import thread_count
from playground.models.model import Model
from playground.models.sources.detection import gguf_files
from playground.models.sources.resolving import open_folder
from playground.models.urls import ServerAddress
from playground.servers.client import ServerClient, ServerError
from playground.servers.llama_server import LlamaServer
from playground.servers.server_model import ServerModel

#: Tokens. A model's whole trained length can take more memory than its weights.
_CONTEXT = 8192
_LONGEST_START = 600
_ALIAS = "gguf"
# It ends the server when its own input closes, and that happens however we exit, even if we are killed.
_GUARD = """
import os, subprocess, sys, threading
server = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
threading.Thread(target=lambda: (os.read(0, 1), server.kill()), daemon=True).start()
os._exit(min(abs(server.wait()), 255))
"""


def open_with_llama_cpp(entry: CatalogueEntry, progress: Progress) -> Model:
    """The server ends when the model is no longer used, or when Python exits."""
    with open_folder(entry, progress) as (folder, named):
        if not (parts := gguf_files(folder, named)):
            raise PlaygroundError(f"llama.cpp runs GGUF files, and {entry.name} is not one. Leave out the provider.")
        if not (program := shutil.which("llama-server")):
            raise PlaygroundError(
                "There is no llama-server on PATH. Install llama.cpp, as with `brew install llama.cpp`, "
                "`winget install llama.cpp` or `conda install -c conda-forge llama.cpp`."
            )
        first, *_ = [folder.get(name, verify=True) for name in parts]
    progress("Starting llama-server", None)
    process = _Process(program, first, entry.context_length)
    try:
        process.wait_until_ready()
        client = _Client(process)
        model = ServerModel(entry, LlamaServer(client, _ALIAS, {}), None)
    except BaseException:
        process.end()
        raise
    weakref.finalize(client, process.end)
    model.has_key = False  # The key is ours, and only keeps other programs out. Requests cost nothing.
    placement = f"llama.cpp runs this model, in a llama-server at {process.address.host}."
    model.info = replace(model.info, source=f"{folder.label}/{parts[0]}", placement=placement, served_as="")
    return model


class _Process:
    def __init__(self, program: str, file: Path, context_length: int | None) -> None:
        self.file, port, key = file, _free_port(), secrets.token_hex(16)
        self.address = ServerAddress(f"http://127.0.0.1:{port}", authorization=f"Bearer {key}", secrets=(key,))
        command = [program, "--model", str(file), "--alias", _ALIAS, "--host", "127.0.0.1", "--port", str(port)]
        command += ["--ctx-size", str(context_length)] if context_length else []
        # As variables, so that the user's own win, and so that a version which lacks one still starts.
        defaults = {"CTX_SIZE": _CONTEXT, "THREADS": thread_count(), "N_PARALLEL": 1, "CACHE_RAM": 0}
        environment = {f"LLAMA_ARG_{name}": str(value) for name, value in defaults.items()} | dict(os.environ)
        self._guard = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _GUARD, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment | {"LLAMA_API_KEY": key},
            start_new_session=True,  # Interrupting a notebook's cell must not end it.
        )
        self._log: deque[bytes] = deque(maxlen=40)
        self._reader = threading.Thread(target=self._log.extend, args=[self._guard.stdout], daemon=True)
        self._reader.start()

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _LONGEST_START
        with httpx.Client(trust_env=False) as client:
            while self._guard.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.HTTPError):
                    if client.get(f"{self.address.url}/health").is_success:
                        return
                time.sleep(0.05)
        if self._guard.poll() is None:
            raise PlaygroundError(f"llama-server has not opened {self.file.name} after {_LONGEST_START} seconds.")
        raise PlaygroundError(
            f"llama-server could not open {self.file.name}. It said: {self.complaint()!r}. "
            "If the model is of a new family, upgrade llama.cpp."
        )

    def exit_code(self) -> int | None:
        """None if it is still running. Its port closes a moment before it ends."""
        with suppress(subprocess.TimeoutExpired):
            return self._guard.wait(1)
        return None

    def complaint(self) -> str:
        """Once it has ended: the first line near the end of its log that tells of an error, or else the last line."""
        self._reader.join(5)
        lines = [self.address.redact(line.decode(errors="replace").strip()) for line in list(self._log)]
        return next((line for line in lines if re.search("error|failed", line, re.IGNORECASE)), "".join(lines[-1:]))[
            :400
        ]

    def end(self) -> None:
        assert self._guard.stdin is not None
        self._guard.stdin.close()
        with suppress(subprocess.TimeoutExpired):  # A process forked from this one may hold the pipe open for longer.
            self._guard.wait(5)


class _Client(ServerClient):
    """The user gave no URL, and has no log to look at. So if no answer comes, it says what became of the process."""

    def __init__(self, process: _Process) -> None:
        super().__init__(process.address)
        self._process = process

    def error(self, problem: str, status: int | None = None, said: str = "") -> ServerError:
        if status is None and (code := self._process.exit_code()) is not None:
            problem = (
                f"was the llama-server for {self._process.file.name}, and it has stopped (exit code {code}). "
                "Open the model again. If memory ran out, choose a smaller file."
            )
            said = self._process.complaint()
        return super().error(problem, status, said)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
