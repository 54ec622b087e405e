import json

import numpy as np
import pytest

from tests.support import EXPORTS

TINY, LORA = EXPORTS / "safetensors-llama3", EXPORTS / "safetensors-lora"
PROMPT = ("--prompt", "the cat sat on the mat and the dog ran to the park")


def logits_of(folder):
    return np.load(folder / "expected.npz")["logits"].astype(np.float64)


@pytest.fixture
def command(cli):
    return lambda *arguments, name="compare": cli(name, *arguments)


def test_two_models_give_the_figures_of_transformers_logits(command):
    other = EXPORTS / "safetensors-qwen2"
    code, out, _ = command(TINY, other, *PROMPT, "--json")
    document, a, b = json.loads(out), logits_of(TINY), logits_of(other)
    p, q = (np.exp(each) / np.exp(each).sum(axis=1, keepdims=True) for each in (a, b))
    column = {key: [at[key] for at in document["positions"]] for key in document["positions"][0]}
    assert code == 0
    assert column["kl"] == pytest.approx((p * np.log(p / q)).sum(axis=1), abs=1e-3)
    assert column["max_logit_difference"] == pytest.approx(abs(a - b).max(axis=1), abs=2e-3)
    assert column["rank_changes"] == (np.argsort(-a)[:, :10] != np.argsort(-b)[:, :10]).sum(axis=1).tolist()
    assert document["first_top_difference"] == np.flatnonzero(a.argmax(axis=1) != b.argmax(axis=1))[0]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([LORA, LORA / "expected.npz", "--adapter-a", LORA / "adapter"], 0),
        ([LORA, LORA / "expected.npz"], 1),
        ([LORA, "--adapter-b", LORA / "adapter"], 1),
        ([TINY, "--precision-b", "int8"], 1),
        ([TINY, "--cache"], 0),
        ([EXPORTS / "optimum-past" / "model.onnx", EXPORTS / "openvino-stateful"], 0),
        ([EXPORTS / "safetensors-gpt2", EXPORTS / "optimum-merged", "--max-new-tokens", 3], 0),
        ([TINY / "expected.npz", TINY], 0),
        ([TINY / "expected.npz", LORA / "expected.npz"], 1),
    ],
)
def test_the_exit_code_is_1_past_max_kl(command, arguments, code):
    found, out, err = command(*arguments, *PROMPT, "--max-kl", 1e-7, "--json")
    assert (found, json.loads(out)["passed"], "above --max-kl" in err) == (code, not code, bool(code))


def test_nan_fails_any_limit_and_the_json_stays_strict(command, tmp_path):
    np.save(tmp_path / "nan.npy", np.full(300, np.nan))
    code, out, _ = command(TINY, tmp_path / "nan.npy", *PROMPT, "--max-kl", 1000, "--json")
    assert (code, json.loads(out, parse_constant=pytest.fail)["max_kl"]) == (1, None)
    assert "B has NaN" in command(TINY, tmp_path / "nan.npy", *PROMPT, "--position", -1)[1]


def test_text_and_raw_files_compare_too(command, tmp_path):
    np.savetxt(tmp_path / "mine.csv", logits_of(TINY), delimiter=",")
    logits_of(TINY).astype("<f4").tofile(tmp_path / "mine.bin")
    for arguments in ([tmp_path / "mine.csv"], [tmp_path / "mine.bin", "--shape", "-1,300"]):
        code, out, _ = command(TINY, *arguments, *PROMPT, "--max-kl", 1e-7)
        assert (code, "same at all 19 positions" in out) == (0, True)


def test_a_loops_stacked_outputs_are_all_compared(command, tmp_path):
    steps = logits_of(TINY)[:, None]
    steps[-1] *= 2
    np.save(tmp_path / "steps.npy", steps)
    code, _, err = command(TINY, tmp_path / "steps.npy", *PROMPT, "--max-kl", 1e-7)
    assert (code, "at position 18" in err, "read as steps of one text" in err) == (1, True, True)
    code, _, err = command(TINY, tmp_path / "steps.npy", *PROMPT, "--batch", 0, "--start", 0, "--max-kl", 1e-7)
    assert (code, "the rest go unchecked" in err) == (0, True)


