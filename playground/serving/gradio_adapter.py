"""Everything in Python that relies on the insides of Gradio. The page's side of it is assets/js/lib/gradio.js.

When a new Gradio breaks one of these, tests/serving/test_gradio_adapter.py says which.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlparse

import gradio.blocks
from anyio import from_thread
from gradio import Blocks, networking, route_utils
from gradio.events import api
from starlette.middleware import Middleware
from starlette.requests import HTTPConnection
from starlette.routing import Route
from uvicorn.protocols.http.h11_impl import H11Protocol

from playground.errors import PlaygroundError

#: The most for a request's address and headers.
_MAX_HEAD_BYTES = 64 * 1024
#: Whatever host it is given, Gradio also checks that the port is free at this address.
PROBED_HOST = "127.0.0.1"
#: A pattern for the routes that the sign-in form needs. `launch` itself asks for startup-events.
SIGN_IN_PATHS = r"/(login/?|theme\.css|favicon\.ico|robots\.txt|(assets|static)/.*|gradio_api/startup-events)?"
#: The same for the page's frame and for the API's clients. Nothing needs Gradio's files, uploads, proxy or monitoring.
API_PATHS = r"/config/?|/gradio_api/(info/?|openapi\.json|queue/(join|data)|cancel|reset/?|(call|heartbeat)/.*)"


def app_kwargs(routes: Sequence[Route], middleware: Sequence[Middleware]) -> dict[str, Any]:
    """For `Blocks.launch`. Gradio hands these to FastAPI, so our routes match before Gradio's catch-all page route."""
    return {"routes": list(routes), "middleware": list(middleware)}


async def is_signed_in(request: HTTPConnection) -> bool:
    """Whether the request carries the cookie of Gradio's login page, or the server has no password."""
    return await request.app.is_authenticated(request)


def is_from_another_site(request: HTTPConnection) -> bool:
    """Whether a browser sent it for a page of another origin, by Sec-Fetch-Site or else by Origin."""
    return route_utils._is_cross_origin(request.headers, request.scope["scheme"])


def add_api_endpoint(function: Callable[..., Any], concurrency_limit: int) -> None:
    """Publish a function to gradio_client, under its name. All such endpoints share one limit on calls at once."""
    api(function, concurrency_limit=concurrency_limit, concurrency_id="api")


@contextmanager
def uncounted_api_call(blocks: Blocks) -> Iterator[None]:
    """For an endpoint's own thread: its call does not count against that limit until the block ends."""
    queue = blocks._queue.event_queue_per_concurrency_id["api"]

    def count(calls: int) -> None:
        queue.current_concurrency += calls

    from_thread.run_sync(count, -1)
    try:
        yield
    finally:
        from_thread.run_sync(count, 1)


@contextmanager
def without_draft_apps() -> Iterator[None]:
    """Lay out Blocks inside this. Gradio builds a whole FastAPI app at three steps of that, and `launch` uses none."""
    names = vars(gradio.blocks)
    real, names["App"] = names["App"], SimpleNamespace(create_app=lambda *arguments, **keywords: None)
    try:
        yield
    finally:
        names["App"] = real


def poll_queue_seldom(blocks: Blocks) -> None:
    """Gradio looks at its empty queue every millisecond, which interrupts every slider. Only the API uses it."""
    blocks._queue.sleep_when_free = 0.025
    blocks._queue.progress_update_sleep_when_free = 0.1


def parse_with_h11(blocks: Blocks) -> None:
    """For the uvicorn server that `Blocks.launch` has started, since Gradio takes no settings for it.

    uvicorn prefers httptools where that is installed. But httptools keeps headers of any length, and drops the body of
    a request that offers an upgrade, as those of Java's client and `curl --http2` do.
    """
    blocks.server.config.http_protocol_class = H11Protocol
    blocks.server.config.h11_max_incomplete_event_size = _MAX_HEAD_BYTES


def open_tunnel(blocks: Blocks) -> str:
    """A public link to a running page. `launch(share=True)` does the same, but only prints why it failed."""
    try:
        address = networking.setup_tunnel(blocks.server_name, blocks.server_port, blocks.share_token, None, None)
    except Exception as error:  # It downloads and starts a program, and raises whatever that does.
        reason = str(error).strip().rstrip(".") or type(error).__name__
        raise PlaygroundError(
            f"Gradio's tunnel did not open, so there is no public link: {reason}. It needs the internet. "
            "For a class on this network, use --host 0.0.0.0 in place of --share."
        ) from None
    return urlparse(address)._replace(scheme="https").geturl()


def is_port_failure(error: OSError) -> bool:
    """Gradio raises this one error, without the cause, whenever it cannot listen."""
    return "Cannot find empty port" in str(error)
