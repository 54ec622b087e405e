"""One check for every route that the app has: the host's name, other sites' pages and the password."""

import re
from contextlib import closing

import httpx
import pytest
from fastapi.openapi.utils import get_openapi
from gradio_client import Client
from playwright.sync_api import expect

import playground
from tests.processes import free_port
from tests.support import EXPORTS
from tests.ui.explore_page import Explore

TINY = str(EXPORTS / "safetensors-llama3")
FOR_SIGNING_IN = re.compile(
    r"/(login/?|theme.css|favicon.ico|robots.txt|(live/)?assets/.*|static/.*|.*startup-events)?"
)
FOR_THE_API = re.compile(
    r"/config/?|/gradio_api/(info/?|openapi.json|queue/join|queue/data|cancel|reset/?|call/.*|heartbeat/x)"
)


def launched(**options):
    return playground.launch(TINY, port=free_port(), open_browser=False, block=False, **options)


@pytest.fixture(scope="module")
def local():
    with launched() as page:
        yield page


@pytest.fixture(scope="module")
def locked():
    with launched(password="sesame") as page:
        yield page


def visitor(page, **headers):
    return httpx.Client(base_url=page.url, trust_env=False, timeout=120, headers=headers)


def routes_of(page):
    """Each method and path of the running app, with x for a path's parameters."""
    routes = page.blocks.app.routes
    found = {(method, route.path) for route in routes for method in getattr(route, "methods", None) or ()}
    included = get_openapi(title="", version="1", routes=routes)["paths"]  # FastAPI nests the routes of a router.
    found |= {(method.upper(), path) for path, methods in included.items() for method in methods}
    found = {(method, re.sub(r"{.*?}", "x", path)) for method, path in found if method != "HEAD"}
    assert {("POST", "/gradio_api/upload"), ("POST", "/live/explore/step"), ("GET", "/")} <= found
    return sorted(found)


def answers(client, routes):
    return {(method, path): client.request(method, path, json={}) for method, path in routes}


@pytest.mark.parametrize("host", ["elsewhere.example", "localhost.example:7860", "a_b.example", "a@localhost", ""])
def test_a_local_server_answers_no_route_under_another_name(local, host):
    with visitor(local, host=host) as client:
        found = answers(client, routes_of(local))
    assert [route for route, answer in found.items() if "start it with --hosted" not in answer.text] == []


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:7860", "127.0.0.1:1", "[::1]", "[::1]:7860"])
def test_it_answers_under_each_of_its_own_names(local, host):
    with visitor(local, host=host) as client:
        assert client.post("live/shell/config", json={}).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://elsewhere.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ],
)
def test_another_sites_page_may_only_link_to_this_one(local, headers):
    with visitor(local, **headers) as client:
        found = answers(client, routes_of(local))
    assert {route: answer.status_code for route, answer in found.items() if answer.status_code != 403} == {
        ("GET", "/"): 200
    }


def test_a_form_cannot_post_to_the_pages_routes(local):
    with visitor(local, **{"content-type": "text/plain"}) as client:
        assert client.post("live/shell/config", content="{}").status_code == 400


def test_gradios_other_routes_are_closed(local):
    used = (FOR_SIGNING_IN, FOR_THE_API, re.compile("/live/.*"))
    others = [(method, path) for method, path in routes_of(local) if not any(each.fullmatch(path) for each in used)]
    assert {"/gradio_api/file=x", "/gradio_api/proxy=x", "/monitoring/summary", "/logout"} <= {p for _, p in others}
    with visitor(local) as client:
        assert {answer.json()["error"] for answer in answers(client, others).values()} == {
            "This server has nothing at that address."
        }


def test_the_password_covers_all_but_the_sign_in_form(locked):
    routes = [route for route in routes_of(locked) if not FOR_SIGNING_IN.fullmatch(route[1])]
    with visitor(locked, **{"x-playground-key": "guess"}) as client:
        client.post("login", data={"username": "anyone", "password": "wrong"})
        for (_, path), answer in answers(client, routes).items():
            assert answer.status_code == (401 if path.startswith("/live/") or FOR_THE_API.fullmatch(path) else 404), (
                path
            )
        client.post("login", data={"username": "anyone", "password": "sesame"})
        key = client.post("live/shell/config", json={}).headers["x-playground-key"]
    with visitor(locked, **{"x-playground-key": key}) as client:
        assert client.post("live/shell/config", json={}).status_code == 200


def test_the_api_works_with_the_password_and_asks_for_it(locked):
    with pytest.raises(Exception, match="credentials"):
        Client(locked.url, verbose=False, analytics_enabled=False)
    with closing(Client(locked.url, auth=("a", "sesame"), verbose=False, analytics_enabled=False)) as client:
        assert client.predict([5, 6], api_name="/inspect")["prompt_ids"] == [5, 6]


def test_signing_in_and_stepping_need_no_closed_route(locked, page):
    refused = []
    page.on("response", lambda response: response.status >= 400 and refused.append(response.url))
    page.goto(locked.url)
    page.locator("input[type=text]").fill("anyone")
    page.locator("input[type=password]").fill("sesame")
    page.get_by_role("button", name="Login").click()
    expect(page.get_by_role("tab", name="Explore", exact=True)).to_be_visible()
    Explore(page, locked.url).step()
    assert refused == []
