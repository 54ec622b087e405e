"""A cap on the size of every request, Gradio's own routes included."""

from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from playground.serving.hosting import Limits
from playground.ui.errors import TooLargeError, error_response


class SizeLimit:
    """Refuses by the declared length before reading anything, and counts the bytes in case none was declared."""

    def __init__(self, app: ASGIApp, limits: Limits, upload_paths: Collection[str]) -> None:
        self._app = app
        self._limits = limits
        self._upload_paths = tuple(upload_paths)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        is_upload = scope["path"].endswith(self._upload_paths)
        limit = self._limits.upload_bytes if is_upload else self._limits.request_bytes
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise TooLargeError("file" if is_upload else "request", limit)
            return message

        try:
            if int(Headers(scope=scope).get("content-length", 0)) > limit:
                raise TooLargeError("file" if is_upload else "request", limit)
            return await self._app(scope, counted, send)
        except TooLargeError as error:
            return await error_response(error)(scope, receive, send)
