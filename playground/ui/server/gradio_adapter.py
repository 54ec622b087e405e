"""Everything in Python that relies on the insides of Gradio. The page's side of it is assets/js/lib/gradio.js.

When a new Gradio breaks one of these, tests/ui/server/test_gradio_adapter.py says which.
"""

from collections.abc import Callable, Sequence
from typing import Any

from gradio.events import api
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.routing import Route

#: Whatever host it is given, Gradio also checks that the port is free at this address.
PROBED_HOST = "127.0.0.1"


def app_kwargs(routes: Sequence[Route], middleware: Sequence[Middleware]) -> dict[str, Any]:
    """For `Blocks.launch`. Gradio hands these to FastAPI, so our routes match before Gradio's catch-all page route."""
    return {"routes": list(routes), "middleware": list(middleware)}


async def is_signed_in(request: Request) -> bool:
    """Whether the request carries the cookie of Gradio's login page, or the server has no password."""
    return await request.app.is_authenticated(request)


def add_api_endpoint(function: Callable[..., Any], concurrency_limit: int) -> None:
    """Publish a function to gradio_client, under its name. All such endpoints share one limit on calls at once."""
    api(function, concurrency_limit=concurrency_limit, concurrency_id="api")


def is_port_failure(error: OSError) -> bool:
    """Gradio raises this one error, without the cause, whenever it cannot listen."""
    return "Cannot find empty port" in str(error)
