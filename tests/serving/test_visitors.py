"""A hosted server offers only what its host chose, and nothing that one visitor typed reaches another."""

import json
from contextlib import ExitStack, closing
from dataclasses import dataclass

import httpx
import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError
from playwright.sync_api import expect

import playground
from playground import PlaygroundError
from playground.models.catalogue import shipped_entries
from playground.servers import client as server_client
from playground.serving.app import PageServer, launch
from playground.serving.hosting import Hosting
from playground.serving.services import SharedServices
from playground.ui.model_list import ModelSpec
from tests.cli import conftest as cli_fixtures
from tests.processes import free_port
from tests.stand_in import StandIn, refusal
from tests.support import EXPORTS
from tests.ui.explore_page import Explore
from tests.ui.support import Running, serving

TINY = str(EXPORTS / "safetensors-llama3")
SECRET = "zanzibar"
cli = cli_fixtures.cli


@dataclass
class Visitor(Running):
    """Someone with cookies of their own."""

    client: httpx.Client

    def post(self, route, **request):
        return self.client.post(f"{self.url}live/{route}", json=request)

    def place(self, model, text):
        ids = self.call("explore/prompt", model=model, text=text)["ids"]
        return {"model": model, "ids": ids, "prompt_length": len(ids)}


@pytest.fixture
def visitor():
    with ExitStack() as clients:

        def arrive(url, password=None):
            client = clients.enter_context(httpx.Client(trust_env=False, timeout=120))
            if password:
                client.post(f"{url}login", data={"username": "anyone", "password": password})
            return Visitor(url, None, client)

        yield arrive


@pytest.fixture
def keyed(tiny, tmp_path, monkeypatch):
    """A server that needs a key. The user's own catalogue has it, and a model on disk."""
    with StandIn(tiny, "completions", key="sk-private") as stand_in:
        models = [
            {"name": "paid", "url": stand_in.url, "api_key_env": "MY_KEY"},
            {"name": "mine", "path": TINY},
            {"name": "moved", "path": str(tmp_path / "private-folder")},
        ]
        (file := tmp_path / "models.yaml").write_text(json.dumps({"version": 1, "models": models}))
        monkeypatch.setenv("LOGIT_PLAYGROUND_MODELS", str(file))
        monkeypatch.setenv("MY_KEY", "sk-private")
        yield stand_in


@pytest.fixture
def on_a_space(monkeypatch):
    """Hosted mode, on loopback."""
    monkeypatch.setenv("SYSTEM", "spaces")


def launched(*arguments, **options):
    return playground.launch(*arguments, port=free_port(), open_browser=False, block=False, **options)


@pytest.mark.parametrize("is_broken", [False, True])
def test_visitors_get_the_built_in_catalogue_only(keyed, tmp_path, visitor, is_broken):
    first = ModelSpec.of(TINY)
    services = SharedServices.for_server(Hosting(hosted=True), [first])
    if is_broken:
        (tmp_path / "models.yaml").write_text("models: [")
    with closing(launch(services, "127.0.0.1", free_port())) as server:
        guest = visitor(server.url)
        names = [entry.name for entry in shipped_entries()]
        offered = [model["name"] for model in guest.call("shell/config")["models"]]
        assert offered == [first.name, *names, *(f"{name} (int8)" for name in names)]
        for name in ("paid", "PAID", "mine", "mine (int8)"):
            run = {"model": name, "vocab_size": 300, "prompt": {"text": "a"}, "leaf": 0, "selected": 0, "sampler": {}}
            run |= {"nodes": [{"id": 5, "parent": -1, "how": "prompt"}], "samplers": []}
            for route, request in [
                ("shell/prepare", {"model": name}),
                ("explore/prompt", {"model": name, "text": "a"}),
                ("explore/admit", {"run": run}),
                ("pitfalls/compare", {"model": name, "lesson": "double-softmax"}),
                ("compare/models", {"model": first.name, "other": name, "prompt": "a"}),
                ("doctor/loop", {"model": name, "ids": "5"}),
            ]:
                assert "has no model named" in guest.refusal(route, **request)
        api = Client(server.url, verbose=False, analytics_enabled=False)
        with closing(api), pytest.raises(AppError, match="has no model named"):
            api.predict("a", model="paid", api_name="/inspect")
    assert keyed.received == []


def test_a_saved_run_cannot_choose_the_hosts_own_entry(keyed, on_a_space, tmp_path):
    run = {"model": "mine", "vocab_size": 300, "prompt": {"text": "a"}, "leaf": 0, "selected": 0, "sampler": {}}
    run |= {"format": "logit-playground-run", "version": 2}
    run |= {"nodes": [{"id": 5, "parent": -1, "how": "prompt"}], "samplers": []}
    (file := tmp_path / "run.json").write_text(json.dumps(run))
    with pytest.raises(PlaygroundError, match="Load that model and pass it"):
        launched(run=file)


