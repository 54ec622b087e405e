"""A server in a process of its own, on loopback, for the tests and the benchmarks."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

import httpx


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def serve_command(port, *arguments):
    return [sys.executable, "-m", "playground", "--no-browser", "--port", str(port), *arguments]


@contextmanager
def started(command, port, cwd=None, ready="/", **environment):
    """Yields the process once the path `ready` answers, and kills it afterwards."""
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, cwd=cwd, env=os.environ | environment, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 600
            while not _answers(port, ready):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"The server did not start:\n{log.read()}")
                time.sleep(0.05)
            yield process
        finally:
            process.kill()
            process.wait()


def _answers(port, path):
    try:
        socket.create_connection(("127.0.0.1", port)).close()
        return httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False, timeout=30).status_code < 500
    except (OSError, httpx.TransportError):
        return False
