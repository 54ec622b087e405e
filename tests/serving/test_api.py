"""The endpoints, through gradio_client."""

import json
import math

import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError

from tests.edited_exports import edited_export
from tests.support import MODELS, REFERENCE, SMOL
from tests.ui.support import serving

CASE = next(case for case in MODELS[SMOL] if not case["chat"])


@pytest.fixture(scope="module")
def client(hosted):
    client = Client(hosted.url, verbose=False, analytics_enabled=False)
    yield client
    client.close()


def test_only_the_two_endpoints_are_published_with_their_types(client):
    endpoints = client.view_api(return_format="dict")["named_endpoints"]
    assert set(endpoints) == {"/inspect", "/generate"}
    assert endpoints["/inspect"]["parameters"][0]["python_type"]["type"].startswith("str | list[int] | list[dict")
    assert "token_ids: list[int]" in endpoints["/generate"]["returns"][0]["python_type"]["type"]


def test_inspect_gives_transformers_numbers(client):
    positions = client.predict(CASE["prompt"], settings={"top_k": 1}, api_name="/inspect")["positions"]
    assert [[each["id"] for each in position["candidates"]] for position in positions] == CASE["top_ids"]
    best, second, *_ = positions[-1]["candidates"]
    assert best["prob"] == pytest.approx(math.exp(CASE["top_logits"][-1][0] - CASE["logsumexp"][-1]), rel=3e-3)
    assert (best["sampler_prob"], second["cut_by"]) == (1, "top_k")


def test_generate_gives_transformers_tokens(client):
    run = client.predict(CASE["ids"], settings={"strategy": "beam", "num_beams": 4}, api_name="/generate")
    assert run["token_ids"] == CASE["searches"]["beam"]["token_ids"]


@pytest.mark.parametrize(
    ("endpoint", "arguments", "message"),
    [
        ("/inspect", {"prompt": 5}, "prompt"),
        ("/inspect", {"prompt": None}, "prompt"),
        ("/inspect", {"top": "3"}, "top: input should be a valid integer"),
        ("/inspect", {"top": 101}, "at most 100"),
        ("/inspect", {"prompt": [5] * 1025}, "at most 1,024"),
        ("/inspect", {"model": "distilgpt2"}, "no model named"),
        ("/generate", {"max_new_tokens": 513}, "at most 512"),
        ("/generate", {"max_new_tokens": -1}, "max_new_tokens must be"),
        ("/generate", {"settings": {"strategy": "beam", "num_beams": 9}}, "at most 8"),
        ("/generate", {"settings": {"top_p": 2}}, "top_p must be"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_call_is_told_why(client, endpoint, arguments, message):
    with pytest.raises(AppError, match=message):
        client.predict(**{"prompt": "a", **arguments}, api_name=endpoint)


def test_a_prompt_may_be_a_conversation(client):
    case = json.loads((REFERENCE / "chat.json").read_text(encoding="utf-8"))["cases"][1]
    run = client.predict(case["messages"], max_new_tokens=1, template_options=case["options"], api_name="/generate")
    assert run["prompt_ids"] == case["ids"]
    assert "does not read enable_thinking" in run["notes"][0]


def test_a_models_warnings_are_in_the_notes_of_both_endpoints(tmp_path, monkeypatch):
    monkeypatch.setenv("LOGIT_PLAYGROUND_CACHE", str(tmp_path / "cache"))
    with serving(str(edited_export(tmp_path / "bad", "present.0.key", "Neg")), hosted=True) as running:
        own = Client(running.url, verbose=False, analytics_enabled=False)
        notes = [own.predict("the", api_name=name)["notes"] for name in ("/inspect", "/generate")]
        own.close()
    assert ["KV cache is wrong" in each[0] for each in notes] == [True, True]


def test_generate_takes_a_schema_as_an_object_and_keeps_its_order(client):
    properties = {"b": {"type": "boolean"}, "a": {"type": "null"}}
    schema = {"type": "object", "properties": properties, "required": ["a", "b"], "additionalProperties": False}
    run = client.predict("JSON:", max_new_tokens=60, settings={"json_schema": schema, "seed": 0}, api_name="/generate")
    assert list(json.loads(run["text"])) == ["b", "a"]
    with pytest.raises(AppError, match="at character 1: unclosed group"):
        client.predict("JSON:", settings={"regex": "("}, api_name="/generate")
