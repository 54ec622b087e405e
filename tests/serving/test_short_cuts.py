"""The quicker ways to an answer: the event loop, the token that a chart has already drawn, and a stream of one line."""

import asyncio
import json
from itertools import product

import pytest

import playground
from playground import Settings
from playground.ui.tabs.explore import steps
from tests.support import EXPORTS
from tests.ui.support import CLIENT, serving

TINY = "safetensors-llama3"
PLACE = {"model": TINY, "ids": [4, 5, 6], "prompt_length": 3}


@pytest.fixture(scope="module")
def small():
    with serving(str(EXPORTS / TINY), hosted=True, processors=[unchanged]) as server:
        yield server


def unchanged(input_ids, logits):
    return logits


@pytest.mark.parametrize(
    ("request_", "is_on_the_loop"),
    [
        ({"settings": {"temperature": 0.5, "top_p": 0.9, "preset": "vllm"}}, True),
        ({"settings": {"dry_multiplier": 1}}, False),
        ({"settings": {"regex": "[a-z ]+"}}, False),
        ({"settings": {"logit_bias": {"7": 1}}}, False),
        ({"processors": {"unchanged": {}}}, False),
        ({"padding": 20_000}, False),
    ],
)
def test_only_a_view_whose_time_is_bounded_is_computed_on_the_event_loop(small, monkeypatch, request_, is_on_the_loop):
    small.call("explore/view", **PLACE)
    loops, view = [], steps.candidates_view
    monkeypatch.setattr(steps, "candidates_view", lambda *a: loops.append(asyncio._get_running_loop()) or view(*a))
    body = json.dumps(PLACE | {key: value for key, value in request_.items() if key != "padding"})
    body += " " * request_.get("padding", 0)
    response = CLIENT.post(f"{small.url}live/explore/view", content=body, headers={"content-type": "application/json"})
    assert response.status_code == 200, response.text
    assert [loop is not None for loop in loops] == [is_on_the_loop]


def test_step_writes_what_generate_writes_whatever_chart_came_before(small, tiny):
    samplers = [{"seed": 1}, {"seed": 2}, {"seed": 1, "temperature": 0}, {"seed": 1, "top_k": 3}]
    tokens = [playground.generate(tiny, PLACE["ids"], Settings(**each), 1).token_ids[0] for each in samplers]
    assert len(set(tokens)) > 2
    for shown, (settings, token) in product(samplers, zip(samplers, tokens, strict=True)):
        small.call("explore/view", **PLACE, settings=shown)
        assert small.call("explore/step", **PLACE, settings=settings)["id"] == token


def test_step_with_a_recorded_number_or_a_bug_does_not_take_the_charts_token(small, tiny):
    settings, ranked = {"seed": 1, "top_k": 50}, (-tiny.logits(PLACE["ids"])[-1]).argsort().tolist()
    assert small.call("explore/view", **PLACE, settings=settings)["chosen"] not in (ranked[0], ranked[49])
    assert small.call("explore/step", **PLACE, settings=settings, redraw=0)["id"] == ranked[0]
    assert small.call("explore/step", **PLACE, settings=settings, redraw=0.999999)["id"] == ranked[49]
    assert small.call("explore/step", **PLACE, settings=settings, bugs=["argmax-after-top-k"])["id"] == ranked[0]


@pytest.mark.parametrize(("written", "lines"), [(3, []), (35, [{"checked": 18}, {"checked": 34}])])
def test_a_replay_ends_with_its_answer_with_or_without_lines_before_it(small, written, lines):
    request = PLACE | {"ids": PLACE["ids"] + [7] * written, "draws": []}
    assert small.items("explore/replay", **request) == [*lines, {"position": None, "is_estimate": False}]
