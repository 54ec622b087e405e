"""A processor that hangs fails its own request, and holds up no other."""

import math
import signal
import threading
from contextlib import closing

import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError
from playwright.sync_api import expect

from playground.serving import processor_calls
from playground.serving.processor_calls import ProcessorCalls
from playground.ui.errors import ProcessorTimeoutError
from tests.processes import free_port, serve_command, started
from tests.support import EXPORTS
from tests.threads import in_thread, until
from tests.ui.explore_page import Explore
from tests.ui.support import Running, serving

TINY = "safetensors-llama3"
PLACE = {"model": TINY, "ids": [5, 6], "prompt_length": 2}
BLOCKS, SPINS = 1, 2


class Hang:
    """It hangs by its argument, or on a text that starts with token 99."""

    def __init__(self):
        self.release, self.threads = threading.Event(), []

    def __call__(self, input_ids, logits, way=0):
        if way or input_ids[0] == 99:
            self.threads.append(threading.current_thread())
            while way == SPINS and not self.release.is_set():
                pass
            self.release.wait()
        return logits


@pytest.fixture
def hang():
    hang = Hang()
    yield hang
    hang.release.set()


@pytest.fixture
def running(hang):
    with serving(str(EXPORTS / TINY), hosted=True, processors=[hang]) as running:
        yield running


@pytest.fixture
def client(running):
    with closing(Client(running.url, verbose=False, analytics_enabled=False)) as client:
        yield client


@pytest.fixture
def limit(monkeypatch):
    def set_limit(seconds, when_busy=None):
        monkeypatch.setattr(processor_calls, "MAX_SECONDS", seconds)
        monkeypatch.setattr(processor_calls, "MAX_SECONDS_WHEN_BUSY", when_busy or seconds)

    return set_limit


@pytest.fixture
def overdue(hang, monkeypatch):
    """A call's time is up as soon as it hangs, and never before."""
    seconds = property(lambda call: math.inf if call.thread in hang.threads else 0)
    monkeypatch.setattr(processor_calls._Call, "seconds", seconds)


def view(running, way):
    return running.post("explore/view", **PLACE, processors={"Hang": {"way": way}})


@pytest.mark.parametrize("way", [BLOCKS, SPINS])
def test_others_are_answered_while_many_requests_hang(running, client, hang, limit, way):
    limit(600)
    hung = [in_thread(view, running, way) for _ in range(12)]
    until(lambda: len(running.services.processor_calls[0]._waiting) == 10)
    for route in ("explore/view", "explore/step", "explore/csv"):
        for processors in ({}, {"Hang": {}}):
            assert running.post(route, **PLACE, processors=processors).status_code == 200
    assert running.post("shell/config").status_code == 200
    assert client.predict([5, 6], max_new_tokens=2, api_name="/generate")["prompt_ids"] == [5, 6]
    assert (len(hang.threads), any(each.done() for each in hung)) == (2, False)
    hang.release.set()
    assert {each.result(60).status_code for each in hung} == {200}


def test_api_calls_that_hang_hold_up_no_other(running, client, hang, limit):
    limit(600)
    hung = [client.submit([99, number], max_new_tokens=1, api_name="/generate") for number in range(3)]
    until(lambda: len(hang.threads) == 3)
    assert client.predict([5, 6], api_name="/inspect")["prompt_ids"] == [5, 6]
    limit(0.01)
    for job in hung:
        with pytest.raises(AppError, match="Hang did not return within"):
            job.result(60)


def test_a_call_that_spins_is_stopped_and_one_that_blocks_is_not_repeated(running, hang, overdue):
    assert "Hang did not return within 5 s" in view(running, SPINS).json()["error"]
    until(lambda: not hang.threads[0].is_alive())
    assert {view(running, BLOCKS).json()["kind"] for _ in range(20)} == {"processor"}
    assert len(hang.threads) == 2
    assert view(running, 0).status_code == 200


def test_a_sweep_ends_at_the_first_call_that_hangs(running, hang, overdue):
    assert "did not return" in running.refusal("explore/sweep", **PLACE, processors={"Hang": {}}, setting="Hang.way")
    assert len(hang.threads) == 1


def test_a_new_call_gets_its_turn_while_different_calls_hang(hang, limit):
    limit(600, when_busy=0.1)
    calls = ProcessorCalls("mine")
    hung = [in_thread(calls.run, number, hang.release.wait) for number in range(processor_calls.AT_ONCE)]
    until(lambda: len(calls._running) == len(hung))
    assert calls.run("other", lambda: 7) == 7
    until(lambda: any(each.done() for each in hung))
    assert "while others waited" in str(next(each for each in hung if each.done()).exception())


def test_waiting_calls_are_bounded(hang, limit, monkeypatch):
    limit(600)
    monkeypatch.setattr(processor_calls, "MAX_WAITING", 3)
    calls = ProcessorCalls("mine")
    hung = [in_thread(calls.run, "same", hang.release.wait) for _ in range(9)]
    until(lambda: sum(each.done() for each in hung) == 9 - 2 - 3)
    assert {each.exception().kind for each in hung if each.done()} == {"busy"}


def test_threads_that_never_end_are_bounded(hang, overdue, monkeypatch):
    monkeypatch.setattr(processor_calls, "MAX_STUCK", 3)
    calls = ProcessorCalls("mine")
    for number in range(10):
        with pytest.raises(ProcessorTimeoutError, match="did not return" if number < 3 else "switched off"):
            calls.run(number, lambda: hang([99], None))
    assert len(hang.threads) == 3
    hang.release.set()
    until(lambda: not any(thread.is_alive() for thread in hang.threads))
    assert calls.run(0, lambda: 7) == 7


def test_the_page_says_so_and_goes_on_without_it(running, page, limit):
    explore = Explore(page, running.url)
    explore.step()
    limit(1)
    explore.slide("way", BLOCKS)
    expect(page.locator(".no-chart")).to_contain_text("The processor Hang did not return within 1 s")
    page.get_by_role("checkbox", name="Hang").uncheck()
    explore.step()


@pytest.mark.process
def test_ctrl_c_stops_a_server_whose_processor_hangs(tmp_path):
    (plugin := tmp_path / "plugin.py").write_text(
        "import pathlib, time\n"
        "from playground.serving import processor_calls\n"
        "processor_calls.MAX_SECONDS = 600\n"
        "def hang(input_ids, logits, way=0):\n"
        "    pathlib.Path(__file__).with_name(f'{way}.begun').touch()\n"
        "    while True:\n"
        "        if way: time.sleep(600)\n"
    )
    port = free_port()
    with started(serve_command(port, "--model", str(EXPORTS / TINY), "--plugin", str(plugin)), port) as process:
        server = Running(f"http://127.0.0.1:{port}/", None)
        for way in (0, 1):
            in_thread(lambda way=way: server.post("explore/view", **PLACE, processors={"hang": {"way": way}}))
        until(lambda: len(list(tmp_path.glob("*.begun"))) == 2)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
