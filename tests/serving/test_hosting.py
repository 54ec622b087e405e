"""Hosted mode: what visitors may ask, the password, and fair shares."""

import asyncio
import json
import os
import random
import threading

import httpx
import pytest

from playground.models import Context, machine
from playground.serving.hosting import HOSTED_LIMITS, Hosting
from playground.serving.jobs import Job, Priority
from playground.serving.workers import CoreGate, JobKind, WorkerPool
from playground.ui.errors import RequestError
from playground.ui.routes import ROUTES
from tests.support import EXPORTS, SAMPLES

MODEL = "SmolLM2-135M-Instruct"
PLACE = {"model": MODEL, "ids": [504, 1033], "prompt_length": 2}
EXTRAS = {"start": 1, "candidate": 0, "draws": [], "setting": "top_p", "query": "a", "text": "a"}
OWN_EXTRAS = {
    "explore/converse": {"messages": [{"role": "user", "content": "a"}]},
    "explore/rank": {"texts": [" a"]},
    "explore/masks": {"start": 2, "settings": {"regex": "a+"}},
}
TEXT_ROUTES = [
    name for name, route in ROUTES.items() if name.startswith("explore") and "ids" in route.request_type.model_fields
]


def request_for(name, **changes):
    fields = ROUTES[name].request_type.model_fields
    required = {key: value for key, value in EXTRAS.items() if key in fields and fields[key].is_required()}
    return PLACE | required | OWN_EXTRAS.get(name, {}) | changes


@pytest.mark.parametrize(
    ("host", "on_space", "hosted"),
    [("127.0.0.1", False, False), ("localhost", False, False), ("::1", False, False), ("0.0.0.0", False, True),
     ("classroom.example", False, True), ("127.0.0.1", True, True)],
)  # fmt: skip
def test_hosted_mode_turns_itself_on(monkeypatch, host, on_space, hosted):
    if on_space:
        monkeypatch.setenv("SPACE_ID", "someone/playground")
    assert Hosting.detect(host, False, None, None).hosted is hosted


@pytest.mark.parametrize("name", TEXT_ROUTES)
def test_every_route_that_takes_a_text_enforces_the_limits(hosted, name):
    assert hosted.post(name, **request_for(name)).status_code == 200
    assert "at most 1,024" in hosted.refusal(name, **request_for(name, ids=[5] * 1025, prompt_length=1025))
    assert "at most 512" in hosted.refusal(name, **request_for(name, ids=[5] * 515))
    assert "no token 49152" in hosted.refusal(name, **request_for(name, ids=[5, 49152]))
    assert "no model named" in hosted.refusal(name, **request_for(name, model=str(EXPORTS / "genai")))


def test_a_visitor_gets_only_the_listed_models(hosted):
    assert [model["name"] for model in hosted.call("shell/config")["models"]] == [MODEL]
    for source in (str(EXPORTS / "genai"), "distilbert/distilgpt2"):
        assert "only the models in its list" in hosted.refusal("shell/open_model", source=source)
        assert "no model named" in hosted.refusal("shell/prepare", model=source)


def test_a_run_cannot_name_a_path_even_on_a_local_server(server):
    run = json.loads((SAMPLES / "run-v1.json").read_bytes()) | {"model": str(EXPORTS / "optimum-merged")}
    assert "no model named" in server.refusal("explore/admit", run=run)
    assert "no model named" in server.refusal("shell/prepare", model=run["model"])


def test_a_step_stops_at_the_limit_on_new_tokens(hosted):
    assert "at most 512 new tokens" in hosted.refusal("explore/step", **PLACE | {"ids": [5] * 514})


def test_oversized_requests_are_refused_on_every_route(hosted):
    with httpx.Client(
        base_url=hosted.url, trust_env=False, timeout=120, headers={"content-type": "application/json"}
    ) as client:
        for name, route in ROUTES.items():
            limit = HOSTED_LIMITS.upload_bytes if route.kind == "upload" else HOSTED_LIMITS.request_bytes
            assert client.post(f"live/{name}", content=b" " * (limit + 1)).status_code == 413, name
        assert client.post("gradio_api/queue/join", content=b" " * 3 * 2**20).status_code == 413
        undeclared = client.post("live/explore/view", content=iter([b" " * 2**20] * 3))
        assert "larger than the 2 MB" in undeclared.json()["error"]


def test_rubbish_gets_a_message_on_every_route(hosted):
    not_text = random.Random(0).randbytes(2000)
    for name, route in ROUTES.items():
        if route.kind == "upload":
            answer = httpx.post(f"{hosted.url}live/{name}", content=not_text, trust_env=False, timeout=120)
            assert answer.status_code < 500 and answer.json()["error"], name
        else:
            assert "not valid" in hosted.refusal(name, rubbish=True)


def test_sliders_and_steps_are_answered_while_a_long_job_is_under_way(hosted, monkeypatch):
    begun, may_finish, feed = threading.Event(), threading.Event(), Context.feed

    def held_up(self, tokens, **options):
        if options.get("lens"):
            begun.set()
            may_finish.wait(120)
        return feed(self, tokens, **options)

    monkeypatch.setattr(Context, "feed", held_up)
    job = threading.Thread(target=hosted.post, args=["explore/layers"], kwargs=PLACE | {"ids": [7, 8]})
    job.start()
    assert begun.wait(120)
    assert hosted.call("explore/step", **PLACE, force=9)["id"] == 9
    assert job.is_alive()
    may_finish.set()
    job.join()


def test_a_slider_never_runs_the_model(hosted, monkeypatch):
    hosted.call("explore/view", **PLACE)
    monkeypatch.setattr(Context, "feed", None)
    assert "3 of 49,152" in hosted.call("explore/view", **PLACE, settings={"top_k": 3})["summary"]


def test_a_full_pool_says_that_it_is_busy_and_then_recovers():
    async def overfill():
        pool, go = (
            WorkerPool("test", workers=1, max_waiting=1, gate=CoreGate(), kind=JobKind(at_once=1)),
            threading.Event(),
        )
        admitted = [asyncio.create_task(pool.run(Job(Priority.LONG), go.wait)) for _ in range(2)]
        await asyncio.sleep(0)
        with pytest.raises(RequestError, check=lambda error: error.kind == "busy"):
            await pool.run(Job(Priority.LONG), int)
        go.set()
        return [*await asyncio.gather(*admitted), await pool.run(Job(Priority.LONG), int)]

    # On a thread of its own, since Playwright may have a loop running on this one.
    results = []
    thread = threading.Thread(target=lambda: results.extend(asyncio.run(overfill())))
    thread.start()
    thread.join()
    assert results == [True, True, 0]


@pytest.mark.parametrize(("cpus", "chosen", "threads"), [(1, None, 1), (2, None, 1), (4, None, 3), (2, "2", 2)])
def test_a_hosted_server_leaves_a_core_unless_told_otherwise(monkeypatch, cpus, chosen, threads):
    monkeypatch.setattr(os, "environ", {"LOGIT_PLAYGROUND_THREADS": chosen} if chosen else {})
    monkeypatch.setattr(machine, "_usable_cpus", lambda cgroup: cpus)
    monkeypatch.setattr(machine.psutil, "cpu_count", lambda logical: cpus)
    machine.leave_a_core()
    assert machine.thread_count() == threads
