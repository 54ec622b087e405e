import math
from pathlib import Path

import pytest

from playground import PlaygroundError
from playground.servers.responses import parse_response, split_stream

RESPONSES = Path(__file__).with_name("responses")


def parsed(name):
    return parse_response(split_stream((RESPONSES / name).read_text(encoding="utf-8")))


@pytest.mark.parametrize(
    ("name", "text", "count"),
    [
        *[
            (f"openai-{api}.{form}", " Paris.", 2)
            for api in ("chat", "completions", "responses")
            for form in ("json", "sse")
        ],
        ("llama-old.json", " Paris.", 2),
        ("llama-old.sse", " Paris.", 2),
        ("vllm-prompt-logprobs.json", " Paris.", 2),
        ("llama-completion.json", " Paris. Paris", 3),
        ("llama-completion.sse", " Paris. Paris", 3),
        ("llama-v1-completions.json", " Paris. Paris", 3),
        ("ollama-generate.json", " Paris.\n", 3),
        ("ollama-generate.ndjson", " Paris.\n", 3),
    ],
)
def test_every_api_gives_the_same_candidates(name, text, count):
    (choice,) = parsed(name).choices
    assert (choice.text, len(choice.positions)) == (text, count)
    assert b"".join(position.token.piece for position in choice.positions) == text.encode()
    top = choice.positions[0].top
    assert [token.piece for token in top] == [b" Paris", b" the", b" located"]
    assert [math.exp(token.logprob) for token in top] == pytest.approx([0.469, 0.261, 0.085], abs=0.015)
    assert choice.finish_reason


@pytest.mark.parametrize("name", ["llama-chat.json", "llama-chat.sse", "ollama-chat.ndjson", "ollama-v1-chat.json"])
def test_a_chat_has_a_position_for_each_token_of_the_reply(name):
    (choice,) = parsed(name).choices
    assert b"".join(position.token.piece for position in choice.positions).decode() == choice.text != ""


def test_ids_bytes_and_ranks_are_kept_where_the_server_gives_them():
    assert [token.id for token in parsed("vllm-token-ids.json").choices[0].positions[0].top] == [7042, 260, 3807]
    assert parsed("llama-bytes.json").choices[0].positions[0].top[1].piece == b"\x8a"
    (position,) = parsed("vllm-prompt-logprobs.json").prompt
    assert (position.token.piece, position.top[0].id, position.ranked) == (b" capital", 808, 1)
    assert [parsed(f"llama-{name}.json").after_sampler for name in ("post-sampling", "completion")] == [True, False]


def test_several_responses_in_one_file_stay_apart():
    body = (RESPONSES / "ollama-generate.ndjson").read_text(encoding="utf-8")
    assert [len(choice.positions) for choice in parse_response(split_stream(body * 2)).choices] == [3, 3]


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("llama-no-logprobs.json", '"n_probs"'),
        ("ollama-no-logprobs.json", '"top_logprobs"'),
        ("ollama-v1-completions.json", "/api/generate"),
    ],
)
def test_a_response_without_logprobs_names_the_field_that_adds_them(name, advice):
    with pytest.raises(PlaygroundError, match=advice):
        parsed(name).require_logprobs()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"error": {"message": "Rate limit reached"}}', "Rate limit reached"),
        ('{"error": "model not found"}', "model not found"),
        ('{"choices": [{"logprobs": {"content": [7]}}]}', "wrong type"),
        ('data: {"choices": [{"delta": {}}]}\n\ndata: {"choi', "cut short"),
    ],
)
def test_an_error_or_rubbish_is_a_message(body, cause):
    with pytest.raises(PlaygroundError, match=cause):
        parse_response(split_stream(body))


def test_other_json_is_not_a_response():
    assert parse_response([{"logprobs": [-1.5, -0.5]}]) is None


@pytest.mark.parametrize("path", sorted(RESPONSES.glob("*-*")), ids=lambda path: path.name)
def test_a_sound_response_is_not_doubted(path):
    assert not parsed(path.name).warnings


def test_a_drafted_token_has_no_probability():
    response = parsed("drafted.json")
    first, *drafted = (position.token.logprob for position in response.choices[0].positions)
    assert first == pytest.approx(-0.0897, abs=1e-4)
    assert [math.isnan(logprob) for logprob in drafted] == [True] * 7
    assert "7 written tokens is unknown" in response.warnings[0]


def reply(api, text, *steps):
    """Each step is the written token, its probability, and its list of candidates."""

    def entry(token, prob):
        return {"token": token, "logprob": math.log(prob)}

    content = [entry(*step[:2]) | {"top_logprobs": [entry(*each) for each in step[2].items()]} for step in steps]
    legacy = {
        "tokens": [step[0] for step in steps],
        "token_logprobs": [math.log(step[1]) for step in steps],
        "top_logprobs": [{token: math.log(prob) for token, prob in step[2].items()} for step in steps],
    }
    documents = {
        "chat": {"choices": [{"message": {"content": text}, "logprobs": {"content": content}}]},
        "completions": {"choices": [{"text": text, "logprobs": legacy}]},
        "ollama": {"response": text, "done": True, "logprobs": content},
    }
    return parse_response([documents[api]])


FIRST = {"A": 0.5, " pear": 0.2, "I": 0.1}


@pytest.mark.parametrize("api", ["chat", "completions", "ollama"])
@pytest.mark.parametrize(
    ("step", "is_believed"),
    [
        ((" fig", 0.4, FIRST), False),
        ((" fig", 0.5, FIRST), False),
        ((" fig", 0.01, FIRST), False),
        ((" pear", 0.6, FIRST), False),
        ((" fig", 0.4, {" red": 0.3, " old": 0.2}), False),
        ((" fig", 0.01, {" red": 0.3, " old": 0.2}), True),
        ((" fig", 0.2, {" red": 0.3, " old": 0.2}), True),
        ((" fig", 0.401, {" fig": 0.4, " old": 0.2}), True),
        (("😊", 0.4, {"\ufffd": 0.4, " old": 0.2}), True),
    ],
)
def test_a_list_that_contradicts_its_written_token_is_dropped(api, step, is_believed):
    response = reply(api, f"A{step[0]}", ("A", 0.5, FIRST), step)
    first, second = response.choices[0].positions
    assert (len(first.top), bool(second.top), not response.warnings) == (3, is_believed, is_believed)
    assert second.token.logprob == math.log(step[1])


def test_a_certain_token_is_believed_if_no_candidates_were_asked_for():
    response = reply("chat", "Hi!", ("Hi", 0.5, {}), ("!", 1, {}))
    assert (response.choices[0].positions[1].token.logprob, response.warnings) == (0, [])


@pytest.mark.parametrize(
    ("text", "names", "pieces"),
    [
        (" Paris, too", ["Paris", ",", "too", "</s>"], [b" Paris", b",", b" too", b"</s>"]),
        ("é 😀", ["é", " ð\x9f\x98", "\x80"], ["é".encode(), b" \xf0\x9f\x98", b"\x80"]),
        ("A 5", ["A", "5", "</think>", "A", " ", "5"], None),
        ("Paris", [" Paris"], [b" Paris"]),
        ("So, yes", ["<think>", "yes", "</think>", "So", ",", " yes"], None),
    ],
)
def test_written_tokens_are_named_by_the_text(text, names, pieces):
    response = reply("completions", text, *((name, 0.5, {name: 0.5}) for name in names))
    positions, named = response.choices[0].positions, [name.encode() for name in names]
    assert [each.token.piece for each in positions] == [each.top[0].piece for each in positions] == (pieces or named)
    assert bool(response.warnings) == (pieces not in (None, named))
