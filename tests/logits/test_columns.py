"""What a table's columns mean: a header decides, no number is skipped, and two readings are refused."""

import math

import pandas as pd
import pytest

import playground
from playground import PlaygroundError
from playground.logits.files import read_bytes
from tests.support import EXPORTS


def read(text, **options):
    """Each position as {id: value}, or {text: value} where there are no ids."""
    report = playground.explain(text.encode(), **options)
    value = "prob" if report.kind == "probs" else "logit"
    return [
        {row.token if row.id is None else row.id: round(getattr(row, value), 6) for row in position.candidates}
        for position in report.positions
    ]


@pytest.mark.parametrize(
    "text",
    [
        "ids: [19529, 5, 260]\nlogits: [17.5, 16.5, 15.5]",
        "logits: [17.5, 16.5, 15.5]\nids: [19529, 5, 260]",
        "Top 3 token ids = tensor([19529, 5, 260])\nTop 3 logits = tensor([17.5, 16.5, 15.5])",
        "best: [19529, 5, 260]\nvals: [17.5, 16.5, 15.5]",
        "ids: 19529 5 260\nlogits: 17.5 16.5 15.5",
        "id,19529,5,260\nlogit,17.5,16.5,15.5",
        "step,19529,5,260\n0,17.5,16.5,15.5",
        "0,19529,17.5\n0,260,15.5\n0,5,16.5",
        "260,15.5,0.08\n19529,17.5,0.6\n5,16.5,0.22",
        "token 19529: logit=17.5\ntoken 5: logit=16.5\ntoken 260: logit=15.5",
        "Token ID: 19529, Logit: 17.5\nToken ID: 5, Logit: 16.5\nToken ID: 260, Logit: 15.5",
        "1. ' a' (id=19529) logit=17.5\n2. '\\n' (id=5) logit=16.5\n3. ':' (id=260) logit=15.5",
        "token,logit\n19529,17.5\n5,16.5\n260,15.5",
        "id,token_id,logit\n1,19529,17.5\n2,5,16.5\n3,260,15.5",
        "# id logit\n1.9529e+04 1.75e+01\n5.0e+00 1.65e+01\n2.6e+02 1.55e+01",
        '{"columns": ["id", "logit"], "index": [0, 1, 2], "data": [[19529, 17.5], [5, 16.5], [260, 15.5]]}',
    ],
)
def test_ids_are_never_read_as_logits_or_skipped(text):
    assert read(text) == [{19529: 17.5, 5: 16.5, 260: 15.5}]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,token,logit\n1,a,2.5\n2,b,3.5\n3,c,1.5", [{1: 2.5, 2: 3.5, 3: 1.5}]),
        ("ids: [5, 3]\nlogits: [2.5, 1.5]", [{5: 2.5, 3: 1.5}]),
        ("step,token_id,l0,l1\n0,1,1.5,2.5\n1,0,4.5,0.5", [{0: 1.5, 1: 2.5}, {0: 4.5, 1: 0.5}]),
        ("step,token,l0,l1,l2,entropy\n0, a,1.5,2.5,3,0.7", [{0: 1.5, 1: 2.5, 2: 3}]),
        ("0,19529,17.5\n0,5,16.5\n1,260,18.5\n1,5,12.5", [{19529: 17.5, 5: 16.5}, {260: 18.5, 5: 12.5}]),
        ("step,token_id,logprob\n0,19529,-0.5\n1,5,-1.5\n2,260,-2.5", [{19529: -0.5}, {5: -1.5}, {260: -2.5}]),
        ('{"step": 0, "id": 5, "logprob": -0.5}\n{"step": 1, "id": 7, "logprob": -0.9}', [{5: -0.5}, {7: -0.9}]),
        ("rank,id,logit\n1,5,2.5\n2,7,1.5\n1,5,3.5\n2,9,0.5", [{5: 2.5, 7: 1.5}, {5: 3.5, 9: 0.5}]),
        (
            "step 0 ids: [7, 8]\nstep 0 logits: [2.5, 2]\nstep 1 ids: [4, 9]\nstep 1 logits: [3.5, 1.5]",
            [{7: 2.5, 8: 2}, {4: 3.5, 9: 1.5}],
        ),
        ("19529: 5.72%\n5388: 5.01%", [{19529: 0.0572, 5388: 0.0501}]),
        ("1. Paris (46.9%)\n2. the (26.1%)", [{"Paris": 0.469, "the": 0.261}]),
        ("token,prob (%)\na,46.9\nb,26.1", [{"a": 0.469, "b": 0.261}]),
        ("token,logprob\n4,-0.5\n5,-2.5\n3,-3.5", [{"4": -0.5, "5": -2.5, "3": -3.5}]),
        ("token,logprob\n1,-2.5\n2,-0.5\n3,-3.5", [{"1": -2.5, "2": -0.5, "3": -3.5}]),
        ("token='4' logprob=-0.5\ntoken='5' logprob=-2.5", [{"4": -0.5, "5": -2.5}]),
        ("[('4', -0.5), ('5', -2.5)]", [{"4": -0.5, "5": -2.5}]),
        ("token,logit\na,2.5\nb,1.5\nTotal,0.5", [{"a": 2.5, "b": 1.5, "Total": 0.5}]),
    ],
)
def test_a_table_gives_its_positions_and_tokens(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("id,token,logit\n36,4,9.5\n37,5,8.5", ["4", "5"]),
        ('7042;" Paris";9,5\n3;"Paris";8,25', [" Paris", "Paris"]),
        ('My run\n7042," Paris",9.5\n3,"Paris",8.25', [" Paris", "Paris"]),
        ('7042, " Paris", 9.5\n3, "Paris", 8.25', [" Paris", "Paris"]),
        ("id, token, logit\n7042,  Paris, 9.5\n3, Paris, 8.25", [" Paris", "Paris"]),
        ('id\ttoken\tlogit\n1\t"\t9.5\n7\ta\t8.5\n9\t"\t7.5', ['"', "a", '"']),
        ("id,token,logit\n7,café,9.5\n3,€,8.25", ["café", "€"]),
    ],
)
def test_tokens_keep_their_text(text, names):
    assert [row.token for row in playground.explain(text.encode("cp1252")).positions[0].candidates] == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,19529,17.5\n1,5388,18.5\n2,260,16.5", "the steps of a text, or the row numbers"),
        ("0,19529,1.5,2.5,3.5\n1,260,4.5,0.5,1.5", "each row may be a position, or each row a token"),
        ("3600,4,9.5\n37,5,8.5\n9,3,7.5", "column 1 or column 2 may hold the token ids"),
        ("token,logit\n262,9.5\n257,8.5", "token ids, or the text of tokens"),
        ("step,top1_id,top1_logit,top2_id,top2_logit\n0,19,17.5,53,16.5", "'top1_id' or column 'top2_id'"),
        ("ids: [19529, 5388, 260]\n17.5 16.5 15.5", "holds numbers, but does not fit"),
        ("best 19529 5388 260\n17.531\n16.531\n15.531", "holds numbers, but does not fit"),
        ("tensor([70, 26, 3])\ntensor([17.5, 16.5, 3.5])", "token ids, or a position's logits"),
        ("tensor([1.5, 2.5]) 7042", "follows the last bracket"),
    ],
)
def test_two_readings_are_refused_with_both_named(text, cause):
    with pytest.raises(PlaygroundError, match=cause):
        read(text)


