import json

import numpy as np
import pytest

from playground.cli import main
from tests.support import DISTILGPT2


@pytest.fixture
def explain(capsys, tmp_path):
    def run(content, *flags):
        (path := tmp_path / "logits.txt").write_bytes(content)
        with pytest.raises(SystemExit) as ended:
            main(["explain", str(path), *flags])
        return ended.value.code, *capsys.readouterr()

    return run


def test_json_has_the_kind_and_the_candidates_best_first(explain):
    code, out, _ = explain(b"id;logit\r\n0;0,0\r\n1;4,0\r\n2;2,0\r\n3;-Infinity\r\n", "--json", "--top-p", "0.95")
    document = json.loads(out)
    (position,) = document["positions"]
    columns = {name: [row[name] for row in position["candidates"]] for name in position["candidates"][0]}
    assert (code, document["kind"], columns["id"], columns["logit"]) == (0, "logits", [1, 2, 0, 3], [4, 2, 0, None])
    assert columns["prob"] == pytest.approx([0.867, 0.117, 0.016, 0], abs=1e-3)
    assert columns["sampler_prob"] == pytest.approx([0.881, 0.119, 0, 0], abs=1e-3)


@pytest.mark.model
def test_raw_floats_become_tokens_with_a_tokenizer_alone(explain):
    logits = np.zeros(50257, np.float32)
    logits[262] = 9  # " the" in GPT-2's vocabulary
    _, out, _ = explain(logits.tobytes(), "--shape", "1,1,50257", "--tokenizer", DISTILGPT2, "--json")
    assert json.loads(out)["positions"][0]["candidates"][0]["token"] == " the"


def test_text_has_the_table_and_the_code_and_warnings_go_to_stderr(explain):
    code, out, err = explain(b"0.526 0.249 0.225", "--top-k", "1", "--code", "csharp")
    assert code == 0
    assert out.startswith("These are probabilities for 3 tokens")
    assert all(text in out for text in ("52.6%", "cut by top_k", "public static class Sampler"))
    assert "softmaxed twice" in err


def test_a_shortened_print_is_one_message_and_exit_code_2(explain):
    code, out, err = explain(b"tensor([1.5, 2.5, ..., 0.5])")
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert "shortened" in err


def test_no_shape_is_suggested_for_bytes_that_cannot_be_floats(cli, tmp_path):
    (tmp_path / "model.onnx").write_bytes(bytes(range(255)))
    code, _, err = cli("explain", tmp_path / "model.onnx")
    assert (code, "255 bytes are no whole number of float32 values" in err) == (2, True)


def test_json_gives_each_position_its_unlisted_probability(explain):
    _, out, _ = explain(json.dumps(np.log([0.469, 0.261, 0.085]).tolist()).encode(), "--kind", "logprobs", "--json")
    (position,) = json.loads(out)["positions"]
    assert (position["candidates"][0]["prob"], position["unlisted"]) == pytest.approx((0.469, 0.185))
    assert json.loads(explain(b"2 1 0", "--json")[1])["positions"][0]["unlisted"] == 0


def test_the_history_may_be_a_npy_file(explain, tmp_path):
    np.save(path := tmp_path / "ids.npy", [[0, 2]])
    _, out, _ = explain(b"4 3 -20", "--history", str(path), "--repetition-penalty", "2", "--json")
    assert json.loads(out)["positions"][0]["candidates"][0]["sampler_prob"] == pytest.approx(0.269, abs=1e-3)
