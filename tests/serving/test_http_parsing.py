"""Requests that are very long or unusual, on our own server."""

import socket
import time
from contextlib import suppress
from urllib.parse import urlparse

import pytest

from tests.support import EXPORTS
from tests.ui.support import serving

START = b"POST /live/explore/bugs HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\n"
MEGABYTE = b"a" * 2**20
TRAILER = START + b"transfer-encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\nx-trailer: "
ORDINARY = START + b"content-length: 2\r\n\r\n{}"
# What `curl --http2` sends to an http:// address.
UPGRADE = ORDINARY.replace(
    b"content-length",
    b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\ncontent-length",
)


@pytest.fixture(scope="module")
def port():
    with serving(str(EXPORTS / "safetensors-llama3"), hosted=True) as server:
        yield urlparse(server.url).port


def status_of_next(answers):
    head = b"".join(iter(answers.readline, b"\r\n"))
    answers.read(int(head.partition(b"content-length: ")[2].split()[0]))
    return int(head.split()[1])


@pytest.mark.parametrize(
    "start",
    [b"GET /", START + b"x-long: ", TRAILER, ORDINARY + START + b"x-long: "],
    ids=["url", "header", "trailer", "pipelined"],
)
def test_a_request_whose_head_never_ends_is_cut_off(port, start):
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection, pytest.raises(ConnectionError):
        connection.sendall(start)
        for _ in range(64):
            connection.sendall(MEGABYTE)


def test_a_head_of_over_64_kb_is_refused(port):
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        with suppress(ConnectionError):
            connection.sendall((START + b"x-long: ").ljust(2**16 + 1, b"a"))
        assert connection.recv(1000).startswith(b"HTTP/1.1 400"), "uvicorn no longer reads http_protocol_class"


def test_the_limit_is_for_each_request_and_leaves_out_the_body(port):
    body = b"{" + b" " * 200_000 + b"}"
    request = START + b"x-long: %b\r\ncontent-length: %d\r\n\r\n%b" % (b"a" * 30_000, len(body), body)
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection, connection.makefile("rb") as answers:
        for _ in range(4):
            connection.sendall(request)
            assert status_of_next(answers) == 200


@pytest.mark.parametrize("earlier", [[], [ORDINARY]], ids=["first", "later"])
@pytest.mark.parametrize(
    ("parts", "status"),
    [
        ([UPGRADE], 200),
        ([UPGRADE[:40], UPGRADE[40:-2], UPGRADE[-2:]], 200),
        ([ORDINARY.replace(b"\r\n", b"\n")], 200),
        ([ORDINARY.replace(b"POST", b"FETCH")], 405),
        ([ORDINARY[:-2], ORDINARY[-2:]], 200),
        ([START + b"x-long: " + b"a" * 60_000, b"\r\ncontent-length: 2\r\n\r\n{}"], 200),
    ],
    ids=["upgrade", "upgrade in parts", "bare line feeds", "unknown method", "body apart", "long head in parts"],
)
def test_an_unusual_request_is_answered_and_its_connection_goes_on(port, earlier, parts, status):
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection, connection.makefile("rb") as answers:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for request in earlier:
            connection.sendall(request)
            assert status_of_next(answers) == 200
        connection.sendall(parts[0])
        for part in parts[1:]:
            time.sleep(0.05)  # So that the server reads each part by itself.
            connection.sendall(part)
        assert status_of_next(answers) == status
        connection.sendall(ORDINARY)
        assert status_of_next(answers) == 200