def test_one_token_at_each_step_is_a_text_and_not_the_likeliest():
    report = playground.explain("step,token,logprob\n0, a,-0.5\n1, b,-1.5", playground.Settings(top_k=1))
    assert [(each.written.text, each.written.prob) for each in report.positions] == [
        (" a", pytest.approx(math.exp(-0.5))),
        (" b", pytest.approx(math.exp(-1.5))),
    ]
    assert report.positions[1].estimate


def test_row_numbers_are_not_looked_up_in_a_tokenizer():
    report = playground.explain("token,logit\nof,1.5\nParis,2.5", tokenizer=str(EXPORTS / "safetensors-llama3"))
    assert [row.token for row in report.positions[0].candidates] == ["Paris", "of"]


@pytest.mark.parametrize("layout", [{"index": False}, {}, {"sep": "\t"}, {"index": False, "header": False}])
def test_a_whole_vocabulary_from_pandas_keeps_every_token(layout):
    tokens = [
        *map(chr, range(256)),
        "\r\n",
        " [",
        '{"',
        "1.5",
        "nan",
        *(f" w{place}" for place in range(4000)),
        "Total",
    ]
    logits = [math.sin(place) for place in range(len(tokens))]
    table = pd.DataFrame({"id": range(len(tokens)), "token": tokens, "logit": logits})
    contents = read_bytes(table.to_csv(**layout).encode(), "vocabulary.csv")
    assert contents.values.tolist() == [[logits]]
    assert [contents.pieces[token].decode() for token in range(len(tokens))] == tokens


@pytest.mark.parametrize(
    "text",
    [
        ",id,token,logit\n0,6342, Paris,17.5\n1,262, the,16.5\n2,257, 5,15.5",
        "Rank 1: token 6342 with logit 17.5\nRank 2: token 262 with logit 16.5\nRank 3: token 257 with logit 15.5",
        "1) 6342 ' Paris' - 17.5\n2) 262 ' the' - 16.5\n3) 257 ' 5' - 15.5",
        "Logit 6342: 17.5\nLogit 262: 16.5\nLogit 257: 15.5",
        "┌──┬──┐\n│ id │ logit │\n├──┼──┤\n│ 6342 │ 17.5 │\n│ 262 │ 16.5 │\n│ 257 │ 15.5 │\n└──┴──┘",
    ],
)
def test_ids_keep_their_logits_among_words_and_marks(text):
    assert read(text) == [{6342: 17.5, 262: 16.5, 257: 15.5}]


@pytest.mark.parametrize(
    "text",
    [
        "Logit 0: 1.5\nLogit 1: -2.5\nLogit 2: 0.5\nLogit 3: 3.5",
        "[1]  1.5 -2.5\n[3]  0.5  3.5\n",
        "[1]  1.5 -2.5  0.5  3.5\n",
        '"V1" "V2" "V3" "V4"\n"1" 1.5 -2.5 0.5 3.5',
    ],
)
def test_a_count_is_not_a_logit(text):
    assert read(text) == [{0: 1.5, 1: -2.5, 2: 0.5, 3: 3.5}]


def test_tokens_with_more_probability_than_one_position_has_are_a_text():
    assert read("token,logprob\nThe,-2.5\n cat,-0.1\n sat,-0.2") == [{"The": -2.5}, {" cat": -0.1}, {" sat": -0.2}]
    assert read("token,logprob\nThe,-2.5\n cat,-1.1\n sat,-1.2") == [{"The": -2.5, " cat": -1.1, " sat": -1.2}]


def test_advice_names_no_flag_that_a_second_one_must_take_back():
    with pytest.raises(PlaygroundError, match="Add a header") as refusal:
        read("36,4,9.5\n37,5,8.5\n35,3,7.5")
    assert "--index" not in str(refusal.value)


def test_text_in_another_encoding_is_not_called_raw_bytes():
    with pytest.raises(PlaygroundError, match="Save it as UTF-8"):
        read_bytes("id,token,logit\n5,、,3.5\n9,a,2.5\n".encode("shift_jis"), "top.csv")
