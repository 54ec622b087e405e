import io
import json
import pickle
import tracemalloc
import zipfile
from math import inf

import numpy as np
import pandas as pd
import pytest

from playground import PlaygroundError
from playground.logits.files import Hints, ReadLimits, parse_ids, parse_shape, read_file, read_text
from tests.support import saved

ROW = [1.5, -2.25, -inf, 0.125]
GRID = [[1.5, -2.25, 0.5], [0.25, 3.75, -1.0]]


@pytest.fixture
def read(tmp_path):
    def read(data, name="logits", **hints):
        (tmp_path / name).write_bytes(data)
        return read_file(tmp_path / name, Hints(**hints))

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2.25,-inf,0.125",
        "1.5, -2.25, -Infinity, 0.125,",
        "1.5 -2.25 -∞ 0.125",
        "1.5\t−2.25\t-1.#INF\t1.25E-01\t",
        "1.5\r\n-2.25\r\n\r\n-inf\r\n0.125\r\n",
        "1.5,\n-2.25,\n-inf,\n0.125,\n",
        "1.5,\n-2.25,\n-inf,\n0.125\n",
        "logit\n1.5\n-2.25\n-inf\n0.125",
        "Logits of step 3, run 7\n\n1.5\n-2.25\n-inf\n0.125",
        "Logits [1, 1, 4]\n1.5 -2.25 -inf 0.125",
        "Logits for the prompt\n1.5 -2.25 -inf 0.125",
        "Model: Llama 3.2 1B\ntemperature=0.7\n1.5\n-2.25\n-inf\n0.125",
        "Loading the model...\n1.5,-2.25,-inf,0.125",
        "# shape 1 x 4\n1.5 -2.25 -inf 0.125",
        "1 4\n1.5 -2.25 -inf 0.125",
        "Step 3: 1.5 -2.25 -inf 0.125",
        "a,b,c,d\n1.5,-2.25,-inf,0.125",
        "0,1,2,3\n1.5,-2.25,-inf,0.125",
        ",0,1,2,3\n0,1.5,-2.25,-inf,0.125",
        ",0\n0,1.5\n1,-2.25\n2,-inf\n3,0.125",
        ";0\n0;1,5\n1;-2,25\n2;-inf\n3;0,125",
        "0,1.5\n1,-2.25\n2,-inf\n3,0.125",
        "1,1.5\n2,-2.25\n3,-inf\n4,0.125",
        "0    1.500\n1   -2.250\n2     -inf\n3    0.125\ndtype: float64",
        "id,logit\n0,1.5\n3,0.125\n1,-2.25\n2,-inf",
        "0,1.5\n3,0.125\n1,-2.25\n2,-inf",
        'rank,token,Token ID,prob,logit\n1,"\n",0,.7,1.5\n2,",",3,.2,0.125\n3,...,1,.1,-2.25\n4,[PAD],2,0,-inf',
        "0\tthe\t1.5\n1\t[\t-2.25\n2\t7\t-inf\n3\tof\t0.125",
        "the,1.5\nof,-2.25\nand,-inf\nto,0.125",
        "| id | logit |\n|---|---|\n| 0 | 1.5 |\n| 1 | -2.25 |\n| 2 | -inf |\n| 3 | 0.125 |",
        "logits[0] = 1.5\nlogits[1] = -2.25\nlogits[2] = -inf\nlogits[3] = 0.125",
        "0: 1,5\n1: -2,25\n2: -∞\n3: 0,125",
        "1,5;-2,25;-∞;0,125",
        "1,5\n-2,25\n-∞\n0,125",
        "1,5 -2,25 -∞ 0,125",
        "1,5, -2,25, -∞, 0,125",
        "sep=;\nIndex;Wert\n0;1,5\n1;-2,25\n2;-∞\n3;0,125",
        "[1.5, -2.25, -Infinity, 0.125]",
        '[1.5, -2.25, "-inf", 0.125]',
        "[1,5; -2,25; -∞; 0,125]",
        "(1.5, -2.25, -inf, 0.125)",
        "[ 1.5   -2.25\n   -inf  0.125]",
        "array([ 1.5  , -2.25 ,   -inf,  0.125], dtype=float32)",
        "torch.Size([1, 1, 4])\ntensor([[[ 1.5000, -2.2500, -inf, 0.1250]]], device='cuda:0', grad_fn=<MmBackward0>)",
        "tf.Tensor([ 1.5 -2.25 -inf 0.125], shape=(4,), dtype=float32)",
        "[np.float32(1.5), np.float32(-2.25), np.float32(-inf), np.float32(0.125)]",
        "[INFO] logits = [1.5, -2.25, -inf, 0.125]",
        "logits [1, 4]\n[[1.5, -2.25, -inf, 0.125]]",
        "float logits[4] = {1.5f, -2.25f, -INFINITY, 0.125f};",
        "Float32Array(4) [1.5, -2.25, -Infinity, 0.125]",
        "```json\n[1.5, -2.25, -Infinity, 0.125,]\n```",
        '{"ids": [7, 8], "logits": [1.5, -2.25, -Infinity, 0.125]}',
        "{'logits': [1.5, -2.25, -inf, 0.125]}",
        '{"0": 1.5, "1": -2.25, "2": "-Infinity", "3": 0.125}',
        '[{"id": 1, "logit": -2.25}, {"id": 0, "logit": 1.5}, {"id": 2, "logit": -inf}, {"id": 3, "logit": 0.125}]',
    ],
)
def test_one_position_is_read_however_it_is_written(text):
    assert read_text(text).values.tolist() == [[ROW]]


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2.25,0.5\n0.25,3.75,-1",
        "1,5;-2,25;0,5\n0,25;3,75;-1",
        pd.DataFrame(GRID).to_csv(),
        pd.DataFrame(GRID).to_csv(index=False),
        pd.DataFrame(GRID).to_csv(header=False),
        pd.DataFrame(GRID).to_csv(sep="\t"),
        pd.DataFrame(GRID).to_csv(sep=";", decimal=","),
        pd.DataFrame(GRID).to_string(),
        "position,0,1,2\n0,1.5,-2.25,0.5\n1,0.25,3.75,-1",
        "step 0: 1.5 -2.25 0.5\nstep 1: 0.25 3.75 -1",
        "token_id,first,second\n0,1.5,0.25\n1,-2.25,3.75\n2,0.5,-1",
        "position,id,logit\n0,0,1.5\n0,1,-2.25\n0,2,0.5\n1,0,0.25\n1,1,3.75\n1,2,-1",
        str(np.array(GRID)),
        "[1.5, -2.25, 0.5]\n[0.25, 3.75, -1]",
        "(tensor([[1.5, -2.25, 0.5]]), tensor([[0.25, 3.75, -1.]]))",
        '{"logits": [1.5, -2.25, 0.5]}\n{"logits": [0.25, 3.75, -1]}',
        '{"dims": [1, 2, 3], "data": [1.5, -2.25, 0.5, 0.25, 3.75, -1]}',
    ],
)
def test_several_positions_are_read_however_they_are_written(text):
    assert read_text(text).values.tolist() == [GRID]


