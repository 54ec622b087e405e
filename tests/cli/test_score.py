import csv
import json

import pytest

from playground import score
from playground.decoding.scoring.scorer import Scorer
from tests.support import EXPORTS

MODEL = ("--model", EXPORTS / "safetensors-llama3")
LINES = [
    json.dumps({"id": "q1", "prompt": "Hi", "continuations": ["=1+1", " b"]}).encode(),
    b"",
    b'{"prompt": "Hi", ',
    b'{"prompt": "Hi", "id": 7}',
    b'{"prompt": "\xff"}',
    b'{"prompt": 5, "continuation": "a"}',
    json.dumps({"prompt": "a\u2028b", "continuation": " c"}, ensure_ascii=False).encode(),
]


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "lines.jsonl").write_bytes(b"\r\n".join(LINES))
    return path


def test_continuations_come_in_order_as_json_and_ranked_as_a_table(cli, tiny):
    arguments = "score", *MODEL, "--prompt", "Hi", " a long one", " b", "--continuation", "-1"
    expected = score(tiny, "Hi", [" a long one", " b", "-1"])
    assert json.loads(cli(*arguments, "--json")[1]) == expected.to_dict()
    rows = cli(*arguments)[1].splitlines()[1:]
    assert [row.split("'")[1] for row in rows] == [each.text for each in expected.ranked]


def test_bad_lines_are_named_and_keep_their_rows(cli, file):
    code, _, err = cli("score", *MODEL, file, "--output", table := file.with_suffix(".csv"))
    assert code == 1
    for message in ("Line 3: It is not JSON", 'Line 4: It has no "continuations"', "Line 5: Byte 13", "2 of 6 lines"):
        assert message in err
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    assert [row["line"] + "!" * bool(row["error"]) for row in rows] == ["1", "1", "3!", "4!", "5!", "6!", "7"]
    assert (rows[0]["continuation"], rows[0]["fields"], rows[3]["fields"]) == ("'=1+1", '{"id": "q1"}', '{"id": 7}')
    code, _, err = cli("score", *MODEL, file, "--output", table)
    assert (code, "already exists" in err) == (2, True)
    assert cli("score", *MODEL, file)[1].count("(not scored)") == 4


def test_an_interrupted_file_keeps_what_was_scored(cli, file, monkeypatch):
    real = Scorer.score

    def interrupted(self, prompt, *rest):
        if prompt != "Hi":
            raise KeyboardInterrupt
        return real(self, prompt, *rest)

    monkeypatch.setattr(Scorer, "score", interrupted)
    code, out, _ = cli("score", *MODEL, file, "--json")
    document = json.loads(out)
    assert (code, document["complete"], [line["line"] for line in document["lines"]]) == (130, False, [1, 3, 4, 5])