def test_a_file_with_all_ids_and_the_new_tokens_rows_needs_nothing_more(command, tmp_path):
    ids = np.load(TINY / "expected.npz")["ids"]
    np.savez(tmp_path / "loop.npz", logits=logits_of(TINY)[4:-1], input_ids=ids[None])
    for start in ([], ["--start", 4]):
        code, out, _ = command(TINY, tmp_path / "loop.npz", *start, "--max-kl", 1e-7)
        assert (code, "same at all 14 positions" in out) == (0, True)


def test_a_file_from_generate_compares_with_or_without_its_prompt(command, tmp_path):
    file = tmp_path / "run.npz"
    command("--model", TINY, *PROMPT, "--seed", 1, "--max-new-tokens", 5, "--save-logits", file, name="generate")
    for arguments in ([TINY, file], [TINY, file, *PROMPT], [file, file, "--tokenizer", TINY]):
        code, out, _ = command(*arguments, "--max-kl", 1e-7, "--json")
        assert (code, [at["position"] for at in json.loads(out)["positions"]]) == (0, [18, 19, 20, 21, 22])


def test_a_position_lists_its_paired_candidates(command):
    out = command(TINY, TINY / "expected.npz", "--position", 2)[1]
    best = out.split("Candidates at position 2")[1].splitlines()[2].split()
    assert best[1:3] == ["1", "1"]
    assert [float(cell) for cell in best[-2:]] == pytest.approx([logits_of(TINY)[2].max()] * 2, abs=1e-3)


def test_settings_are_read_as_pairs_or_json(command):
    samplers = "--settings-a", "top-k=5, temperature=.7 seed=3", "--settings-b", '{"temperature": 0.7, "top_k": 5}'
    document = json.loads(command(TINY, *PROMPT, *samplers, "--json")[1])
    flags = "--top-k", 5, "--temperature", 0.7, "--seed", 3, "--json"
    expected = json.loads(command("--model", TINY, *PROMPT, *flags, name="generate")[1])["token_ids"]
    assert [side["token_ids"] for side in document["written"]] == [expected] * 2
    assert (document["max_kl"], document["first_draw_difference"]) == (0, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([TINY, *PROMPT], "Name a second model or file"),
        ([TINY, TINY], "Give a prompt"),
        ([TINY, TINY, *PROMPT, "--ids", "1"], "Give the text once"),
        ([TINY, TINY, "--ids", "1,300"], "no token 300"),
        pytest.param([TINY, "distilgpt2", *PROMPT], "different tokenizers", marks=pytest.mark.model),
        ([TINY, "missing.npy", *PROMPT], "Cannot read missing.npy"),
        ([TINY, TINY / "expected.npz", "--cache"], "is a logits file"),
        ([TINY, TINY / "expected.npz", "--batch", 1], "no batch 1"),
        ([TINY, TINY, *PROMPT, "--position", 19], "run from 0 to 18"),
        ([TINY, TINY, *PROMPT, "--max-kl", "nan"], "--max-kl must be"),
        ([TINY, TINY, *PROMPT, "--max-new-tokens", -1], "max_new_tokens must be"),
        ([TINY, *PROMPT, "--settings-b", "temprature=1"], "Did you mean temperature?"),
        ([TINY, *PROMPT, "--settings-b", "0.7"], "--settings-b takes"),
        ([TINY, *PROMPT, "--settings-b", "strategy=beam"], "Compare sample or greedy"),
        ([TINY, *PROMPT, "--settings-a", "seed=1", "--settings-b", "seed=2"], "Take the seed out of B's"),
    ],
)
def test_a_mistake_is_one_message_and_exit_2(command, arguments, message):
    code, out, err = command(*arguments)
    assert (code, out) == (2, "")
    assert message in err