@pytest.mark.parametrize("text", ["4,2,0", "4 2 0", "4\n2\n0", "[4,2,0]", "0,4\n1,2\n2,0", "4;2;0"])
def test_whole_numbers_are_not_mistaken_for_headers_or_decimals(text):
    assert read_text(text).values.tolist() == [[[4, 2, 0]]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_the_encoding_makes_no_difference(read, encoding):
    assert read("Résultats\r\n1.5\r\n-2.25\r\n-inf\r\n0.125".encode(encoding)).values.tolist() == [[ROW]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tensor([1.5, 2.5,  ..., 3.5])", "shortened"),
        (str(np.zeros((2000, 2))), "shortened"),
        (repr(np.zeros(2000)), "shortened"),
        (str(pd.Series(np.arange(200) / 7)), "shortened"),
        (str(pd.DataFrame(np.ones((2, 200)) / 7)), "shortened"),
        ("1.5 2.5 … 3.5", "shortened"),
        ("1.5\n...\n3.5", "shortened"),
        ("[1.5, 2.5, ... 31998 more items]", "shortened"),
        (
            "Tensor {\n  cpuData: Float32Array(300) [\n 1.5, 2.5,\n ... 200 more items\n ],\n dims: [ 1, 300 ]\n}",
            "writeFile",
        ),
        (
            "result_output = (f32) MUL_MAT(w{576, 300}, x{576, 1}}) = {300, 1}\n[\n [ 1.5, ..., 2.5],\n]\nsum = 4",
            "fwrite",
        ),
        ("[\n [ 1.5,    2.5, ...,   3.5],\n]\nsum = 7.5", "shortened"),
        ("tensor([1.5, 2.5, 3.", "cut short"),
        ('{"logits": [1.5, 2.5', "cut short"),
        ('{"a": 1.5,\n "b": 2.5,\n "c": 3.5', "cut short"),
        ('{\n "a": 1.5,\n "b": 2.5,\n "c": 3.5', "cut short"),
        ("1,5\n2,25", "ambiguous.*--decimal-comma"),
        ("1,532,-2,251,0,125", "both the decimal mark and the separator"),
        ("0\n1.5\n2.5", "ambiguous.*--header"),
        ("0,1,2\n5,3,4", "ambiguous.*--header"),
        ("0,5,3\n1,2,7", "ambiguous.*--index"),
        ("1,5;2.5;3,5", "mixed"),
        ("1.5,2.5,3.5\n4.5,5.5", "differ in length"),
        ("[[1.5, 2.5], [3.5]]", "differ in length"),
        ("1.5,(2.25),0.5\n0.25,3.75,(1.5)", "'.2.25.', which is not a number"),
        ("logit\nabout 1.5\n2.5\n3.5", "holds numbers"),
        (pd.Series([1.5, np.nan, 2.5], name="logit").to_csv(index=False), "Line 3 is empty"),
        ("1.5,,2.5", "column 2, is empty"),
        ("n/a\n1.5\n2.5", "Line 1 holds 'n/a'"),
        ("1.5x\n1.5\n2.5", "Line 1 holds '1.5x'"),
        ("1.5\noops\n2.5", "Line 2 holds 'oops'"),
        ("1.5 oops 2.5", "'oops'"),
        ("1_0 2.5", "'1_0'"),
        ("[1.5, null, 2.5]", "Item 1 holds 'null'"),
        ("[true, false]", "'true'"),
        ("id,logit\n13,1.5\n262,0.5\n11,0.25", "needs every token's logit"),
        ("id,logit\n0,1.5\n1,0.5\nTotal,2", "'Total' row"),
        ("token,logit\na,1.5\nb,0.5\nMean,1", "'Mean' row"),
        ('{"a": [1, 2], "b": [3, 4]}', "--key a or --key b"),
        ('{"logits": [1, 2], "logits": [3, 4]}', "same key twice"),
        ("[" * 5000 + "1.5" + "]" * 5000, "too deeply"),
        ('{"a":' * 5000 + "1" + "}" * 5000, "too deeply"),
        ("1.5", "only one number"),
        ("[]", "no numbers"),
        ("hello", "no numbers"),
        (" \n", "empty"),
    ],
    ids=lambda value: value[:24],
)
def test_what_cannot_be_read_for_certain_is_refused_with_its_cause(text, cause):
    with pytest.raises(PlaygroundError, match=cause):
        read_text(text)


