"""The page's scripts and styles, and Plotly from its wheel: compressed once, and named by hash for caching."""

import asyncio
import gzip
import hashlib
import threading
from functools import cache
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from playground.resources import ASSETS, plotly_script

_TYPES = {".js": "text/javascript", ".css": "text/css"}
# A smaller file is compressed sooner than a thread could take it over.
_LARGE_BYTES = 100_000


@cache
def _compressed(body: bytes) -> bytes:
    return gzip.compress(body, compresslevel=6)


class StaticFiles:
    def __init__(self) -> None:
        scripts = sorted((ASSETS / "js").rglob("*.js"))
        # The shared styles come first, so that a tab's own can override them.
        styles = sorted((ASSETS / "css").glob("*.css"), key=lambda path: (not path.stem.startswith("base"), path.stem))
        self._files = {path.relative_to(ASSETS).as_posix(): path.read_bytes() for path in scripts}
        self._files["page.css"] = b"\n".join(path.read_bytes() for path in styles)
        self._files["plotly.js"] = plotly_script().read_bytes()
        self._version = hashlib.sha256(b"".join(self._files.values())).hexdigest()[:12]
        threading.Thread(target=_compressed, args=[self._files["plotly.js"]], daemon=True).start()

    def url(self, name: str) -> str:
        """Relative, so that it works behind a path prefix."""
        return f"live/assets/{self._version}/{name}"

    def names(self, folder: str) -> list[str]:
        return [name for name in self._files if name.startswith(folder)]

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