def test_a_key_is_never_offered_without_a_password(keyed, cli, on_a_space):
    for arguments in [
        ["--model", "paid"],
        ["--model", TINY, "--model", "Paid"],
        ["--model", keyed.url, "--api-key-env", "MY_KEY"],
        ["--model", keyed.url.replace("//", "//me:sk-private@")],
        ["--model", f"{keyed.url}?key=sk-private"],
    ]:
        code, _, err = cli("serve", "--no-browser", "--port", free_port(), *arguments)
        assert (code, "--password" in err, "sk-private" in err) == (2, True, False)
    assert keyed.received == []
    with pytest.raises(PlaygroundError, match="password="):
        launched(playground.load("paid"))


def test_visitors_share_one_budget(keyed, on_a_space, visitor, capsys):
    with launched("paid", password="sesame", max_requests=9) as page:
        assert "Visitors may make 9 requests in all to paid" in capsys.readouterr().err
        keyed.received.clear()
        api = Client(page.url, auth=("anyone", "sesame"), verbose=False, analytics_enabled=False)
        guests = [visitor(page.url, "sesame") for _ in range(10)]
        places = [guest.place("paid", f"Hi {number}") for number, guest in enumerate(guests)]
        answers = [guest.post("explore/view", **place) for guest, place in zip(guests, places, strict=True)]
        assert (answers[0].status_code, answers[-1].status_code) == (200, 400)
        assert "budget of 9 requests" in answers[-1].text
        with closing(api), pytest.raises(AppError, match="budget of 9 requests"):
            api.predict("one two three four", api_name="/inspect")
        assert guests[0].post("explore/view", **places[0], settings={"top_k": 2}).status_code == 200
        assert len(keyed.received) == 9


def test_the_budget_has_a_default_and_is_printed(keyed, cli, monkeypatch):
    left = []

    def wait(server):
        left.append(server.services.model("paid").requests_left)
        server.close()

    monkeypatch.setattr(PageServer, "wait", wait)
    monkeypatch.setattr("playground.serving.startup.leave_a_core", lambda: None)
    serve = ["serve", "--no-browser", "--port", free_port(), "--model", TINY, "--model", "paid"]
    assert "1,000 requests in all to paid" in cli(*serve, "--hosted", "--password", "sesame")[2]
    assert "requests" not in cli(*serve)[2]
    assert left == [1000, None]
    assert "from 1 up" in cli(*serve, "--hosted", "--max-requests", 0)[2]
    assert "not in hosted mode" in cli(*serve, "--max-requests", 5)[2]


def test_a_model_that_does_not_open_shows_its_path_in_the_log_only(keyed, visitor, caplog):
    with serving("mine", "moved", hosted=True) as running:
        guest = visitor(running.url)
        for route in ("shell/prepare", "shell/model"):
            assert guest.refusal(route, model="moved").startswith("moved could not be opened. The host can see why")
        assert "private-folder" in caplog.text
        shown = guest.post("shell/prepare", model="mine").text + guest.post("shell/config").text
        assert str(EXPORTS) not in shown and '"vocab_size":300' in shown


def test_a_processors_message_goes_to_the_log_only(visitor, caplog):
    def needs_a_file(input_ids, logits):
        raise FileNotFoundError("/home/host/private.npy")

    with serving(TINY, hosted=True, processors=[needs_a_file]) as running:
        guest = visitor(running.url)
        place = guest.place(running.services.models.default, "a") | {"processors": {"needs_a_file": {}}}
        for route, more in [("explore/view", {}), ("explore/sweep", {"setting": "top_k"})]:
            shown = guest.post(route, **place, **more).text
            assert "raised FileNotFoundError at line" in shown and "private" not in shown
    assert "/home/host/private.npy" in caplog.text


@pytest.mark.parametrize("status", [400, 404, 500])
def test_a_failing_server_is_shown_by_its_public_name(tiny, visitor, monkeypatch, status):
    class Gateway(StandIn):
        def answer(self, request):
            request.path = request.path.removeprefix("/acme-account")
            return super().answer(request)

    monkeypatch.setattr(server_client, "RETRY_WAITS", ())
    with Gateway(tiny, "completions") as gateway, serving(f"{gateway.url}/acme-account/v1", hosted=True) as running:
        guest, name = visitor(running.url), running.services.models.default
        shown = guest.post("shell/prepare", model=name).text + guest.post("shell/config").text
        gateway.faults.extend([refusal(status, "No POST /acme-account/v1/completions in /home/acme/models")] * 9)
        failure = guest.post("explore/view", **guest.place(name, "Hi"))
        assert (failure.status_code, name in failure.text) == (502, True)
        assert "acme" not in shown + failure.text


