"""What we rely on inside uvicorn, tried on our own server. A failure here means: update uvicorn_adapter.py."""

import socket
from contextlib import suppress
from urllib.parse import urlparse

import pytest

from tests.support import EXPORTS
from tests.ui.support import serving

START = b"POST /live/explore/bugs HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\n"
MEGABYTE = b"a" * 2**20


@pytest.fixture(scope="module")
def port():
    with serving(str(EXPORTS / "safetensors-llama3"), hosted=True) as server:
        yield urlparse(server.url).port


@pytest.mark.parametrize(
    "start",
    [b"GET /", START + b"x-long: ", START + b"transfer-encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\nx-trailer: "],
    ids=["url", "header", "trailer"],
)
def test_a_request_whose_head_never_ends_is_cut_off(port, start):
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection, pytest.raises(ConnectionError):
        connection.sendall(start)
        for _ in range(64):
            connection.sendall(MEGABYTE)


def test_the_refusal_names_the_limit(port):
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        with suppress(ConnectionError):
            connection.sendall(START + b"x-long: " + b"a" * (2**16 - len(START) - 7))
        assert b"longer than 64 KB" in connection.recv(1000), "uvicorn no longer reads http_protocol_class"


def test_the_limit_is_for_each_request_and_leaves_out_the_body(port):
    body = b"{" + b" " * 200_000 + b"}"
    request = START + b"x-long: %b\r\ncontent-length: %d\r\n\r\n%b" % (b"a" * 30_000, len(body), body)
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection, connection.makefile("rb") as answers:
        for _ in range(4):
            connection.sendall(request)
            head = b"".join(iter(answers.readline, b"\r\n"))
            assert head.startswith(b"HTTP/1.1 200")
            answers.read(int(head.partition(b"content-length: ")[2].split()[0]))
