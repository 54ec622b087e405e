"""Everything that relies on the insides of uvicorn.

When a new uvicorn breaks one of these, tests/ui/server/test_uvicorn_adapter.py says which.
"""

from uvicorn import Config
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

#: The most that a request may send before its body, or between two parts of it. uvicorn's other parser, h11, agrees.
MAX_HEAD_BYTES = 64 * 1024


class _BoundedProtocol(HttpToolsProtocol):
    """httptools parses in C, but would keep a request's headers in memory however long they grew."""

    _head_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request's headers are longer than {MAX_HEAD_BYTES // 1024} KB.")

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()


def parse_with_httptools(config: Config) -> None:
    """For every connection that a running server accepts from now on."""
    config.http_protocol_class = _BoundedProtocol
