"""Who may ask for what, and how much: the checks before every route, Gradio's own included."""

import hashlib
import hmac
import re
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from playground.serving import gradio_adapter
from playground.serving.errors import CrossSiteError, NoRouteError, SignInError, TooLargeError, error_response
from playground.serving.hosting import Hosting, is_loopback
from playground.ui.errors import RequestError
from playground.ui.services import Limits

KEY_HEADER = "x-playground-key"

# The page's scripts are among these, since a page that outlives a restart loads them without a valid cookie.
_WITHOUT_PASSWORD = re.compile(rf"/live/assets/.*|{gradio_adapter.SIGN_IN_PATHS}")
_WITH_PASSWORD = re.compile(rf"/live/.*|{gradio_adapter.API_PATHS}")


def lasting_key(password: str | None) -> str:
    """Gradio's login cookie stops working at a restart, so a page that has signed in is also given this."""
    return hashlib.pbkdf2_hmac("sha256", password.encode(), b"playground", 100_000).hex() if password else ""


class AccessCheck:
    """A path that is not listed is closed, so a route that a new Gradio adds is closed too."""

    def __init__(self, app: ASGIApp, hosting: Hosting, key: str) -> None:
        self._app = app
        self._hosting = hosting
        self._key = key.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and (refusal := await self._refusal(HTTPConnection(scope))):
            return await error_response(refusal)(scope, receive, send)
        return await self._app(scope, receive, send)

    async def _refusal(self, request: HTTPConnection) -> RequestError | None:
        # A site can point its own name at 127.0.0.1, and the browser then lets it read the answers.
        host = re.sub(r":\d+$", "", request.headers.get("host", ""))
        if not self._hosting.hosted and not is_loopback(host):
            return RequestError(
                f"This server is for its own machine, but was reached as {host[:100]!r}. "
                "To serve it through a proxy or to others, start it with --hosted."
            )
        path = _route_path(request.scope)
        if gradio_adapter.is_from_another_site(request) and not (path == "/" and request.scope.get("method") == "GET"):
            return CrossSiteError()  # Any site may link to the page, or show it in a frame.
        if _WITHOUT_PASSWORD.fullmatch(path):
            return None
        if not _WITH_PASSWORD.fullmatch(path):
            return NoRouteError()
        if not self._key or hmac.compare_digest(request.headers.get(KEY_HEADER, "").encode(), self._key):
            return None
        return None if await gradio_adapter.is_signed_in(request) else SignInError()


def _route_path(scope: Scope) -> str:
    """The path as the router matches it: without the --root-path, which a proxy may have left on."""
    path, root = scope["path"], scope.get("root_path", "")
    return path.removeprefix(root) if path.startswith(f"{root}/") else path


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
