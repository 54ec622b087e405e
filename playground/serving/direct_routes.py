"""A short cut past FastAPI's router, which tries one pattern after another and is a sixth of a small request's cost."""

from collections.abc import Sequence

from starlette.requests import Request
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send


class DirectRoutes:
    """Calls the endpoint of a POST to exactly one of these routes' paths. All else goes on to the router."""

    def __init__(self, app: ASGIApp, routes: Sequence[Route]) -> None:
        self._app = app
        self._endpoints = {route.path: route.endpoint for route in routes}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or (endpoint := self._endpoints.get(scope["path"])) is None:
            return await self._app(scope, receive, send)
        response = await endpoint(Request(scope, receive))
        return await response(scope, receive, send)
