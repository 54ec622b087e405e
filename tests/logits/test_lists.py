"""Lists of some tokens keep their ids, names and true probabilities, however they were printed."""

import json
import math

import numpy as np
import pandas as pd
import pytest

import playground
from playground import PlaygroundError, Settings
from playground.logits.files import Hints, ids_from_bytes, parse_ids, read_bytes, read_text
from playground.logits.files.upload import SMALL_BYTES, read_upload
from tests.support import ROOT, saved

RESPONSES = ROOT / "tests/servers/responses"
PROBS = [0.469, 0.261, 0.085]
NAMES = [" Paris", " the", " located"]
TABLE = pd.DataFrame({"id": [7042, 260, 3807], "token": [" Paris", " the", ","], "logit": [17.25, 16.5, 15.5]})


def first(logits, *more, **options):
    return playground.explain(logits, *more, **options).positions[0]


@pytest.mark.parametrize(
    "text",
    [
        "[[7042, 17.25], [260, 16.5], [3807, 15.5]]",
        "[(7042, 17.25), (260, 16.5), (3807, 15.5)]",
        "top 3: [(17.25, 7042), (16.5, 260), (15.5, 3807)]",
        "(7042, 17.25)\n(260, 16.5)\n(3807, 15.5)",
        "[(np.int64(7042), np.float32(17.25)), (np.int64(260), np.float32(16.5)), (np.int64(3807), np.float32(15.5))]",
        "[(7042, ' Paris', 17.25), (260, ',', 16.5), (3807, \"'s\", 15.5)]",
        "{7042: 17.25, 260: 16.5, 3807: 15.5}",
        "{260: np.float32(16.5), 7042: np.float32(17.25), 3807: np.float32(15.5)}",
        '{"7042": 17.25, "260": 16.5, "3807": 15.5}',
        "id=7042 logit=17.25\nid=260 logit=16.5\nid=3807 logit=15.5",
        "Top 3\nrank=1, id=7042, token=' Paris', logit=17.25\nrank=2, id=260, token='=', logit=16.5\n"
        "rank=3, id=3807, token='[', logit=15.5",
        "7042:17.25 260:16.5 3807:15.5",
        "top-3: 7042=17.25, 260=16.5,\n3807=15.5",
        "7042: 17.25\n260: 16.5\n3807: 15.5",
        "token 7042: 17.25\ntoken 260: 16.5\ntoken 3807: 15.5",
        "Top 3:\n  7042 (' Paris'): 17.25\n   260 (':'): 16.5\n  3807 (','): 15.5",
        "Map(3) { 7042 => 17.25, 260 => 16.5, 3807 => 15.5 }",
        "[(tensor(7042), tensor(17.25, grad_fn=<UnbindBackward0>)), (tensor(260), tensor(16.5, device='cuda:0')), "
        "(tensor(3807), tensor(15.5))]",
        TABLE.to_string(),
        TABLE.to_csv(),
        TABLE.to_json(),
        json.dumps(TABLE.to_dict("list")),
        "7042 17.25\n260 16.5\n3807 15.5",
        "tok,z\n7042,17.25\n260,16.5\n3807,15.5",
        "Rang;Nummer;Wort;Wert\n1;7042;Paris;17,25\n2;260;the;16,5\n3;3807;located;15,5",
        "no  tok  score\n1  7042  17.25\n2  260  16.5\n3  3807  15.5",
        "| # | vocab index | piece | z |\n|---|---|---|---|\n"
        "| 1 | 7042 | a | 17.25 |\n| 2 | 260 | b | 16.5 |\n| 3 | 3807 | c | 15.5 |",
        "id,logit\n260,16.5\n3807,15.5\n7042,17.25",
        "torch.return_types.topk(\nvalues=tensor([17.2500, 16.5000, 15.5000], grad_fn=<TopkBackward0>),\n"
        "indices=tensor([7042,  260, 3807]))",
        "torch.return_types.topk(\nvalues=tensor([[17.25, 16.5, 15.5]], device='cuda:0', dtype=torch.float16),\n"
        "indices=tensor([[7042,  260, 3807]], device='cuda:0'))",
        "tensor([17.2500, 16.5000, 15.5000]) tensor([7042,  260, 3807])",
        '{"indices": [7042, 260, 3807], "values": [17.25, 16.5, 15.5]}',
        '[{"id": 7042, "logit": 17.25}, {"id": 260, "logit": 16.5}, {"id": 3807, "logit": 15.5}]',
    ],
    ids=lambda text: text[:30],
)
def test_ids_keep_their_logits_however_they_are_printed(text):
    report = playground.explain(text)
    (position,) = report.positions
    assert [(row.id, row.logit) for row in position.candidates] == [(7042, 17.25), (260, 16.5), (3807, 15.5)]
    assert position.unlisted is None
    assert "shares of the list" in report.warnings[0]


