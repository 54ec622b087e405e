"""The page with a server as its model. The server is a stand-in on loopback."""

import json
import re

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from playground.decoding.formats.run_file import read_link
from playground.servers import client
from playground.servers.tokens import CAPACITY
from tests.servers.variants import Scripted
from tests.stand_in import StandIn, refusal
from tests.ui.explore_page import Explore
from tests.ui.support import serving


def saved_run(running, name, text):
    ids = running.call("explore/prompt", model=name, text=text)["ids"]
    token = running.call("explore/view", model=name, ids=ids, prompt_length=len(ids))["rows"][0]["id"]
    nodes = [{"id": each, "parent": place - 1, "how": "prompt"} for place, each in enumerate(ids)]
    nodes.append({"id": token, "parent": len(ids) - 1, "how": "forced"})
    size = running.call("shell/model", model=name)["vocab_size"]
    run = {"model": name, "vocab_size": size, "prompt": {"text": text}, "nodes": nodes, "leaf": len(ids), "selected": 1}
    return run | {"sampler": {"settings": {"logit_bias": {str(token): 2}}}, "samplers": []}


def labels_of(running, run):
    labels = running.call("explore/admit", run=run)
    biased = run["sampler"]["settings"]["logit_bias"]
    return [labels[str(token)] for token in (*(node["id"] for node in run["nodes"]), *biased)]


def test_made_up_ids_never_show_as_other_tokens(tiny):
    with StandIn(tiny, "completions") as stand_in, serving(stand_in.url.replace("//", "//me:Secret@")) as running:
        stand_in.draw = lambda *_: 50
        name = running.services.models.default
        run = saved_run(running, name, "Hi there")
        before, link = labels_of(running, run), running.call("explore/link", run=run)
        assert before[:2] == ["Hi", "·there"]
        shown = [running.call("shell/config"), running.call("shell/model", model=name), read_link(link).to_json()]
        assert "Secret" not in json.dumps(shown)

        pool = running.services.models
        pool.open(pool.spec(name))  # As after a restart: the same server, with new ids.
        assert "ids hold only while the model stays open" in running.refusal("explore/admit", run=run)
        assert labels_of(running, running.call("explore/open_link", link=link)) == before


def test_a_run_is_refused_by_a_model_with_other_tokens(tiny):
    with serving(tiny.info.source) as running:
        run = saved_run(running, running.services.models.default, "Hi")
        run["pieces"] = {run["nodes"][0]["id"]: b"other".hex()}
        assert "another vocabulary" in running.refusal("explore/admit", run=run)


@pytest.mark.parametrize("hosted", [True, False])
def test_only_the_local_picker_opens_a_url(tiny, hosted):
    with StandIn(tiny) as stand_in, serving(tiny.info.source, hosted=hosted) as running:
        url, name = stand_in.url, running.services.models.default
        run = saved_run(running, name, "Hi") | {"model": url, "pieces": {1: "41"}}
        link = running.call("explore/link", run=run)
        for route, request in [
            ("shell/model", {"model": url}),
            ("shell/prepare", {"model": url}),
            ("shell/open_model", {"source": tiny.info.source, "tokenizer": url}),
            ("shell/open_model", {"source": tiny.info.source, "adapter": url}),
            ("shell/open_model", {"source": url.replace("//", "//me:Secret@")}),
            ("explore/prompt", {"model": url, "text": "Hi"}),
            ("explore/admit", {"run": running.call("explore/open_link", link=link)}),
            ("compare/models", {"model": name, "other": url, "prompt": "Hi"}),
            *([("shell/open_model", {"source": url})] if hosted else []),
        ]:
            assert "Secret" not in running.refusal(route, **request)
        assert not stand_in.received
        if not hosted:
            assert running.call("shell/open_model", source=url)["name"] == url.removeprefix("http://")


def test_explore_steps_a_server_and_survives_its_faults(page, smol, monkeypatch):
    monkeypatch.setattr(client, "RETRY_WAITS", ())
    with StandIn(smol) as stand_in, serving(stand_in.url) as running:
        explore = Explore(page, running.url)
        explore.prompt("The capital of")
        expect(explore.chart).to_contain_text("France")
        expect(explore.chart).to_contain_text("unlisted")
        best = np.exp(stand_in.logprobs(smol.encode("The capital of")).max())
        assert explore.bars()[0][0] == pytest.approx(best)
        explore.step(2)

        asked = len(stand_in.received)
        explore.slide("temperature", 1.5)
        expect(page.get_by_text("an estimate").first).to_be_visible()
        explore.slide("top-k", 5)
        expect(page.get_by_text("are exact").first).to_be_visible()
        explore.button("Back").click()
        expect(explore.tokens).to_have_count(4)
        assert len(stand_in.received) == asked

        explore.candidates.nth(7).click()
        expect(explore.tokens).to_have_count(5)
        stand_in.faults.append(refusal(503, "Loading model"))
        explore.button("Step").click()
        expect(explore.error).to_contain_text("still loading its model")
        explore.step()
        expect(explore.tokens).to_have_count(6)
        expect(explore.view("Model")).to_contain_text("No logit lens")


