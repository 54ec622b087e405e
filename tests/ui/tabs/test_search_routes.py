import threading
import time
from itertools import islice

import numpy as np
import pytest

from playground.lru_cache import LRUCache
from playground.serving.jobs import current_requesters
from tests.support import DISTILGPT2, EXPORTS, MODELS
from tests.threads import until
from tests.ui.support import CLIENT, serving

CASE = MODELS[DISTILGPT2][1]
BEAM = {"strategy": "beam", "num_beams": 2}
CONTRASTIVE = {"strategy": "contrastive", "top_k": 3, "penalty_alpha": 0.6}


@pytest.fixture(scope="module")
def small():
    with serving(str(EXPORTS / "safetensors-llama3"), str(EXPORTS / "optimum-past"), hosted=True) as running:
        yield running


def search(settings, **more):
    return {"model": "safetensors-llama3", "prompt": "the cat", "settings": settings, "steps": 4} | more


def reference(name, strategy):
    settings = CASE["searches"][name]["settings"] | {"strategy": strategy}
    return search(settings, model="distilgpt2", prompt=CASE["prompt"], steps=CASE["max_new_tokens"])


def test_the_tree_grows_to_transformers_tokens_and_any_step_can_be_seen_again(server):
    request = reference("beam", "beam")
    frames = server.items("search/beams", search=request)
    assert (frames[0]["step"], frames[0]["done"], frames[-1]["done"]) == (1, False, True)
    assert frames[-1]["beams"][0]["token_ids"] == CASE["searches"]["beam"]["token_ids"]
    first = server.call("search/beam_step", search=request, step=1)
    assert [beam["token_ids"] for beam in first["beams"]] == [[token] for token in CASE["top_ids"][-1][:4]]


def test_gpt2s_states_are_reported_as_too_alike(server):
    view = server.call("search/contrastive", **reference("contrastive", "contrastive"))
    assert view["token_ids"] == CASE["searches"]["contrastive"]["token_ids"]
    assert f"different tokens is {view['likeness']:.2f}" in view["notes"][0]


def test_alpha_is_weighed_again_without_the_model(small, monkeypatch):
    small.call("search/contrastive", **search(CONTRASTIVE))
    monkeypatch.setattr(small.services.model("safetensors-llama3"), "start", None)
    confident, unlike = (
        small.call("search/contrastive_step", search=search(CONTRASTIVE), step=2, alpha=a) for a in (0, 1)
    )
    penalties = [float(row["penalty"]) for row in unlike["rows"]]
    assert (confident["winner"], unlike["winner"]) == (0, penalties.index(min(penalties)))


def test_a_search_that_was_forgotten_says_so(small, monkeypatch):
    small.call("search/beams", search=search(BEAM))
    monkeypatch.setattr(small.services.memo, "get", LRUCache(0).get)
    for response in (
        small.post("search/beam_step", search=search(BEAM), step=1),
        small.post("search/contrastive_step", search=search(CONTRASTIVE), step=1, alpha=0.5),
    ):
        assert (response.status_code, response.json()["kind"]) == (410, "forgotten")


def test_without_hidden_states_contrastive_search_says_why(small, monkeypatch):
    monkeypatch.setitem(small.services.model("optimum-past").info.missing, "hidden_states", "The graph has none.")
    assert "cannot run. The graph has none." in small.refusal(
        "search/contrastive", **search(CONTRASTIVE, model="optimum-past")
    )


@pytest.mark.parametrize("route", ["beams", "contrastive", "result"])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_beams": 9, "top_k": 9}, "9 beams, but this page allows at most 8"),
        ({"steps": 129}, "steps"),
        ({"prompt": "cat " * 1100}, "tokens"),
        ({"model": str(EXPORTS / "safetensors-gpt2")}, "no model named"),
    ],
)
def test_hosted_limits_hold_on_every_route(small, route, changes, message):
    settings = CONTRASTIVE if route == "contrastive" else BEAM
    request = search(settings | changes) if "top_k" in changes else search(settings) | changes
    assert message in small.refusal(f"search/{route}", **({"search": request} if route == "beams" else request))


def test_a_hosted_prompt_is_limited_before_the_models_context_is(hosted):
    request = search(BEAM, model=hosted.services.models.default, prompt="cat " * 1100)
    assert "allows at most 1,024" in hosted.refusal("search/result", **request)


