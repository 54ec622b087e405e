"""Many visitors on one server. The test holds the model while they line up, so nothing depends on timing."""

import json
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from urllib.parse import urlparse

import pytest
from playwright.sync_api import expect

from playground.serving.hosting import Hosting
from playground.serving.jobs import Job, Priority, running
from playground.serving.model_pool import ModelPool
from playground.ui.model_list import ModelSpec
from tests.decoding.caches.test_prefix_cache import cached_logits
from tests.processes import free_port, serve_command
from tests.support import EXPORTS
from tests.threads import in_thread, until
from tests.ui.explore_page import Explore
from tests.ui.support import CLIENT, serving

TINY = "safetensors-llama3"


@pytest.fixture(scope="module")
def small():
    with serving(str(EXPORTS / TINY), hosted=True) as server:
        yield server


@contextmanager
def visitor(url, route, request, page=""):
    """Sends a request, and leaves at the end of the block."""
    body = json.dumps(request)
    head = f"POST /live/{route} HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\n"
    with socket.create_connection(("127.0.0.1", urlparse(url).port), timeout=60) as connection:
        connection.sendall(f"{head}x-playground-page: {page}\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())
        yield connection


def search(number, steps=4):
    settings = {"strategy": "beam", "num_beams": 2, "min_new_tokens": steps}
    return {"search": {"model": TINY, "prompt": f"a {number}", "settings": settings, "steps": steps}}


def place_of(server, page):
    return CLIENT.post(f"{server.url}live/shell/line", json={}, headers={"x-playground-page": page}).json()["place"]


def test_a_cached_view_is_answered_while_thirty_searches_wait_and_their_work_is_dropped_when_they_leave(
    small, monkeypatch
):
    model, text = small.services.model(TINY), {"model": TINY, "ids": [4, 5, 6], "prompt_length": 3}
    scheduler, cached, passes = model.queue.scheduler, small.call("explore/along", **text), []
    with scheduler.hold():
        with ExitStack() as visitors:
            for number in range(30):
                visitors.enter_context(visitor(small.url, "search/beams", search(number)))
            until(lambda: scheduler.waiting == 30)
            assert small.call("explore/along", **text) == cached
        until(lambda: all(turn.requesters.are_cancelled for turn in scheduler._waiting))
        monkeypatch.setattr(type(model.decoder.first), "feeds", lambda *_: passes.append(True))
    until(lambda: not scheduler.waiting)
    assert passes == []


def test_a_search_ends_when_its_visitor_leaves_in_the_middle_of_the_stream(small, monkeypatch):
    graph, passes, has_left = type(small.services.model(TINY).decoder.first), [], threading.Event()
    feeds = graph.feeds

    def counted(*arguments):
        passes.append(True)
        assert len(passes) < 3 or has_left.wait(60)
        return feeds(*arguments)

    monkeypatch.setattr(graph, "feeds", counted)
    with visitor(small.url, "search/beams", search(99, steps=20), page="leaves") as connection:
        assert b"200 OK" in connection.recv(100)
        until(lambda: len(passes) == 3)
        (job,) = small.services.jobs.of_page("leaves")
    until(lambda: job.is_cancelled)
    has_left.set()
    until(lambda: not small.services.jobs.of_page("leaves"))
    assert len(passes) == 3


def test_whoever_pastes_a_long_text_behind_others_is_told_their_place(small, monkeypatch):
    monkeypatch.setattr("playground.serving.shared_queue.LONG_PROMPT", 8)
    queue = small.services.model(TINY).queue
    with ExitStack() as visitors:
        with queue.scheduler.hold():
            for number in range(3):
                request = {"model": TINY, "ids": [number + 3] * 20, "prompt_length": 20, "start": 1}
                last = visitors.enter_context(visitor(small.url, "explore/score", request, page=f"page {number}"))
                until(lambda number=number: queue.scheduler.waiting and place_of(small, f"page {number}") == number)
            assert queue.scheduler.waiting == 1
        assert b"200 OK" in last.recv(100)


def test_the_page_shows_its_place_in_line(server, page):
    explore, line = Explore(page, server.url), server.services.model(server.services.models.default).queue.prefill_queue
    notice = page.get_by_text("You are number 1 in line")
    with running(Job(Priority.LONG)), line.turn("another visitor's text"):
        explore.type("one two " * 80)
        expect(notice).to_be_visible()
    expect(notice).to_be_hidden()


def test_an_idle_server_computes_the_next_step_before_the_click(small, monkeypatch):
    model, cache = small.services.model(TINY), small.services.cache
    place = {"model": TINY, "ids": [9, 8, 7], "prompt_length": 3, "settings": {"strategy": "greedy"}}
    best = int(model.logits(place["ids"])[-1].argmax())
    small.call("explore/view", **place)
    until(lambda: cached_logits(cache, model, [9, 8, 7, best]) is not None)
    with model.queue.scheduler.hold():
        assert small.call("explore/step", **place)["id"] == best


def test_loading_one_model_holds_up_no_other(tiny, monkeypatch):
    begun, may_finish = threading.Event(), threading.Event()

    def load(source, *_, **__):
        if source == "slow":
            begun.set()
            may_finish.wait(120)
        return tiny

    monkeypatch.setattr("playground.ui.model_list.load_files", load)
    pool = ModelPool(Hosting(), [ModelSpec(name) for name in ("slow", "quick")], False, print)
    slow = in_thread(pool.get, "slow")
    assert begun.wait(60)
    assert in_thread(pool.get, "quick").result(60).decoder is tiny.decoder
    assert not slow.done()
    may_finish.set()


@pytest.mark.process
def test_ctrl_c_with_searches_open_ends_them_and_prints_nothing():
    port = free_port()
    command = serve_command(port, "--model", str(EXPORTS / TINY))
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process,
        ExitStack() as visitors,
    ):
        visitors.callback(process.kill)
        assert any("Ctrl+C" in line for line in process.stdout)
        url = f"http://127.0.0.1:{port}/"
        call = {"data": ["a", TINY, 120, {"min_new_tokens": 120}, False, 5, None]}
        assert CLIENT.post(f"{url}gradio_api/call/generate", json=call).status_code == 200
        searches = [visitors.enter_context(visitor(url, "search/beams", search(number, 128))) for number in range(8)]
        assert all(b"200 OK" in each.recv(100) for each in searches)
        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait(60)) == ("", 0)
