"""Serving the page's files: compressed once, and named by hash for caching."""

import asyncio
import gzip
import hashlib
import threading
from functools import cache
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from playground.ui.page_files import first_scripts, page_files

_TYPES = {".js": "text/javascript", ".css": "text/css"}
# A smaller file is compressed sooner than a thread could take it over.
_LARGE_BYTES = 100_000


@cache
def _compressed(body: bytes) -> bytes:
    return gzip.compress(body, compresslevel=6)


class StaticFiles:
    def __init__(self) -> None:
        self._files = page_files()
        self._version = hashlib.sha256(b"".join(self._files.values())).hexdigest()[:12]
        threading.Thread(target=_compressed, args=[self._files["plotly.js"]], daemon=True).start()

    def url(self, name: str) -> str:
        """Relative, so that it works behind a path prefix."""
        return f"live/assets/{self._version}/{name}"

    def first_urls(self) -> list[str]:
        return [self.url(name) for name in first_scripts(self._files)]

    def route(self) -> Route:
        return Route("/live/assets/{version}/{name:path}", self._serve)

    async def _serve(self, request: Request) -> Response:
        name = request.path_params["name"]
        if name not in self._files:
            return Response("No such file.", 404)
        current = request.path_params["version"] == self._version
        headers = {"cache-control": "public, max-age=31536000, immutable" if current else "no-store"}
        body = self._files[name]
        if "gzip" in request.headers.get("accept-encoding", ""):
            is_large = len(body) > _LARGE_BYTES
            body = await asyncio.to_thread(_compressed, body) if is_large else _compressed(body)
            headers |= {"content-encoding": "gzip", "vary": "accept-encoding"}
        return Response(body, headers=headers, media_type=_TYPES[Path(name).suffix])
