"""Everything that relies on the insides of uvicorn.

When a new uvicorn breaks one of these, tests/serving/test_uvicorn_adapter.py says which.
"""

from uvicorn import Config
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

#: A request may send this much before its body, or between two parts of it.
MAX_HEAD_BYTES = 64 * 1024


class _QuickProtocol(HttpToolsProtocol):
    """httptools parses in C, but h11 understands more. So the first unusual request takes its connection to h11.

    httptools would also keep a request's headers in memory however long they grew.
    """

    _head_bytes = 0
    _is_in_request = False

    def data_received(self, data: bytes) -> None:
        is_idle = not self._is_in_request and (self.cycle is None or self.cycle.response_complete)
        if is_idle and not _is_ordinary(data):
            self._hand_to_h11(data)
            return
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request's headers are longer than {MAX_HEAD_BYTES // 1024} KB.")

    def _hand_to_h11(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self.connections.discard(self)
        protocol = H11Protocol(self.config, self.server_state, self.app_state)
        protocol.connection_made(self.transport)
        self.transport.set_protocol(protocol)
        protocol.data_received(data)

    def on_message_begin(self) -> None:
        self._is_in_request = True
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes, self._is_in_request = 0, False
        super().on_message_complete()


def _is_ordinary(start: bytes) -> bool:
    """Java's client and `curl --http2` offer an upgrade, and httptools then drops the request's body."""
    end = start.find(b"\r\n\r\n")
    return end > 0 and start.startswith((b"POST ", b"GET ")) and b"\nupgrade:" not in start[:end].lower()


def parse_with_httptools(config: Config) -> None:
    """For every connection that a running server accepts from now on."""
    config.http_protocol_class = _QuickProtocol
    config.h11_max_incomplete_event_size = MAX_HEAD_BYTES