@pytest.mark.parametrize(
    "text",
    ["id=0 logit=2.25\nid=2 logit=-1\nid=1 logit=0.5", "0:2.25 1:0.5 2:-1", "[(0, 2.25), (1, 0.5), (2, -1.0)]"],
)
def test_a_list_of_every_id_is_the_whole_vocabulary(text):
    assert read_text(text).values.tolist() == [[[2.25, 0.5, -1]]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[(5, 2.5), (9, 1.5)]", [(5, 2.5), (9, 1.5)]),
        ("[[7042, 17], [260, 16]]", [(7042, 17), (260, 16)]),
        ("[(7, 2.5)]", [(7, 2.5)]),
    ],
)
def test_even_one_or_two_pairs_are_pairs(text, expected):
    assert [(row.id, row.logit) for row in first(text).candidates] == expected


def test_sorted_pairs_of_a_real_vocabulary_are_put_back_in_order():
    logits = np.random.default_rng(0).normal(0, 3, 5000)
    pairs = [[int(token), logits[token]] for token in np.argsort(-logits)]
    assert read_text(json.dumps(pairs)).values.tolist() == [[logits.tolist()]]


@pytest.mark.parametrize(
    ("logits", "options"),
    [
        (json.dumps(np.log(PROBS).tolist()), {"kind": "logprobs"}),
        (json.dumps(np.log(PROBS).tolist()), {}),
        (np.array(PROBS), {}),
        (dict(zip([7042, 260, 3807], np.log(PROBS), strict=True)), {}),
        (dict(zip(NAMES, np.log(PROBS), strict=True)), {}),
        (list(zip(NAMES, PROBS, strict=True)), {}),
        ("id,logit,prob\n7042,17.25,0.469\n260,16.66,0.261\n3807,15.5,0.085", {}),
        ("token,prob\n Paris,0.469\n the,0.261\n located,0.085", {}),
        ("' Paris': 46.9%\n' the': 26.1%\n' a': 8.5%", {}),
        ("Paris: 0.469\nthe: 0.261\nlocated: 0.085", {}),
        (pd.DataFrame({"token": ["Paris", "the", ","], "prob": PROBS}).to_string(), {}),
        (saved(np.savez, top_ids=[7042, 260, 3807], top_logprobs=np.log(PROBS)), {}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_probabilities_that_fall_short_of_1_are_never_renormalised(logits, options):
    position = first(logits, **options)
    assert [row.prob for row in position.candidates] == pytest.approx(PROBS)
    assert position.unlisted == pytest.approx(0.185)


def test_a_typed_row_of_negative_logits_stays_logits_and_the_other_reading_is_offered():
    report = playground.explain("-1 -2 -3")
    assert (report.kind, report.positions[0].unlisted) == ("logits", 0)
    assert "--kind logprobs" in report.notes[0]
    assert playground.explain({7: -101.5, 9: -102.25}).kind == "logits"


def test_a_csv_of_tokens_keeps_their_text_exactly():
    text = 'id,token,logit\r\n0,\x00,0.5\r\n1,"\r\n",1.5\r\n2, Paris,3.5\r\n3,"""",2.5\r\n4,−,-1\r\n5,\x1a,-2\r\n'
    assert [row.token for row in first(text.encode()).candidates] == [" Paris", '"', "\r\n", "\x00", "−", "\x1a"]


@pytest.mark.parametrize(
    "name", ["llama-old.json", "openai-chat.sse", "openai-completions.json", "openai-responses.sse"]
)
def test_a_response_keeps_names_probabilities_and_text(name):
    report = playground.explain(RESPONSES / name)
    position = report.positions[0]
    assert [(row.id, row.token) for row in position.candidates] == [(None, name) for name in NAMES]
    assert [row.prob for row in position.candidates] == pytest.approx(PROBS, abs=1e-5)
    assert position.unlisted == pytest.approx(0.185, abs=1e-5)
    assert "text: ·Paris|." in repr(report)


def test_every_saved_response_is_explained_or_told_what_to_add():
    for path in RESPONSES.glob("*-*"):
        if "no-logprobs" in path.name or path.name == "ollama-v1-completions.json":
            with pytest.raises(PlaygroundError, match="without log-probabilities"):
                playground.explain(path)
            continue
        report = playground.explain(path, Settings(top_k=1))
        assert not report.warnings, path.name
        for position in report.positions:
            assert sum(row.prob for row in position.candidates) + position.unlisted == pytest.approx(1)
            assert (position.candidates[0].sampler_prob, position.estimate) == (1, None)


def test_a_written_token_outside_the_list_is_added_and_settles_nothing():
    top = [{"token": name, "logprob": math.log(prob)} for name, prob in zip(NAMES, PROBS, strict=True)]
    response = {
        "choices": [{"logprobs": {"content": [{"token": " a", "logprob": math.log(0.01), "top_logprobs": top}]}}]
    }
    position = first(response, Settings(top_k=4))
    assert (position.written.text, position.written.prob, position.unlisted) == (
        " a",
        *map(pytest.approx, (0.01, 0.175)),
    )
    assert "Top-k 4" in position.estimate
    assert first(response, Settings(top_k=3)).estimate is None


@pytest.mark.parametrize(
    "wrap",
    [
        lambda body: "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\r\n" + body,
        lambda body: f"```json\n{body}\n```",
        lambda body: repr(json.loads(body)),
        lambda body: json.dumps(json.loads(body)["choices"][0]["logprobs"]),
        lambda body: json.dumps(json.loads(body)["choices"][0]["logprobs"]["content"]),
        lambda body: json.dumps(json.loads(body)["choices"][0]["logprobs"]["content"][0]["top_logprobs"]),
        lambda _: (
            "ChatCompletion(id='a', choices=[Choice(finish_reason='stop', index=0, logprobs=ChoiceLogprobs(content="
            "[ChatCompletionTokenLogprob(token=' Paris', bytes=None, logprob=-0.75715, top_logprobs=[])]))])"
        ),
        lambda _: "[{7042: Logprob(logprob=-0.75715, rank=1, decoded_token=' Paris')}]",
    ],
)
def test_a_response_is_read_as_people_paste_it(wrap):
    best = first(wrap((RESPONSES / "openai-chat.json").read_text())).candidates[0]
    assert (best.token, best.prob) == (" Paris", pytest.approx(0.469, abs=1e-5))


def test_the_top_candidates_that_generate_saved_are_read():
    (path,) = (ROOT / "tests").rglob("top-v1.npz")
    stored, position = np.load(path), first(path)
    assert [row.id for row in position.candidates] == stored["top_ids"][0, 0].tolist()
    assert position.unlisted == pytest.approx(1 - np.exp(stored["top_logprobs"][0, 0]).sum(), abs=1e-6)


@pytest.mark.parametrize(
    "text",
    ["tensor([0, 2, 4])", "tensor([[0, 2, 4]], device='cuda:0')", "array([0, 2, 4], dtype=int32)", "ids\n0\n2\n4",
     "[np.int64(0), np.int64(2), np.int64(4)]", "0.0e+00\n2.0e+00\n4.0e+00", '{"input_ids": [0, 2, 4]}'],
)  # fmt: skip
def test_ids_are_read_as_logits_would_be(text):
    assert parse_ids(text) == ids_from_bytes(text.encode("utf-16")) == [0, 2, 4]


@pytest.mark.parametrize(
    "text",
    [
        '"token_id"\n"0"\n"2"\n"4"',
        "My prompt\n\nid,\n0,\n2,\n4,",
        "position;ID;token\n0;0;a\n1;2;b\n2;4;c",
        "tokens\n0\n2\n4",
        'My prompt\n""\nToken Id\n0\n2\n4',
    ],
)
def test_ids_are_read_from_the_column_that_is_named_so(text):
    assert parse_ids(text) == [0, 2, 4]


def test_ids_in_npy():
    assert ids_from_bytes(saved(np.save, [[0, 2, 4]])) == [0, 2, 4]
    with pytest.raises(PlaygroundError, match="is not one"):
        ids_from_bytes(saved(np.save, [0.5, 2]))


@pytest.mark.parametrize("header", ["", "logit\n", "My run\n\nlogit\n", "0\n"])
def test_a_long_column_reads_as_a_short_one_does(header):
    logits = np.random.default_rng(0).normal(0, 3, 20_000).round(4)
    assert read_text(header + "\n".join(map(str, logits))).values.tolist() == [[logits.tolist()]]
    with pytest.raises(PlaygroundError, match="'oops'"):
        read_text(header + "\n".join(map(str, [*logits, "oops", 1.5])))


def test_a_large_upload_is_read_in_another_process_with_the_same_result():
    data = json.dumps({"logits": np.arange(SMALL_BYTES / 4).tolist()}).encode()
    assert np.array_equal(read_upload(data, "a.json", Hints()).values, read_bytes(data, "a.json").values)
    with pytest.raises(PlaygroundError, match="cut short"):
        read_upload(data[:-5], "a.json", Hints())


def chat(written, candidates):
    position = written | {"top_logprobs": candidates}
    return {"choices": [{"message": {"content": "x"}, "logprobs": {"content": [position]}}]}


def scored(token, prob):
    return {"token": token, "logprob": math.log(prob), "bytes": list(token.encode())}


def test_a_rare_token_that_vllm_lists_by_id_is_not_taken_for_one_of_the_likeliest():
    """vLLM lists the drawn token first, in place of the last of the top three. Only that token has its own bytes."""
    listed = [scored("token_id:999", 0.001), scored("token_id:7042", 0.469), scored("token_id:260", 0.261)]
    report = playground.explain(chat(listed[0] | {"bytes": list(b" Lyon")}, listed), Settings(top_k=3))
    assert report.positions[0].estimate
    assert (report.positions[0].candidates[-1].id, report.positions[0].candidates[-1].cut_by) == (999, "top_k")
    assert not report.notes


def test_logits_in_a_responses_logprob_fields_give_the_written_token_no_probability():
    listed = [{"token": "a", "logprob": 15.9}, {"token": "b", "logprob": 15.4}]
    assert math.isnan(first(chat(listed[1], listed)).written.prob)


def test_a_written_token_without_a_probability_is_not_counted_as_a_candidate():
    response = chat({"token": " Lyon", "logprob": -9999.0}, list(map(scored, NAMES, PROBS)))
    assert "up to 3 candidates" in playground.explain(response).summary


def test_a_list_that_misses_the_top_token_asks_for_more_candidates():
    assert "list more candidates" in first(chat(scored(" Lyon", 0.001), []), Settings(top_k=1)).estimate


def test_a_streamed_candidate_may_lack_its_fields():
    position = scored("a", 0.5) | {"top_logprobs": [scored("a", 0.5), {"token": "b"}, {}]}
    event = {"type": "response.output_text.delta", "delta": "a", "logprobs": [position]}
    assert [each.prob for each in first(event).candidates] == pytest.approx([0.5])


def test_a_tensor_from_onnxruntime_web_keeps_its_shape():
    tensor = {"cpuData": dict(enumerate([1.5, 2.25, -0.5, 1, 0, 4])), "type": "float32", "dims": [1, 2, 3], "size": 6}
    assert read_text(json.dumps(tensor), Hints()).values.tolist() == [[[1.5, 2.25, -0.5], [1, 0, 4]]]


def test_a_debuggers_listing_is_one_row():
    assert read_text("[0] = 1.5\n[1] = 2.25\n[2] = -0.5", Hints()).values.tolist() == [[[1.5, 2.25, -0.5]]]


def test_percentages_need_no_colon_before_them():
    candidates = first("  7042 ' Paris' 46.9%\n   260 ' the'   26.1%").candidates
    assert [each.id for each in candidates] == [7042, 260]
    assert [each.prob for each in candidates] == pytest.approx(PROBS[:2])


def test_names_that_repr_has_quoted_keep_their_spaces_and_commas():
    report = playground.explain("id token logit\n7042 ' Paris' -1.5\n28 ',' -2.5\n506 \"'s\" -3.5")
    found = [(each.id, each.token) for each in report.positions[0].candidates]
    assert (report.kind, found) == ("logits", [(7042, " Paris"), (28, ","), (506, "'s")])


@pytest.mark.parametrize("text", ["1 ' Paris': 0.469\n2 ' the': 0.261", "0 ' Paris' 46.9%\n1 ' the' 26.1%"])
def test_ranks_before_names_are_not_taken_for_ids(text):
    assert [(each.id, each.token) for each in first(text).candidates] == [(None, " Paris"), (None, " the")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{4: 0.7311, 0: 0.2689}", [0.2689, 0, 0, 0, 0.7311]),
        ("{0: 0.7311, 1: 0.2689}", [0.7311, 0.2689, 0, 0, 0]),
        ("id,prob\n1,0.75\n0,0.25", [0.25, 0.75, 0, 0, 0]),
        ("0.75 0.25", [0.75, 0.25]),
    ],
)
def test_listed_values_are_spread_over_the_vocabulary_unchanged(text, expected):
    assert read_text(text, Hints(allows_lists=True)).spread((0, 0), 5, missing=0).tolist() == expected