@pytest.mark.parametrize("kind", ["vllm", "completions"])
def test_a_top_list_is_exported_without_sliders_and_written_as_a_grid(tiny, kind):
    with StandIn(tiny, kind) as stand_in, serving(stand_in.url) as running:
        name = running.services.models.default
        search = {"model": name, "prompt": "Hi there", "settings": {}, "steps": 2}
        grid = running.call("search/samples", search=search, setting="temperature", values=[2], seeds=[1, 2])
        assert [len(cell["token_ids"]) for cell in grid["columns"][0]["cells"]] == [2, 2]
        assert "a draw may differ" in grid["notes"][-1]

        ids = [*grid["prompt_ids"], grid["columns"][0]["cells"][0]["token_ids"][0]]
        nodes = [{"id": each, "parent": place - 1, "how": "prompt"} for place, each in enumerate(ids)]
        nodes[-1]["how"] = "forced"
        run = {"model": name, "vocab_size": running.services.model(name).vocab_size, "prompt": {"text": "Hi there"}}
        run |= {"nodes": nodes, "leaf": len(ids) - 1, "selected": len(ids) - 1, "sampler": {}, "samplers": []}
        asked = len(stand_in.received)
        html = running.call("explore/report", run=run)
        assert len(stand_in.received) <= asked + 1
        assert "The sliders work at no position" in html
        assert "the sliders need the whole vocabulary" in html


class Visitor:
    """It keeps its own cookies, as a browser does."""

    def __init__(self, running, client):
        self.url, self.client, self.model = running.url, client, running.services.models.default

    def post(self, route, **request):
        return self.client.post(f"{self.url}live/{route}", json=request)

    def run(self, text):
        """A prompt and one greedy token, as the page would save them."""
        ids = self.post("explore/prompt", model=self.model, text=text).json()["ids"]
        position = {"model": self.model, "ids": ids, "prompt_length": len(ids), "settings": {"strategy": "greedy"}}
        ids = [*ids, self.post("explore/step", **position).json()["id"]]
        nodes = [{"id": each, "parent": place - 1, "how": "prompt"} for place, each in enumerate(ids)]
        nodes[-1]["how"] = "forced"
        run = {"model": self.model, "vocab_size": CAPACITY, "prompt": {"text": text}, "nodes": nodes}
        return position, run | {"leaf": len(ids) - 1, "selected": 0, "sampler": {}, "samplers": []}


def test_a_visitor_cannot_find_or_ask_for_what_another_typed_or_was_told():
    scripted = Scripted(["</s>", " and", " zebra"], {"Zanzibar": {" zebra": 1}})
    with (
        StandIn(scripted, "completions") as stand_in,
        serving(stand_in.url, hosted=True) as running,
        httpx.Client(trust_env=False, timeout=120) as one,
        httpx.Client(trust_env=False, timeout=120) as other,
    ):
        first, second = Visitor(running, one), Visitor(running, other)
        (secret_position, secret), (position, _) = first.run("Zanzibar"), second.run("Hello")
        ids = [node["id"] for node in secret["nodes"]]
        requests = [
            *(("explore/find", position | {"query": query}) for query in ("Zan", "zeb")),
            *(("explore/explain", position | {"candidate": token}) for token in ids),
            *(("explore/step", position | {"force": token}) for token in ids),
            *((f"explore/{route}", secret_position) for route in ("view", "csv")),
            ("explore/text", {"model": first.model, "ids": ids, "prompt_length": 1}),
            *(
                (f"explore/{route}", {"run": secret | {"prompt": {"text": ""}}})
                for route in ("admit", "save", "report")
            ),
        ]
        words = re.compile("|".join(["Zanzibar", "zebra", b"Zanzibar".hex()]))
        assert not [route for route, request in requests if words.search(second.post(route, **request).text)]
        assert all(words.search(first.post(route, **request).text) for route, request in requests[-6:])

        opened = second.post("explore/open_link", link=first.post("explore/link", run=secret).json()).json()
        assert sorted(second.post("explore/admit", run=opened).json().values()) == ["Zanzibar", "·zebra"]
