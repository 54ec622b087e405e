"""Who may ask for what, and how much: the checks before every route, Gradio's own included."""

import hashlib
import hmac
import re

from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from playground.lru_cache import MEGABYTE
from playground.serving import gradio_adapter
from playground.serving.hosting import Hosting, is_loopback
from playground.ui.errors import RequestError, as_request_error
from playground.ui.routes import ROUTES

KEY_HEADER = "x-playground-key"
_UPLOAD_PATHS = [f"/live/{name}" for name, route in ROUTES.items() if route.kind == "upload"]

# The page's scripts are among these, since a page that outlives a restart loads them without a valid cookie.
_WITHOUT_PASSWORD = re.compile(rf"/live/assets/.*|{gradio_adapter.SIGN_IN_PATHS}")
_WITH_PASSWORD = re.compile(rf"/live/.*|{gradio_adapter.API_PATHS}")


def lasting_key(password: str | None) -> str:
    """Gradio's login cookie stops working at a restart, so a page that has signed in is also given this."""
    return hashlib.pbkdf2_hmac("sha256", password.encode(), b"playground", 100_000).hex() if password else ""


def error_response(error: Exception) -> Response:
    known = as_request_error(error)
    return Response(known.to_json(), known.status, media_type="application/json")


class AccessCheck:
    """A path that is not listed is closed, so a route that a new Gradio adds is closed too."""

    def __init__(self, app: ASGIApp, hosting: Hosting, key: str) -> None:
        self._app = app
        self._hosting = hosting
        self._key = key.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request, path, root = HTTPConnection(scope), scope["path"], scope.get("root_path", "")
        if path.startswith(f"{root}/"):  # A proxy may have left the --root-path on, and the router ignores it.
            path = path.removeprefix(root)
        try:
            await self._check(request, path)
            return await self._app(scope, self._within_limit(request, path, receive), send)
        except RequestError as error:
            return await error_response(error)(scope, receive, send)

    async def _check(self, request: HTTPConnection, path: str) -> None:
        # A site can point its own name at 127.0.0.1, and the browser then lets it read the answers.
        host = re.sub(r":\d+$", "", request.headers.get("host", ""))
        if not self._hosting.hosted and not is_loopback(host):
            raise RequestError(
                f"This server is for its own machine, but was reached as {host[:100]!r}. "
                "To serve it through a proxy or to others, start it with --hosted."
            )
        is_the_page = path == "/" and request.scope.get("method") == "GET"  # Any site may link to it, or frame it.
        if gradio_adapter.is_from_another_site(request) and not is_the_page:
            raise RequestError("This server answers its own page and programs, not other sites' pages.", status=403)
        if _WITHOUT_PASSWORD.fullmatch(path):
            return
        if not _WITH_PASSWORD.fullmatch(path):
            raise RequestError("This server has nothing at that address.", status=404)
        has_key = not self._key or hmac.compare_digest(request.headers.get(KEY_HEADER, "").encode(), self._key)
        if not (has_key or await gradio_adapter.is_signed_in(request)):
            raise RequestError("This server needs its password. Reload the page to sign in.", "sign-in")

    def _within_limit(self, request: HTTPConnection, path: str, receive: Receive) -> Receive:
        """Refuses by the declared length before reading anything, and counts the bytes in case none was declared."""
        limits, received = self._hosting.limits, 0
        what, limit = ("file", limits.upload_bytes) if path in _UPLOAD_PATHS else ("request", limits.request_bytes)

        def check(nbytes: int) -> None:
            if nbytes > limit:
                sentence = f"The {what} is larger than the {limit / MEGABYTE:g} MB that this server takes. Send less."
                raise RequestError(sentence, status=413)

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            check(received)
            return message

        check(int(request.headers.get("content-length", 0)))
        return counted