@pytest.mark.parametrize(
    ("text", "hints", "expected"),
    [
        ("1,5\n2,25", {"decimal_comma": True}, [[1.5, 2.25]]),
        ("1,5\n7,25", {"decimal_comma": False}, [[1, 5], [7, 25]]),
        ("0\n1.5\n2.5", {"header": True}, [[1.5, 2.5]]),
        ("0\n1.5\n2.5", {"header": False}, [[0, 1.5, 2.5]]),
        ("0,5,3\n1,2,7", {"index": True}, [[5, 3], [2, 7]]),
        ("0,5,3\n1,2,7", {"index": False}, [[0, 5, 3], [1, 2, 7]]),
        ("1.5 2.5 3.5\n4.5", {"shape": (4,)}, [[1.5, 2.5, 3.5, 4.5]]),
        ("1.5 2.5\n3.5 4.5", {"transpose": True}, [[1.5, 3.5], [2.5, 4.5]]),
        ('{"a": [1, 2], "b": [3, 4]}', {"key": "b"}, [[3, 4]]),
        ("a,b\n1.5,2.5\n3.5,4.5", {"key": "b"}, [[2.5, 4.5]]),
    ],
)
def test_a_hint_settles_what_was_ambiguous(text, hints, expected):
    assert read_text(text, Hints(**hints)).values.tolist() == [expected]


def test_whatever_is_skipped_is_reported():
    notes = " ".join(read_text("My run\n0;1,5\n1;2,5\n2;3,5").notes)
    assert "'My run'" in notes
    assert "Column 1 is an index" in notes
    assert "decimal marks" in notes


@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f4", "<f8"])
@pytest.mark.parametrize("shape", [(4,), (1, 4), (4, 1), (1, 1, 4), (1, 1, 1, 4)])
def test_npy_of_any_float_and_shape(read, dtype, shape):
    assert read(saved(np.save, np.array(ROW, dtype).reshape(shape))).values.tolist() == [[ROW]]


def test_npy_in_column_order(read):
    assert read(saved(np.save, np.asfortranarray(GRID))).values.tolist() == [GRID]