def test_a_view_refuses_another_views_strategy(small):
    assert "needs the strategy contrastive" in small.refusal("search/contrastive", **search(BEAM))


def grid(**changes):
    return {"search": search({}), "setting": "temperature", "values": [0, 1.5], "seeds": [1, 2, 3]} | changes


def test_a_grid_is_streamed_and_each_cell_is_what_explore_steps_to(small):
    first, *_, last = small.items("search/samples", **grid())
    assert (first["columns"][0]["diversity"], last["columns"][0]["diversity"]) == (None, "0%")
    cell, ids = last["columns"][1]["cells"][2], last["prompt_ids"]
    request = {"model": "safetensors-llama3", "prompt_length": len(ids), "settings": {"temperature": 1.5, "seed": 3}}
    for token, number in zip(cell["token_ids"], cell["numbers"], strict=True):
        step = small.call("explore/step", ids=ids, **request)
        assert (step["id"], step["number"]) == (token, number)
        ids = [*ids, token]
    assert small.items("search/samples", **grid()) == [last]


def test_a_grid_keeps_to_the_hosted_batch_and_stops_when_its_visitor_leaves(small, monkeypatch):
    context, rows = type(small.services.model("safetensors-llama3").start()), []
    feed, has_left = context.feed, threading.Event()

    def counted(self, tokens, **options):
        rows.append(len(np.atleast_2d(tokens)))
        if len(rows) == 20:
            until(lambda: current_requesters().are_cancelled)
            has_left.set()
        return feed(self, tokens, **options)

    monkeypatch.setattr(context, "feed", counted)
    request = grid(search=search({"min_new_tokens": 42}, steps=42), values=[1, 2, 3], seeds=list(range(8)))
    with CLIENT.stream("POST", f"{small.url}live/search/samples", json=request) as response:
        lines = response.iter_lines()
        assert len(list(islice(lines, 5))) == 5
        until(lambda: len(rows) == 20)
    assert has_left.wait(60)
    time.sleep(0.1)  # Work that went on would make more calls: the whole grid takes 1 + 3 * 41.
    assert max(rows) == 8 and len(rows) < 25


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"setting": "num_beams"}, "must be one of repetition_penalty"),
        ({"values": [-1]}, "temperature must be"),
        ({"seeds": list(range(9))}, "seeds"),
        (
            {"search": search({}, steps=100), "values": [1, 2, 3, 4]},
            "1,200 tokens, but this page writes at most 1,024",
        ),
    ],
)
def test_a_grid_that_cannot_be_written_is_refused(small, changes, message):
    assert message in small.refusal("search/samples", **grid(**changes))


def test_a_grid_gives_the_raw_models_log_probability_a_token_which_falls_as_texts_ramble(small, tiny):
    answer = small.call("search/samples", **grid(setting="temperature", values=[0, 5], seeds=[1, 2, 3]))
    prompt, means = answer["prompt_ids"], []
    for column in answer["columns"]:
        logprobs = []
        for cell in column["cells"]:
            rows = tiny.logits([*prompt, *cell["token_ids"]])[len(prompt) - 1 : -1].astype(float)
            own = [row[token] - np.logaddexp.reduce(row) for row, token in zip(rows, cell["token_ids"], strict=True)]
            assert float(cell["logprob"]) == pytest.approx(np.mean(own), abs=0.006)
            logprobs += own
        means.append(float(column["logprob"]))
        assert means[-1] == pytest.approx(np.mean(logprobs), abs=0.006)
    assert means[0] > means[1]


def test_a_search_reads_a_whole_conversation(server, smol):
    earlier = [{"role": "user", "content": "I am Ann."}, {"role": "assistant", "content": "Hello."}]
    messages = [{"role": "system", "content": "Be brief."}, *earlier, {"role": "user", "content": "Who am I?"}]
    request = search(BEAM, model=smol.name, prompt="Who am I?", chat=True, system="Be brief.", earlier=earlier, steps=2)
    grid = server.call("search/samples", search=request | {"settings": {}}, setting="top_k", values=[0, 5], seeds=[1])
    assert server.call("search/beams", search=request)["prompt_ids"] == grid["prompt_ids"] == smol.encode(messages)
    assert grid["may_hold_any_token"] == [True, False]