def test_no_word_that_one_visitor_typed_reaches_another(tiny, visitor):
    with StandIn(tiny, "completions") as stand_in, serving(stand_in.url, hosted=True) as running:
        writer, reader, name = visitor(running.url), visitor(running.url), running.services.models.default
        written, own = writer.place(name, f"My {SECRET}"), reader.place(name, "Hi")
        assert SECRET in writer.post("explore/text", **written).text
        assert reader.call("explore/find", **own, query="zanz") == []
        for route, request in [
            ("explore/text", written),
            ("explore/view", own | {"token": written["ids"][-1]}),
            ("explore/explain", own | {"candidate": written["ids"][-1]}),
            ("explore/step", own | {"force": written["ids"][-1]}),
            ("doctor/loop", {"model": name, "ids": str(written["ids"])}),
        ]:
            assert SECRET not in reader.post(route, **request).text, route


def test_a_visitor_cannot_learn_which_texts_a_server_was_asked_about(tiny, visitor):
    with StandIn(tiny) as stand_in:
        services = SharedServices.for_server(Hosting(hosted=True), [ModelSpec.of(stand_in.url, tokenizer=TINY)], False)
        with closing(launch(services, "127.0.0.1", free_port())) as server:
            writer, reader = visitor(server.url), visitor(server.url)
            place = writer.place(services.models.default, SECRET)
            token = writer.call("explore/step", **place)["id"]
            question = place | {"ids": [*place["ids"], token], "start": len(place["ids"])}
            assert [each.call("explore/score", **question) == [None] for each in (writer, reader)] == [False, True]


def test_a_local_models_answers_do_not_depend_on_what_another_visitor_did(visitor):
    def answers(guest, name, text):
        place, settings = guest.place(name, text), {"seed": 1, "regex": "[a-z ]+"}
        search = {"model": name, "prompt": text, "settings": {"strategy": "beam", "num_beams": 2}, "steps": 2}
        return [
            [row["id"] for row in guest.call("explore/find", **place, query="zanz")],
            guest.call("explore/step", **place, settings=settings)["id"],
            guest.call("explore/text", **place),
            guest.call("search/result", **search)["text"],
            guest.call("compare/cache", model=name, prompt=text)["prompt_ids"],
            guest.call("shell/config"),
            guest.call("shell/line"),
        ]

    with serving(TINY, hosted=True) as alone, serving(TINY, hosted=True) as shared:
        name = alone.services.models.default
        answers(visitor(shared.url), name, f"My {SECRET}")
        assert answers(visitor(shared.url), name, "My") == answers(visitor(alone.url), name, "My")


def test_two_browsers_have_their_own_words_and_keep_them_over_a_reload(tiny, new_page):
    with StandIn(tiny, "completions") as stand_in, serving(stand_in.url, hosted=True) as running:
        writer, reader = (Explore(new_page(), running.url) for _ in range(2))
        writer.prompt(f"My {SECRET}")
        expect(writer.tokens).to_have_count(2)
        writer.page.reload()
        expect(writer.tokens.last).to_contain_text(SECRET)
        writer.step()
        with reader.page.expect_response("**/explore/find") as response:
            reader.view("Find").locator("input").fill("zanz")
        assert response.value.json() == []
        with writer.page.expect_request("**/explore/step") as request:
            writer.step()
        text = {key: request.value.post_data_json[key] for key in ("model", "ids", "prompt_length")}
        shown = [each.page.request.post(f"{running.url}live/explore/text", data=text) for each in (writer, reader)]
        assert [SECRET in answer.text() for answer in shown] == [True, False]


@pytest.mark.parametrize(
    ("path", "has_key"),
    [
        ("/sk-abc/v1", True),
        ("/token/abc", True),
        ("/v1/9f86d081884c7d659a2feaa0/openai", True),
        ("/123e4567-e89b-12d3-a456-426614174000/v1", True),
        ("/v1/chat/completions", False),
        ("/llama/v1", False),
        ("/upstream/SmolLM2-135M-Instruct", False),
    ],
)
def test_a_key_in_a_urls_path_counts_as_a_key(path, has_key):
    assert ModelSpec(f"http://127.0.0.1:9{path}#name").has_key == has_key


@pytest.mark.parametrize(
    ("page", "name"),
    [
        ("tree/main", "name"),
        ("tree/refs%2Fpr%2F1", "name@refs/pr/1"),
        # Saved runs and share links hold these names.
        ("blob/main/model-Q4_0.gguf", "model-Q4_0.gguf"),
        ("blob/main/onnx/model.onnx", "onnx/model.onnx"),
        ("blob/main/model.onnx", "main/model.onnx"),
    ],
)
def test_a_hub_link_is_named_by_its_file_or_else_its_repo(page, name):
    assert ModelSpec(f"https://huggingface.co/owner/name/{page}").name == name
