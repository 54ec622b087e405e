"""How a tab declares its routes.

The page talks to the server by plain POST requests, not through Gradio's queue. A request carries all that is needed
to answer it, so any instance can answer, before or after a restart, and a slider costs the server one function call.
"""

import typing
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json

from playground.medium import for_the_page

PoolName = Literal["instant", "quick", "step", "long"]
Handler = Callable[..., Any]


class Request(BaseModel):
    """The base of every route's input."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


@dataclass(frozen=True)
class Route:
    """`handler(request, services)` returns what JSON can hold. A `long` one may yield such things instead.

    What a generator returns, if anything, is its last result. That ends the response a turn sooner than yielding it.
    The page's types are generated from the handler's annotations. A result is not validated at run time.
    """

    handler: Handler
    #: The last part of its URL. It is public, so it stays when the handler is renamed.
    path: str
    pool: PoolName
    #: The body is a file, given to the handler as a third argument, and the request is in the query parameter `q`.
    takes_file: bool = False

    def __post_init__(self) -> None:
        """Whoever calls the handler, its sentences name the page's controls and not a command's flags."""
        object.__setattr__(self, "handler", wraps(self.handler)(partial(for_the_page, self.handler)))

    @property
    def request_type(self) -> type[Request]:
        return typing.get_type_hints(self.handler)["request"]


def instant(handler: Handler, path: str) -> Route:
    """A quick route that visitors call all the time. A server tries it on its event loop before any thread.

    The server does nothing else meanwhile, so its own work must be brief for every request that `services` lets by.
    """
    return Route(handler, path, "instant")


def quick(handler: Handler, path: str) -> Route:
    """For a slider: a few milliseconds of work, plus whatever `services.model` and `.logits` must do."""
    return Route(handler, path, "quick")


def click(handler: Handler, path: str) -> Route:
    """For a click that usually runs the model. It is not tried on the cache alone first, as a quick route is."""
    return Route(handler, path, "step")


def long(handler: Handler, path: str) -> Route:
    """For anything slower. A handler that yields is streamed, and stops when the visitor leaves."""
    return Route(handler, path, "long")


def upload(handler: Handler, path: str) -> Route:
    return Route(handler, path, "long", takes_file=True)


@dataclass(frozen=True)
class Tab:
    """Its script is assets/js/<id>/main.js."""

    id: str
    title: str
    routes: tuple[Route, ...]
    #: The first part of its routes' names, if that is not its id. It stays when the tab is renamed.
    path: str | None = None

    def name_of(self, route: Route) -> str:
        """What a script passes to `call`."""
        return f"{self.path or self.id}/{route.path}"

    def url_of(self, route: Route) -> str:
        return f"/live/{self.name_of(route)}"


def results(handler: Handler, *arguments: Any) -> Iterator[tuple[bytes, bool]]:
    """Call a handler. Each of its results comes as a line of JSON, with whether more may follow."""
    result = handler(*arguments)
    while isinstance(result, Generator):
        try:
            yield encode(for_the_page(next, result)) + b"\n", True
        except StopIteration as end:
            if (result := end.value) is None:
                return
    yield encode(result) + b"\n", False


def encode(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="null", fallback=lambda array: array.tolist())
