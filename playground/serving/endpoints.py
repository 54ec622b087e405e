"""The tabs' routes as HTTP endpoints: validation, pools, streaming and errors, in one place."""

import asyncio
import re
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route as HttpRoute
from starlette.types import Receive, Scope, Send
from typing_extensions import TypedDict

from playground.errors import PlaygroundError
from playground.serving.access import KEY_HEADER
from playground.serving.errors import error_response
from playground.serving.jobs import Job, Priority
from playground.serving.services import SharedServices, WouldWaitError
from playground.serving.workers import WorkerPools
from playground.ui.routes import Route, Tab, encode, results

#: A random name that a page gives itself, by which it asks for its place in line.
PAGE_HEADER = "x-playground-page"
#: A random name for the visitor, which outlasts a reload. Only a hosted server sets it.
VISITOR_COOKIE = "playground-visitor"
LINE_URL = "/live/shell/line"
#: The longest request that is answered on the event loop. It holds a text of about 2,500 tokens.
INSTANT_BYTES = 16 * 1024
# No form can send these, and a browser sends them across sites only after a CORS check.
_TYPES = ("application/json", "application/octet-stream")

#: One result, and whether more may follow.
_Line = tuple[bytes, bool]


class PlaceInLine(TypedDict):
    place: int


class LiveRoutes:
    def __init__(self, tabs: Sequence[Tab], services: SharedServices, pools: WorkerPools, key: str) -> None:
        """`key` goes into each answer, since whoever gets one has signed in."""
        self._tabs = tabs
        self._services = services
        self._cached_only = replace(services, may_wait=False)
        self._instant = replace(self._cached_only, is_instant=True)
        self._pools = pools
        self._key = key

    def http_routes(self) -> list[HttpRoute]:
        return [HttpRoute(LINE_URL, self._place_in_line, methods=["POST"])] + [
            HttpRoute(tab.url_of(route), self._endpoint(route), methods=["POST"])
            for tab in self._tabs
            for route in tab.routes
        ]

    def _endpoint(self, route: Route) -> Callable[[HttpRequest], Any]:
        request_type = route.request_type

        async def endpoint(http: HttpRequest) -> Response:
            try:
                if not http.headers.get("content-type", "").startswith(_TYPES):
                    raise PlaygroundError("Send the request as application/json.")
                text = http.query_params.get("q", "{}") if route.takes_file else await http.body()
                call = partial(route.handler, request_type.model_validate_json(text))
                is_instant = route.pool == "instant" and len(text) <= INSTANT_BYTES
                response = (is_instant and self._on_event_loop(call)) or await self._answer(route, call, http)
            except ClientDisconnect:
                return Response(status_code=400)
            except Exception as error:
                return error_response(error)
            if self._key:
                response.headers[KEY_HEADER] = self._key
            if self._services.hosting.hosted and (visitor := http.scope.get(VISITOR_COOKIE)):
                response.set_cookie(VISITOR_COOKIE, visitor, httponly=True)
            return response

        return endpoint

    async def _place_in_line(self, http: HttpRequest) -> Response:
        """The furthest place from the front that any request of this page has, or 0. A page asks while it waits."""
        places = map(self._pools.place_of, self._services.jobs.of_page(http.headers.get(PAGE_HEADER)))
        return Response(encode(PlaceInLine(place=max(places, default=0))), media_type="application/json")

    @contextmanager
    def _job(self, priority: Priority, http: HttpRequest) -> Iterator[Job]:
        job = Job(priority, visitor=_visitor(http))
        with self._services.jobs.open(job, http.headers.get(PAGE_HEADER)), self._services.ahead.request():
            yield job

    def _on_event_loop(self, call: Callable[..., Any]) -> Response | None:
        with self._services.ahead.request(), suppress(WouldWaitError):
            return Response(encode(call(self._instant)), media_type="application/json")
        return None

    async def _answer(self, route: Route, call: Callable[..., Any], http: HttpRequest) -> Response:
        if route.pool == "long":
            return await self._long(route, call, http)
        with self._job(Priority.CLICK, http) as job:
            body = None
            if route.pool != "step":
                with suppress(WouldWaitError):
                    body = await self._pools.quick.run(job, lambda: encode(call(self._cached_only)))
            if body is None:
                with _cancelled_on_leaving(job, http):
                    body = await self._pools.step.run(job, lambda: encode(call(self._services)))
        return Response(body, media_type="application/json")

    async def _long(self, route: Route, call: Callable[..., Any], http: HttpRequest) -> Response:
        lines = self._lines(route, call, http)
        line = await anext(lines, None)  # An error before the first line can still set the status code.
        first, may_go_on = line or (b"", False)
        if not may_go_on:
            await lines.aclose()
            return Response(first, media_type=_Stream.media_type)

        async def body() -> AsyncIterator[bytes]:
            try:
                yield first
                async for line, _ in lines:
                    yield line
            except Exception as error:
                yield bytes(error_response(error).body) + b"\n"

        return _Stream(body(), lines)

    async def _lines(self, route: Route, call: Callable[..., Any], http: HttpRequest) -> AsyncGenerator[_Line, None]:
        pool = self._pools.upload if route.takes_file else self._pools.long
        with self._job(Priority.LONG, http) as job:
            async with pool.place(job):
                # A file is read only once it has a place, so that waiting uploads are not all in memory at once.
                files = [await asyncio.wait_for(http.body(), 300)] if route.takes_file else []
                if await http.is_disconnected():
                    return
                next_line = partial(next, results(call, self._services, *files), (b"", False))
                with _cancelled_on_leaving(job, http):  # After the first line, the response watches for that.
                    line, may_go_on = await pool.start(job, next_line)
                while line:
                    yield line, may_go_on
                    if not may_go_on:
                        break
                    line, may_go_on = await pool.start(job, next_line, is_new=False)


class _Stream(StreamingResponse):
    """Closes `source` however the response ends, even if the visitor leaves before the first line is sent."""

    media_type = "application/x-ndjson"

    def __init__(self, body: AsyncIterator[bytes], source: AsyncGenerator[_Line, None]) -> None:
        super().__init__(body, headers={"x-accel-buffering": "no"})
        self._source = source

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await self._source.aclose()


def _visitor(http: HttpRequest) -> str:
    """A new visitor's name is left in the scope, for the cookie. It is the page's, in case cookies are refused."""
    if known := http.cookies.get(VISITOR_COOKIE):
        return known[:64]
    page = http.headers.get(PAGE_HEADER, "")
    return http.scope.setdefault(VISITOR_COOKIE, page if re.fullmatch(r"[\d-]{20,64}", page) else secrets.token_hex(16))


@contextmanager
def _cancelled_on_leaving(job: Job, http: HttpRequest) -> Iterator[None]:
    """The request's body must have been read."""

    async def watch() -> None:
        while (await http.receive())["type"] != "http.disconnect":
            pass
        job.cancel()

    watcher = asyncio.create_task(watch())
    try:
        yield
    finally:
        watcher.cancel()
