import logging
import traceback
from types import SimpleNamespace

import numpy as np
import pytest

from playground import PlaygroundError
from playground.models.urls import ServerAddress, is_server_url
from playground.servers import client
from playground.servers.discovery import connect
from tests.processes import free_port
from tests.stand_in import Reply, StandIn, refusal
from tests.threads import until

KEY = "sk-Secret123"


@pytest.fixture
def stand_in(tiny, monkeypatch):
    monkeypatch.setattr(client, "RETRY_WAITS", (0, 0, 0))
    monkeypatch.setenv("MY_KEY", KEY)
    with StandIn(tiny) as running:
        yield running


@pytest.mark.parametrize(
    ("given", "url", "api", "model"),
    [
        ("http://localhost:8080/", "http://localhost:8080", "http://localhost:8080/v1", None),
        ("http://u:p@[::1]:1/v1/chat/completions?k=s#a/b:c", "http://[::1]:1/v1", "http://[::1]:1/v1", "a/b:c"),
        ("http://localhost:11434/api/generate", "http://localhost:11434", "http://localhost:11434/v1", None),
        ("https://localhost/v1beta/openai", "https://localhost/v1beta/openai", "https://localhost/v1beta/openai", None),
    ],
)
def test_a_url_is_taken_apart(given, url, api, model):
    address = ServerAddress.parse(given)
    assert (address.url, address.openai_api, address.model) == (url, api, model)
    assert is_server_url(given)
    assert not is_server_url("https://huggingface.co/owner/name")


@pytest.mark.parametrize(("kind", "found", "top"), [("vllm", "vllm", 20), ("completions", "openai", 5)])
def test_the_raw_distribution_is_the_models(tiny, kind, found, top):
    with StandIn(tiny, kind) as stand_in:
        server = connect(stand_in.url)
        listed = server.next_token([5, 6, 7]).position.top[:top]
    assert (server.kind, server.model, server.completions_top) == (found, "tiny", top)
    expected = np.sort(stand_in.logprobs([5, 6, 7]))[::-1][:top]
    assert [token.logprob for token in listed] == pytest.approx(expected)


def test_one_of_several_models_must_be_named(tiny):
    with StandIn(tiny, "chat", names=("small", "large")) as stand_in:
        assert connect(f"{stand_in.url}/v1#large").model == "large"
        with pytest.raises(PlaygroundError, match=r"several models. It has small, large"):
            connect(stand_in.url)
        with pytest.raises(PlaygroundError, match=r"no model with the name.*#large"):
            connect(f"{stand_in.url}#larg")


@pytest.mark.parametrize(
    ("fault", "requests", "message"),
    [
        (refusal(503, "Loading model"), 4, "still loading its model after 4 tries"),
        (refusal(429, "Slow down"), 4, "limiting the rate"),
        (refusal(429, "Slow down", retry_after=60), 1, "Try again in 60 s"),
        (Reply(502, b"<html>Bad gateway</html>"), 4, "HTTP 502"),
        (Reply(hang_up=True), 4, "closed the connection"),
        (refusal(400, "This model's maximum context length is 8 tokens."), 1, "no room for this text"),
        (refusal(500, "Out of memory"), 1, "HTTP 500.*Out of memory"),
        (refusal(200, "Out of memory"), 1, "Out of memory"),
        (Reply(body=b"\xff<html>"), 1, "not JSON"),
        (Reply(body=[1, 2]), 1, "not in the form that vLLM uses"),
        (Reply(body={"choices": [{"text": "a", "logprobs": {"tokens": 3}}]}), 1, "not in the form"),
        (Reply(body={"choices": [{"text": "a"}]}), 1, "without log-probabilities"),
        (Reply(body=b" " * 1000, drip=0.02), 1, "did not answer within 0.5 s"),
    ],
)
def test_a_fault_is_named_after_a_bounded_number_of_tries(stand_in, fault, requests, message):
    server = connect(stand_in.url)
    server.next_token([5])
    before, server.client.timeout = len(stand_in.received), 0.5 if fault.drip else 60
    stand_in.faults += [fault] * requests
    with pytest.raises(PlaygroundError, match=message):
        server.next_token([5])
    server.client.timeout = 60
    until(lambda: not stand_in.faults)  # A busy server may read the request after its client has given up.
    assert server.next_token([5]).position.top
    assert len(stand_in.received) - before == requests + 1


def test_a_passing_fault_is_retried(stand_in):
    stand_in.faults += [refusal(503, "Loading model"), Reply(hang_up=True), refusal(429, "Slow down")]
    assert connect(stand_in.url).model == "tiny"


def test_the_waits_grow_or_are_as_long_as_asked_and_every_try_is_counted(tiny, monkeypatch):
    waits = []
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=waits.append))
    with StandIn(tiny) as stand_in:
        server = connect(stand_in.url)
        server.next_token([5])
        server.client.requests, server.client.max_requests = 0, 6
        stand_in.faults += [Reply(hang_up=True), refusal(429, "Slow down", retry_after=7), refusal(503, "Busy")]
        assert server.next_token([5]).position.top
        assert (waits, server.client.requests) == ([0.5, 7, 2], 4)
        stand_in.faults += [refusal(503, "Busy")] * 3
        with pytest.raises(PlaygroundError, match=r"budget of 6 requests.* is spent"):
            server.next_token([5])
        assert len(stand_in.faults) == 1


def test_a_server_that_is_down_is_named():
    with pytest.raises(PlaygroundError, match=r"at http://127.0.0.1:\d+ cannot be reached"):
        connect(f"http://127.0.0.1:{free_port()}")


def test_the_key_reaches_no_proxy_and_follows_no_redirect(stand_in, tiny, monkeypatch):
    stand_in.key = KEY
    with StandIn(tiny) as other:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, other.url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        server = connect(stand_in.url, "MY_KEY")
        stand_in.faults.append(Reply(307, b"", {"Location": f"{other.url}/v1/completions"}))
        with pytest.raises(PlaygroundError, match="redirects are not followed"):
            server.next_token([5])
    assert not other.received
    with pytest.raises(PlaygroundError, match="wants a key"):
        connect(stand_in.url)


@pytest.mark.parametrize(
    ("url", "variable"),
    [
        ("http://{host}", "MY_KEY"),
        ("http://{host}", KEY),
        (f"http://me:{KEY}@{{host}}", None),
        (f"http://{KEY}@{{host}}", None),
        (f"http://me:{KEY}/x@{{host}}", None),
        (f"http://{{host}}?key={KEY}", None),
    ],
)
def test_no_error_or_log_holds_the_key(stand_in, caplog, url, variable):
    caplog.set_level(logging.DEBUG)
    stand_in.faults.append(refusal(401, f"Wrong key: {KEY}, or sk-Sec****123."))
    with pytest.raises(PlaygroundError) as caught:
        connect(url.format(host=stand_in.url.removeprefix("http://")), variable)
    assert "Sec" not in "".join(traceback.format_exception(caught.value)) + caplog.text
