import csv
import json
import subprocess
import sys
import tracemalloc

import pytest

import playground
from playground import score
from playground.decoding.scoring.scorer import Scorer
from tests.support import EXPORTS

MODEL = ("--model", EXPORTS / "safetensors-llama3")
LINES = [
    json.dumps({"id": "q1", "prompt": "Hi", "continuations": ["=1+1", " b"]}).encode(),
    b"",
    b'{"prompt": "Hi", ',
    b'{"prompt": "Hi", "id": 7}',
    b'{"prompt": "\x81"}',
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
    for message in ("Line 3: It is not JSON", 'Line 4: It has no "continuations"', "not text in", "2 of 6 lines"):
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


RECORDS = [{"prompt": "café", "continuations": [" a", " b c"]}, {"prompt": "Hi", "continuation": "é"}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "\r\n".join(json.dumps(record, ensure_ascii=False) for record in RECORDS),
        json.dumps(RECORDS, ensure_ascii=False),
        json.dumps(RECORDS, ensure_ascii=False, indent=2),
    ],
    ids=["lines", "array", "indented"],
)
def test_an_array_or_another_encoding_scores_as_the_plain_file(cli, tiny, tmp_path, text, encoding):
    (path := tmp_path / "questions.json").write_bytes(text.encode(encoding))
    code, out, _ = cli("score", *MODEL, path, "--json")
    expected = [score(tiny, "café", [" a", " b c"]), score(tiny, "Hi", "é")]
    found = [(line["line"], line["prompt_ids"], line["scores"][0]["token_ids"]) for line in json.loads(out)["lines"]]
    assert (code, found) == (0, [(n, each.prompt_ids, each[0].token_ids) for n, each in enumerate(expected, 1)])


@pytest.mark.parametrize(("size", "message"), [(2**30 + 1, "larger than 1,024 MB"), (2**29, "not a file of prompts")])
def test_a_huge_file_is_refused_without_being_read(cli, tmp_path, size, message):
    with (path := tmp_path / "huge").open("wb") as file:
        file.truncate(size)
    tracemalloc.start()
    code, _, err = cli("score", *MODEL, path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (code, message in err, peak < size / 10) == (2, True, True)


@pytest.mark.process
def test_a_full_disk_leaves_whole_rows_and_says_how_many(tiny, tmp_path):
    (path := tmp_path / "lines.jsonl").write_text(f"{json.dumps(RECORDS[0])}\n" * 50)
    limited = "import resource as r, playground.cli as c; r.setrlimit(r.RLIMIT_FSIZE, (3000, 3000)); c.main()"
    command = [sys.executable, "-B", "-c", limited, "score", *MODEL, path, "--output", table := tmp_path / "out.csv"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    assert (ended.returncode, table.read_bytes()[-4:], len(rows) % 2) == (2, b'""\r\n', 0)
    assert f"The rows of {len(rows) // 2} lines were saved whole" in ended.stderr


def test_a_lines_system_prompt_and_chat_are_honoured(cli, smol, tmp_path):
    lines = [{"system": "Be brief.", "chat": True}, {"chat": True}, {"system": "Be brief.", "id": 3}, {"chat": "yes"}]
    text = "\n".join(json.dumps({"prompt": "Hi", "continuation": "Hello"} | line) for line in lines)
    (path := tmp_path / "lines.jsonl").write_text(text)
    found = json.loads(cli("score", path, "--json")[1])["lines"]
    turn = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    texts = [smol.decode(line["prompt_ids"]) for line in found[:3]]
    assert texts[0] == texts[2] == f"<|im_start|>system\nBe brief.<|im_end|>\n{turn}"
    assert texts[1].endswith(turn) and "SmolLM" in texts[1]
    assert (found[2]["fields"], '"chat" must be true or false' in found[3]["error"]) == ({"id": 3}, True)


def test_a_table_scores_as_json_lines_do(cli, tiny, tmp_path):
    rows = ["id;Prompt;Continuation;choices", "1;Hi; b;", '2;Hi;;"["" a"", ""b""]"', "3;Hi;;a|b"]
    (path := tmp_path / "questions.csv").write_text("\r\n".join(rows), "utf-8-sig")
    code, out, err = cli("score", *MODEL, path, "--json")
    one, two, bad = json.loads(out)["lines"]
    assert (code, one["fields"], bad["line"]) == (1, {"id": "1"}, 4)
    for line, texts in ((one, [" b"]), (two, [" a", "b"])):
        expected = playground.score(tiny, "Hi", texts)
        assert [each["logprob"] for each in line["scores"]] == pytest.approx([each.logprob for each in expected])
    assert 'Line 4: "choices" must be a list of choices in JSON' in err
