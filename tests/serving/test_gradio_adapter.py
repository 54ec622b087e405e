"""What we rely on inside Gradio, tried on a bare Gradio app. A failure here means: update gradio_adapter.py."""

import socket
from types import SimpleNamespace

import gradio as gr
import httpx
import pytest
from gradio.routes import App
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.responses import JSONResponse
from starlette.routing import Route

from playground.serving import gradio_adapter
from tests.processes import free_port

QUIETLY = {"quiet": True, "prevent_thread_lock": True, "ssr_mode": False}


def double(number: int) -> int:
    return 2 * number


@pytest.fixture(scope="module")
def client():
    async def signed_in(request):
        return JSONResponse(await gradio_adapter.is_signed_in(request))

    async def stamp(request, call_next):
        response = await call_next(request)
        response.headers["x-stamp"] = "ours"
        return response

    with gr.Blocks(analytics_enabled=False) as blocks:
        gradio_adapter.add_api_endpoint(double, concurrency_limit=1)
    kwargs = gradio_adapter.app_kwargs([Route("/signed-in", signed_in)], [Middleware(BaseHTTPMiddleware, stamp)])
    _, url, _ = blocks.launch(server_port=free_port(), auth=("name", "secret"), app_kwargs=kwargs, **QUIETLY)
    with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
        yield client
    blocks.close(verbose=False)


def sign_in(client):
    client.post("/login", data={"username": "name", "password": "secret"})


def test_our_routes_come_before_gradios_own(client):
    assert client.get("/signed-in").headers["content-type"] == "application/json", "app_kwargs no longer adds routes"


def test_our_middleware_covers_gradios_own_routes(client):
    assert client.get("/config").headers.get("x-stamp") == "ours", "app_kwargs no longer adds middleware"


def test_gradio_says_who_has_signed_in(client):
    client.cookies.clear()
    assert client.get("/signed-in").text == "false", "App.is_authenticated has gone, or lets everyone in"
    sign_in(client)
    assert client.get("/signed-in").text == "true", "App.is_authenticated no longer reads the login cookie"


def test_an_endpoint_is_published_under_its_functions_name(client):
    sign_in(client)
    assert list(client.get("/gradio_api/info").json()["named_endpoints"]) == ["/double"], "gradio.events.api changed"


def test_a_port_that_is_taken_is_told_from_other_failures():
    with gr.Blocks(analytics_enabled=False) as blocks:
        gr.HTML()
    with socket.create_server((gradio_adapter.PROBED_HOST, 0)) as taken, pytest.raises(OSError) as raised:
        blocks.launch(server_port=taken.getsockname()[1], **QUIETLY)
    assert gradio_adapter.is_port_failure(raised.value), f"Gradio now says: {raised.value}"


def test_the_queue_sleeps_for_as_long_as_it_is_told(monkeypatch):
    blocks, sleeps = gr.Blocks(analytics_enabled=False).queue(), []
    gradio_adapter.poll_queue_seldom(blocks)

    async def sleep(seconds):
        sleeps.append(seconds)
        blocks._queue.stopped = True

    monkeypatch.setattr("gradio.queueing.asyncio", SimpleNamespace(sleep=sleep))
    for poll in (blocks._queue.start_processing, blocks._queue.start_progress_updates):
        blocks._queue.stopped = False
        with pytest.raises(StopIteration):
            poll().send(None)
    assert sleeps == [0.025, 0.1], "Gradio's queue no longer reads these attributes"


def test_only_the_app_that_is_launched_is_built(monkeypatch):
    built, create_app = [], App.create_app
    monkeypatch.setattr(App, "create_app", lambda *given, **named: built.append(True) or create_app(*given, **named))
    with gradio_adapter.without_draft_apps(), gr.Blocks(analytics_enabled=False).queue() as blocks:
        gr.HTML()
    _, url, _ = blocks.launch(server_port=free_port(), **QUIETLY)
    try:
        assert httpx.get(url, trust_env=False, timeout=120).status_code == 200
        assert len(built) == 1, "gradio.blocks no longer builds its apps through the name App"
    finally:
        blocks.close(verbose=False)
