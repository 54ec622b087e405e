"""A server in a process of its own, on loopback, for the tests and the benchmarks."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

import httpx
import psutil

# Below the ports that any system gives to outgoing connections, or to a server that asks for port 0.
_PORTS = iter(range(21_000, 32_000))
_CLAIMS = []


def free_port():
    """A port that nothing else will take before its server starts, even if that server is stopped and started again.

    Test processes keep off each other's ports by holding the UDP port of the same number.
    """
    for port in _PORTS:
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            with socket.socket() as trial:
                trial.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            _CLAIMS.append(claim)
            return port
    raise RuntimeError("No port is free.")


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


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _answers(port, path):
    try:
        socket.create_connection(("127.0.0.1", port)).close()
        return httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False, timeout=30).status_code < 500
    except (OSError, httpx.TransportError):
        return False