def test_npz_gives_its_only_array_or_the_one_named_logits(read):
    assert read(saved(np.savez_compressed, ROW)).values.tolist() == [[ROW]]
    contents = read(saved(np.savez, ids=[2, 0], logits=GRID, hidden=np.zeros((2, 5))))
    assert contents.values.tolist() == [GRID]
    assert contents.history(0, 1) == ([2, 0], 2)


def test_a_saved_run_brings_its_history_and_leaves_out_padding(read):
    run = {"prompt_ids": [2, 2], "token_ids": [[1, 0], [0, -1]], "logits": [GRID, GRID]}
    contents = read(saved(np.savez, version=1, **run))
    assert contents.history(0, 1) == ([2, 2, 1], 2)
    assert [contents.length(0), contents.length(1)] == [2, 1]
    with pytest.raises(PlaygroundError, match="newer"):
        read(saved(np.savez, version=2, **run))


def test_raw_floats_need_a_shape_that_fits(read):
    data = np.array(GRID, "<f4").tobytes()
    assert read(data, shape=(1, 2, 3)).values.tolist() == [GRID]
    assert read(data, shape=(-1, 3)).values.tolist() == [GRID]
    assert read(b"\xc0\x3f\x10\xc0", "a.bin", shape=(2,), dtype="bfloat16").values.tolist() == [[[1.5, -2.25]]]
    with pytest.raises(PlaygroundError, match="--shape 6"):
        read(data)
    with pytest.raises(PlaygroundError, match="needs 28 bytes, but the file has 24"):
        read(data, shape=(7,))


@pytest.mark.parametrize(
    ("rows", "width", "dtype"),
    [
        (5, 300, "float32"),
        (1, 300, "float16"),
        (2, 300, "float16"),
        (2, 300, "bfloat16"),
        (3, 304, "float32"),
        (1, 300, "float64"),
    ],
)
def test_raw_floats_are_told_the_shape_and_type_that_fit_the_vocabulary(read, rows, width, dtype):
    logits = np.random.default_rng(0).normal(0, 5, (rows, width)).astype("<f4")
    data = logits.view("<u2")[:, 1::2] if dtype == "bfloat16" else logits.astype(dtype)
    with pytest.raises(PlaygroundError, match=f"--dtype {dtype} --shape {rows},{width}"):
        read(data.tobytes(), vocabulary=300)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_nothing_is_ever_unpickled(read, tmp_path):
    trap = Trap(tmp_path / "ran")
    objects = np.array([trap], dtype=object)
    checkpoint = io.BytesIO()
    with zipfile.ZipFile(checkpoint, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(trap))
    files = {"a.npy": saved(np.save, objects), "a.npz": saved(np.savez, logits=objects), "a.pt": checkpoint.getvalue()}
    for name, data in (files | {"a.pkl": pickle.dumps(trap), "b.npy": pickle.dumps(trap)}).items():
        with pytest.raises(PlaygroundError, match="pickle"):
            read(data, name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("shape", "cause"), [((10**6, 10**6), "too large"), ((10**4, 10**4), "cut short")])
def test_a_header_that_claims_too_much_allocates_nothing(read, shape, cause):
    header = saved(np.lib.format.write_array_header_1_0, {"descr": "<f4", "fortran_order": False, "shape": shape})
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("logits.npy", header + bytes(64))
    tracemalloc.start()
    try:
        for data in (header + bytes(64), archive.getvalue()):
            with pytest.raises(PlaygroundError, match=cause):
                read(data)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def test_limits_hold_for_every_format(read):
    zeros = np.zeros(1001, "<f4")
    for data in (saved(np.savez_compressed, zeros), zeros.tobytes(), json.dumps(zeros.tolist()).encode()):
        with pytest.raises(PlaygroundError, match="too large"):
            read(data, shape=(-1,), limits=ReadLimits(values=1000, text_bytes=1000))


def test_two_arrays_saved_into_one_npy_are_refused(read):
    with pytest.raises(PlaygroundError, match="called twice"):
        read(saved(np.save, ROW) * 2)


def test_a_missing_file_or_a_folder_is_a_plain_message(tmp_path):
    for path in (tmp_path, tmp_path / "none.npy"):
        with pytest.raises(PlaygroundError, match="Cannot read"):
            read_file(path)


def test_shapes_and_ids_as_people_type_them():
    assert parse_shape("[1, 1, 32000]") == parse_shape("1x1x32000") == (1, 1, 32000)
    assert parse_ids("[5, 17 5]") == [5, 17, 5]
    for parse, text in ((parse_shape, "0,4"), (parse_shape, "-1,-1"), (parse_ids, "5,-1"), (parse_ids, "the")):
        with pytest.raises(PlaygroundError):
            parse(text)
