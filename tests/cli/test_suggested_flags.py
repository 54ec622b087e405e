"""Every flag that a refusal, a warning or a note suggests works when it is tried."""

import json
import re
import shlex

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playground import PlaygroundError
from playground.logits.files import Hints, read_text
from playground.logits.files.contents import NeedsHintError
from tests.support import EXPORTS, saved

MODEL = str(EXPORTS / "optimum-past")
#: A flag with its value, if it takes one. Flags with only a space between them go together.
FLAG = r"--(?:(?:key|shape|dtype|kind) (?:'[^']*'|[\w,-]*\w)|[a-z-]+)"
GRID = np.random.default_rng(0).normal(0, 3, (2, 300)).astype(np.float32)


def suggestions(message):
    return [shlex.split(flags) for flags in re.findall(rf"{FLAG}(?: {FLAG})*", message)]


INPUTS = {
    "decimal comma": b"1,5\n7,25",
    "joined commas": b"1,532,-2,251,0,125",
    "header": b"0\n1.5\n2.5",
    "index": b"0,5,3\n1,2,7",
    "damaged title": b"1.5x\n1.5\n2.5",
    "wrapped row": b"1.5 2.5 3.5\n4.5",
    "repeated ids": b"id,logit\n3,1.5\n3,0.5\n1,2.5",
    "two lists": b'{"a": [1, 2], "my b": [3, 4], "words": ["x", "y"], "empty": []}',
    "nested lists": b'{"data": {"first": [1, 2], "second": {"deep": [3, 4], "er": [5, 6]}}}',
    "lists in lines": b'{"a": [1, 2], "b": [3, 4]}\n{"a": [5, 6], "b": [7, 8]}',
    "two arrays": saved(np.savez, a=GRID, b=GRID, step=3, name="run"),
    "raw": GRID.tobytes(),
    "raw float16": GRID[0, :299].astype(np.float16).tobytes(),
    "pairs": b"[[7042, 17.25], [260, 16.5], [3807, 15.5]]",
    "negative logits": b"-1 -2 -3",
    "top few": b"[-0.757, -1.343, -2.465]",
    "tall": saved(np.save, np.tile(GRID.T, (4, 1))),
}


@pytest.mark.parametrize(
    ("data", "flags"),
    [
        *(pytest.param(data, [], id=name) for name, data in INPUTS.items()),
        pytest.param(INPUTS["two lists"], ["--key", "c"], id="wrong key"),
        pytest.param(GRID.tobytes(), ["--shape", "300"], id="wrong shape"),
        pytest.param(GRID.astype(np.float16).tobytes(), ["--shape", "2,300"], id="wrong dtype"),
        pytest.param(saved(np.save, GRID.ravel()), ["--tokenizer", MODEL], id="flat"),
    ],
)
def test_what_explain_suggests_works(cli, tmp_path, data, flags):
    (path := tmp_path / "logits").write_bytes(data)
    _, _, message = cli("explain", path, "--position", "0", *flags)
    assert suggestions(message), message
    for suggested in suggestions(message):
        code, out, err = cli("explain", path, "--position", "0", "--json", *flags, *suggested)
        assert code == 0, (suggested, err)
        assert json.loads(out)["positions"][0]["candidates"]
        assert suggested not in suggestions(err)


@pytest.mark.parametrize("text", ['{"a": "b"}', '{"a": [], "b": {}}', '{"a": ["x"], "b": [null]}', "1.5 x\n2.5\n3 4 5"])
def test_no_flag_is_suggested_where_none_would_help(text):
    with pytest.raises(PlaygroundError) as refusal:
        read_text(text)
    assert "--" not in str(refusal.value)


PIECES = [*",,;\n\n\n ", "0", "1", "2", "2.5", "1,5", "x", "id", "logit"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=16).map("".join))
def test_a_suggested_flag_never_leads_to_a_dead_end(text):
    try:
        read_text(text, Hints(allows_lists=True))
    except NeedsHintError as refusal:
        for change in refusal.choices:
            try:
                read_text(text, Hints(allows_lists=True, **change))
            except NeedsHintError as further:
                assert further.choices
    except PlaygroundError as refusal:
        assert "--" not in str(refusal)


@pytest.mark.parametrize(
    "name", ["decimal comma", "header", "index", "wrapped row", "nested lists", "two arrays", "raw"]
)
def test_what_compare_suggests_for_a_file_works(cli, tmp_path, name):
    (path := tmp_path / "logits.txt").write_bytes(INPUTS[name])
    code, _, message = cli("compare", path, path)
    assert (code, bool(suggestions(message))) == (2, True)
    for suggested in suggestions(message):
        assert cli("compare", path, path, *suggested)[0] == 0, suggested


def test_what_compare_suggests_for_models_works(cli, tmp_path):
    model, prompt = EXPORTS / "safetensors-lora", ["--prompt", "the cat sat"]
    (text := tmp_path / "text").write_text("the cat sat on the mat")
    np.save(steps := tmp_path / "steps.npy", GRID[:, None])
    values = {
        "--precision-b": ["int8"],
        "--adapter-b": [model / "adapter"],
        "--settings-b": ["top_k=2"],
        "--cache": [],
        "--text-file": [text],
        "--prompts": [text],
        "--batch": [1],
    }
    for arguments in ([model, *prompt], [model, model], [steps, steps]):
        _, out, err = cli("compare", *arguments)
        flags = [flag for flag, *_ in suggestions(out + err) if flag not in ("--max-kl", "--position")]
        assert flags, arguments
        for flag in flags:
            assert cli("compare", *arguments, flag, *values[flag])[0] == 0, flag
