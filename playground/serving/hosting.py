"""Who the page is served to, and what they may ask of it."""

import errno
import ipaddress
import os
import socket
from dataclasses import dataclass
from typing import Self

from playground.errors import PlaygroundError
from playground.lru_cache import MEGABYTE
from playground.ui.services import LOCAL_LIMITS, Limits

# Windows reserves ports in blocks of a hundred, for Hyper-V, WSL and Docker, so the search goes well past one block.
_PORTS = range(7860, 8860)
# With the numbers that Windows gives them: WSAEADDRINUSE and WSAEACCES.
_IN_USE = (errno.EADDRINUSE, 10048)
_RESERVED = (errno.EACCES, 10013)
#: How many requests visitors may make, in all, to a server with a key. A step takes one.
DEFAULT_MAX_REQUESTS = 1000
HOSTED_LIMITS = Limits(1024, new_tokens=512, beams=8, upload_bytes=16 * MEGABYTE, request_bytes=2 * MEGABYTE)


@dataclass(frozen=True)
class Hosting:
    hosted: bool = False
    password: str | None = None
    provider: str | None = None
    #: The budget of each model on a server with a key. It applies only when hosted.
    max_requests: int = DEFAULT_MAX_REQUESTS

    @classmethod
    def detect(
        cls, host: str, hosted: bool, password: str | None, provider: str | None, max_requests: int | None = None
    ) -> Self:
        on_space = "SPACE_ID" in os.environ or os.environ.get("SYSTEM") == "spaces"
        hosted = hosted or on_space or not is_loopback(host)
        if max_requests is None:
            return cls(hosted, password or None, provider)
        if type(max_requests) is not int or max_requests < 1:
            raise PlaygroundError(f"The budget of requests must be a whole number from 1 up, not {max_requests!r}.")
        if not hosted:
            raise PlaygroundError("A budget of requests is for visitors, and this page is not in hosted mode.")
        return cls(hosted, password or None, provider, max_requests)

    @property
    def limits(self) -> Limits:
        return HOSTED_LIMITS if self.hosted else LOCAL_LIMITS


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def claim_port(host: str, port: int | None) -> int:
    """The port asked for, or the first free one. Checked before a model is loaded, so that a mistake shows at once."""
    if port is not None and not 1 <= port <= 65535:
        raise PlaygroundError(f"--port must be from 1 to 65535, not {port}.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in _PORTS if port is None else [port]:
        try:
            socket.create_server((host.strip("[]"), candidate), family=family).close()
        except OSError as error:
            if port is not None or error.errno not in (*_IN_USE, *_RESERVED):
                raise PlaygroundError(_why_not(error, host, candidate)) from None
        else:
            return candidate
    raise PlaygroundError(f"Ports {_PORTS[0]} to {_PORTS[-1]} are all in use or reserved. Choose another with --port.")


def _why_not(error: OSError, host: str, port: int) -> str:
    if error.errno in _IN_USE:
        return f"Port {port} is already in use. Stop the program that holds it, or choose another with --port."
    if error.errno in _RESERVED:
        return f"Port {port} is reserved by the system, or needs more rights. Choose another with --port."
    reason = (error.strerror or str(error)).split(" (")[0]
    return f"Cannot listen on {host}:{port}: {reason}. Check --host and --port."
