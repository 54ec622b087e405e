"""The tabs' routes as HTTP endpoints: each request becomes a job in a pool, and its results are sent as they come."""

import asyncio
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route as HttpRoute
from starlette.types import Receive, Scope, Send

from playground.errors import PlaygroundError
from playground.serving.access import KEY_HEADER, error_response
from playground.serving.jobs import Job, PlaceInLine, Priority
from playground.serving.services import SharedServices, WouldWaitError
from playground.serving.workers import WorkerPool, WorkerPools
from playground.ui.errors import as_request_error
from playground.ui.routes import ROUTES, Route

#: A random name that a page gives itself, by which it asks for its place in line.
PAGE_HEADER = "x-playground-page"
#: A random name for the visitor, which outlasts a reload. Only a hosted server sets it.
VISITOR_COOKIE = "playground-visitor"
#: The longest request that is answered on the event loop. It holds a text of about 2,500 tokens.
INSTANT_BYTES = 16 * 1024
_UPLOAD_SECONDS = 300
# No form can send these, and a browser sends them across sites only after a CORS check.
_TYPES = ("application/json", "application/octet-stream")


class _Exchange:
    """One request and its response. A lone result is sent as JSON, and several as a stream with one on each line."""

    def __init__(self, http: Request, send: Send, key: str, sets_cookie: bool) -> None:
        """`key` goes into each answer, since whoever gets one has signed in."""
        self.http, self._send, self._key = http, send, key
        self.page, known = http.headers.get(PAGE_HEADER, ""), http.cookies.get(VISITOR_COOKIE, "")[:64]
        # A new visitor takes the page's name, in case cookies are refused.
        self.visitor = known or (self.page if re.fullmatch(r"[\d-]{20,64}", self.page) else secrets.token_hex(16))
        self._sets_cookie = sets_cookie and not known
        self._has_begun = False

    async def write(self, line: bytes, may_go_on: bool) -> None:
        if not self._has_begun:
            self._has_begun = True
            response = Response(line, media_type="application/json")
            if may_go_on or not line:
                response = StreamingResponse((), headers={"x-accel-buffering": "no"}, media_type="application/x-ndjson")
            if self._key:
                response.headers[KEY_HEADER] = self._key
            if self._sets_cookie:
                response.set_cookie(VISITOR_COOKIE, self.visitor, httponly=True)
            await self._send({"type": "http.response.start", "status": 200, "headers": response.raw_headers})
        await self._send({"type": "http.response.body", "body": line, "more_body": may_go_on})

    async def fail(self, error: Exception) -> None:
        """A stream that has begun has its status already, and ends with the error as its last line."""
        if self._has_begun:
            await self.write(as_request_error(error).to_json(), may_go_on=False)
        else:
            await error_response(error)(self.http.scope, self.http.receive, self._send)

    @contextmanager
    def cancelling_on_leaving(self, job: Job) -> Iterator[None]:
        """The request's body must have been read."""

        async def watch() -> None:
            while (await self.http.receive())["type"] != "http.disconnect":
                pass
            job.cancel()

        watcher = asyncio.create_task(watch())
        try:
            yield
        finally:
            watcher.cancel()


class LiveRoutes:
    def __init__(self, services: SharedServices, key: str) -> None:
        self._services, self._key = services, key
        self._cached_only = replace(services, may_wait=False)
        self._instant = replace(self._cached_only, is_instant=True)
        self._pools = WorkerPools()

    def http_routes(self) -> list[HttpRoute]:
        line = HttpRoute("/live/shell/line", self._place_in_line, methods=["POST"])
        return [line, *(HttpRoute(f"/live/{name}", self, methods=["POST"]) for name in ROUTES)]

    async def _place_in_line(self, http: Request) -> Response:
        """The furthest place from the front that any request of this page has, or 0. A page asks while it waits."""
        places = map(self._pools.place_of, self._services.jobs.of_page(http.headers.get(PAGE_HEADER)))
        return JSONResponse(PlaceInLine(place=max(places, default=0)))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = _Exchange(Request(scope, receive), send, self._key, self._services.hosted)
        try:
            with suppress(ClientDisconnect):
                await self._answer(ROUTES[scope["path"].rpartition("/live/")[2]], exchange)
        except Exception as error:
            await exchange.fail(error)

    async def _answer(self, route: Route, exchange: _Exchange) -> None:
        """A quick route that turns out to need the model, or much time, starts again in a place where it may wait."""
        http, services, pools = exchange.http, self._services, self._pools
        if not http.headers.get("content-type", "").startswith(_TYPES):
            raise PlaygroundError("Send the request as application/json.")
        request = http.query_params.get("q", "{}") if route.kind == "upload" else await http.body()
        with services.ahead.request():
            if route.kind == "instant" and len(request) <= INSTANT_BYTES:
                with suppress(WouldWaitError):
                    return await exchange.write(*next(route.results(request, self._instant)))
            job = Job(Priority.LONG if route.kind in ("long", "upload") else Priority.CLICK, visitor=exchange.visitor)
            with services.jobs.open(job, exchange.page):
                if route.kind in ("instant", "quick"):
                    with suppress(WouldWaitError):
                        work = partial(next, route.results(request, self._cached_only))
                        return await exchange.write(*await pools.quick.run(job, work))
                pool = {"long": pools.long, "upload": pools.upload}.get(route.kind, pools.step)
                return await self._stream(route, request, exchange, job, pool)

    async def _stream(
        self, route: Route, request: str | bytes, exchange: _Exchange, job: Job, pool: WorkerPool
    ) -> None:
        async with pool.place(job):
            # A file is read only once it has a place, so that waiting uploads are not all in memory at once.
            files = [await asyncio.wait_for(exchange.http.body(), _UPLOAD_SECONDS)] if route.kind == "upload" else []
            next_line = partial(next, route.results(request, self._services, *files), (b"", False))
            with exchange.cancelling_on_leaving(job):
                line, may_go_on = await pool.start(job, next_line)
                while may_go_on:
                    await exchange.write(line, may_go_on)
                    line, may_go_on = await pool.start(job, next_line, is_new=False)
            await exchange.write(line, may_go_on)
