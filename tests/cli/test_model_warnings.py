"""What the loader finds or works round shows in every command, and a faulty side passes no limit."""

import json
import shutil

import numpy as np
import pytest

import playground
from tests.edited_exports import GOOD, edited_export
from tests.support import EXPORTS

PROMPT = ("--prompt", "the cat sat")
WARNINGS = {
    "bad-cache": "KV cache is wrong",
    "softmax": "ends in a softmax: it outputs probabilities, so apply no other",
    "log-softmax": "ends in a log-softmax",
    "dynamic": "dynamic quantisation",
}


@pytest.fixture(scope="module")
def variants(tmp_path_factory):
    """A folder with an edited copy of a good export for each warning."""
    from onnxruntime.quantization import quantize_dynamic

    home = tmp_path_factory.mktemp("variants")
    shutil.copytree(GOOD, home / "dynamic", copy_function=shutil.copyfile)
    # From the copy: the quantiser writes a temporary file beside its input, and test processes share the original.
    quantize_dynamic(home / "dynamic/model.onnx", home / "dynamic/model.onnx")
    edited_export(home / "bad-cache", "present.0.key", "Neg")
    edited_export(home / "softmax", "logits", "Softmax")
    edited_export(home / "log-softmax", "logits", "LogSoftmax")
    return home


@pytest.mark.parametrize(("name", "warning"), WARNINGS.items())
def test_a_warning_shows_wherever_the_model_is_used(cli, variants, name, warning):
    model = variants / name
    for command in (["inspect"], ["generate", "--max-new-tokens", 1]):
        assert warning in cli(*command, "--model", model, *PROMPT)[2]
        assert warning in " ".join(json.loads(cli(*command, "--model", model, *PROMPT, "--json")[1])["notes"])
    assert warning in " ".join(playground.generate(playground.load(model), "the", max_new_tokens=1).notes)
    assert warning in cli("compare", GOOD, model, *PROMPT)[1]


def test_a_sound_export_has_no_warning(loaded):
    assert [folder.name for folder in EXPORTS.iterdir() if loaded(str(folder)).warnings] == []


def test_a_bad_cache_fails_any_limit_and_is_really_run_under_cache(cli, variants):
    code, out, _ = cli("compare", GOOD, variants / "bad-cache", *PROMPT, "--max-new-tokens", 8, "--max-kl", 1000)
    assert (code, "B's KV cache is wrong." in out, "The two agree" in out) == (1, True, False)
    code, out, _ = cli("compare", variants / "bad-cache", "--cache", *PROMPT, "--json")
    document = json.loads(out)
    assert (code, document["faults"]) == (1, ["The model's KV cache is wrong."])
    assert [at["kl"] > 0.01 for at in document["positions"]] == [False, True, True, True]
    assert "switched off" not in out


@pytest.mark.parametrize("name", ["softmax", "log-softmax"])
def test_a_final_softmax_is_not_reported_as_a_constant(cli, variants, name):
    code, out, _ = cli("compare", GOOD, variants / name, *PROMPT, "--max-kl", 1e-7)
    assert (code, "constant" in out, "The two agree" in out) == (0, False, True)


def test_dynamic_quantisation_gives_a_line_the_scores_that_it_has_alone(cli, variants, tmp_path):
    prompts = ["the cat sat on the mat", "the cat sat on a log"]
    (path := tmp_path / "lines.csv").write_text("prompt,continuation\n" + "".join(f"{each},s\n" for each in prompts))
    second = json.loads(cli("score", "--model", variants / "dynamic", path, "--json")[1])["lines"][1]
    (alone,) = playground.score(playground.load(variants / "dynamic"), prompts[1], ["s"])
    assert second["scores"][0]["logprobs"] == alone.logprobs


def test_dynamic_quantisation_leaves_the_cache_undecided(cli, variants):
    out = cli("compare", variants / "dynamic", "--cache", *PROMPT)[1]
    assert WARNINGS["dynamic"] in out
    assert "cannot tell whether the cache is right" in out


@pytest.mark.parametrize("letter", "AB")
def test_padding_that_holds_probability_fails_any_limit(cli, tmp_path, letter):
    expected = np.load(GOOD / "expected.npz")
    logits = np.pad(expected["logits"], [(0, 0), (0, 20)], constant_values=-50)
    # As much as all the real tokens together.
    logits[3, -1] = np.log(np.exp(expected["logits"][3]).sum())
    np.savez(tmp_path / "padded.npz", input_ids=expected["ids"], logits=logits)
    sides = [tmp_path / "padded.npz", GOOD]
    code, out, _ = cli("compare", *(sides if letter == "A" else sides[::-1]), "--max-kl", 1000, "--json")
    document = json.loads(out)
    assert (code, document["positions"][3]["total_variation"]) == (1, pytest.approx(0.5, abs=1e-4))
    assert document["headline"].startswith(f"{letter}'s padding holds up to 50")
