"""Responses as people paste them, and those of TGI, Gemini and SGLang, written from each one's type definitions."""

import json
import math

import pytest

import playground
from playground import PlaygroundError
from tests.support import ROOT

RESPONSES = ROOT / "tests/servers/responses"
#: Each position's (id, text, probability), the written token first.
STEPS = [[(7042, " Paris", 0.5), (260, " the", 0.25)], [(30, ".", 0.125), (28, ",", 0.75)]]


def events(parts):
    return "".join(f"data:{json.dumps(part)}\n\n" for part in parts)


def tgi_token(token_id, text, prob):
    return {"id": token_id, "text": text, "logprob": math.log(prob), "special": False}


def tgi():
    tops = [[tgi_token(*token) for token in step] for step in STEPS]
    details = {"finish_reason": "length", "prefill": [], "tokens": [top[0] for top in tops], "top_tokens": tops}
    return {"generated_text": " Paris.", "details": details}


def gemini(steps=STEPS):
    tops = [[{"token": text, "tokenId": at, "logProbability": math.log(p)} for at, text, p in step] for step in steps]
    result = {"topCandidates": [{"candidates": top} for top in tops], "chosenCandidates": [top[0] for top in tops]}
    return {"candidates": [{"content": {"parts": [{"text": " Paris."}], "role": "model"}, "logprobsResult": result}]}


def sglang(steps=STEPS, so_far=2):
    tops = [[[math.log(prob), token_id, text] for token_id, text, prob in step] for step in steps]
    lists = {"output_token_logprobs": [top[0] for top in tops], "output_top_logprobs": tops}
    return {"text": " Paris.", "meta_info": {"id": "a1", "completion_tokens": so_far, **lists}}


@pytest.mark.parametrize(
    ("name", "response"),
    [
        ("TGI", tgi()),
        ("TGI", [tgi()]),
        ("TGI", tgi()["details"]),
        (
            "TGI",
            events({"token": top[0], "top_tokens": top, "details": None} for top in tgi()["details"]["top_tokens"]),
        ),
        ("Gemini", gemini()),
        ("Gemini", [gemini(STEPS[:1]), gemini(STEPS[1:])]),
        ("Gemini", json.dumps(gemini()).replace("logprobsResult", "logprobs_result").replace("tokenId", "token_id")),
        ("SGLang", sglang()),
        ("SGLang", repr(sglang())),
        ("SGLang", events([sglang(STEPS[:1], 1), sglang()])),
        ("SGLang", events([sglang(STEPS[:1], 1), sglang(STEPS[1:])])),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_native_response_gives_successive_positions(name, response):
    report = playground.explain(response)
    assert name in report.summary
    assert not report.warnings
    assert [(each.written.id, each.written.text) for each in report.positions] == [(7042, " Paris"), (30, ".")]
    found = [{(row.id, row.token, round(row.prob, 6)) for row in each.candidates} for each in report.positions]
    assert found == list(map(set, STEPS))


def test_tgis_tokens_alone_are_a_text_and_not_rivals():
    tokens = [tgi_token(*STEPS[0][0]), tgi_token(30, ".", 1)]
    for response in (tokens, {"generated_text": " Paris.", "details": {"tokens": tokens}}):
        report = playground.explain(response)
        assert [each.written.prob for each in report.positions] == pytest.approx([0.5, 1])
        assert "top_n_tokens" in " ".join(report.notes)


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ({"generated_text": "Paris"}, '"details": true'),
        ({"candidates": [{"content": {"parts": [{"text": "Paris"}]}}]}, "responseLogprobs"),
        ({"text": "Paris", "meta_info": {"id": "a1"}}, "return_logprob"),
        ({"meta_info": {"output_token_logprobs": [[1]]}}, "wrong type"),
    ],
)
def test_a_native_response_without_numbers_is_told_what_to_add(response, cause):
    with pytest.raises(PlaygroundError, match=cause):
        playground.explain(response)


@pytest.mark.parametrize("name", ["openai-chat.json", "openai-chat.sse"])
@pytest.mark.parametrize(
    "command",
    [
        """$ curl localhost:8080 -d '{"messages": [{"content": "Hi"}], "top_logprobs": 3}'""",
        """me@box:~$ curl -s localhost:8080 \\\n  -H "A: b" \\\n  -d '{\n "prompt": "[1.5, 2]"\n}' | jq""",
        'C:\\Users\\me>curl.exe localhost:8080 -d "{\\"prompt\\": \\"Hi\\"}"',
        'curl localhost:8080 -d @- <<EOF\n{"messages": [{"role": "user"}]}\nEOF',
        "$ curl -i localhost:8080\n  % Total\n100  1234  100  1100\nHTTP/1.1 200 OK\ncontent-length: 1100\n",
    ],
)
def test_a_response_is_read_under_the_command_that_asked_for_it(name, command):
    pasted = f"{command}\n{(RESPONSES / name).read_text()}\nme@box2:~$ "
    assert playground.explain(pasted).positions == playground.explain(RESPONSES / name).positions


def test_what_the_parser_does_not_believe_is_a_warning():
    top = [{"token": "A", "logprob": -1.5}, {"token": "The", "logprob": -2.5}]
    content = [top[0] | {"top_logprobs": top}, {"token": " pear", "logprob": -0.5, "top_logprobs": top}]
    report = playground.explain({"choices": [{"logprobs": {"content": content}}]})
    assert "contradict" in report.warnings[0]
    assert [row.token for row in report.positions[1].candidates] == [" pear"]
