"""What conversion honours and what it refuses. tests/models/runtime/test_formats.py has each architecture's logits."""

import json
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import playground
from playground.convert.weights.int8 import quantise
from tests.models.support import assert_roughly_like, assert_steps_like, copied, edit_json, expected, refusal, sample


@pytest.mark.parametrize(
    "changes",
    [
        {"rope_scaling": {"rope_type": "longrope", "factor": 2}},
        {"rope_scaling": {"rope_type": "linear", "factor": 2, "mscale": 3}},
        {"partial_rotary_factor": 0.5},
        {"final_logit_softcapping": 30},
        {"hidden_act": "mish"},
        {"sliding_window": 8},
        {"quantization_config": {"quant_method": "gptq"}},
        {"num_key_value_heads": 3},
        {"hidden_size": "wide"},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_an_option_that_is_not_honoured_is_refused_by_name(changes, tmp_path):
    folder = copied("llama-biases", tmp_path)
    edit_json(folder / "config.json", **changes)
    assert next(iter(changes)) in refusal(folder)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"num_hidden_layers": 1}, "does not account for"),
        ({"num_hidden_layers": 3}, "has no layers.2"),
        ({"mlp_bias": False}, "does not account for"),
        ({"intermediate_size": 32}, "calls for [32, 16]"),
        ({"tie_word_embeddings": True}, "tie_word_embeddings"),
    ],
)
def test_a_config_that_does_not_fit_the_weights(changes, words, tmp_path):
    folder = copied("llama-biases", tmp_path)
    edit_json(folder / "config.json", **changes)
    assert words in refusal(folder)


def test_rope_as_transformers_5_writes_it(tmp_path):
    folder = copied("safetensors-llama3", tmp_path)
    config = json.loads((folder / "config.json").read_text())
    config["rope_parameters"] = config.pop("rope_scaling") | {"rope_theta": config.pop("rope_theta")}
    (folder / "config.json").write_text(json.dumps(config))
    assert_steps_like(playground.load(folder), *expected("safetensors-llama3"))


@pytest.mark.parametrize("name", ["llama-biases", "gpt2-options"])
def test_adapters_on_any_layer_match_peft(name):
    assert_steps_like(playground.load(sample(name), adapter=sample(name) / "adapter"), *expected(f"{name}/adapter"))
    assert_steps_like(playground.load(sample(name)), *expected(name))


def test_an_adapter_alone_finds_its_base(tmp_path):
    folder = copied("safetensors-lora", tmp_path)
    edit_json(folder / "adapter/adapter_config.json", base_model_name_or_path=str(folder))
    assert_steps_like(playground.load(folder / "adapter"), *expected("safetensors-lora"))


@pytest.mark.parametrize(
    "changes", [{"use_dora": True}, {"peft_type": "IA3"}, {"init_lora_weights": "pissa"}, {"lora_bias": True}, {"r": 9}]
)
def test_an_adapters_option_that_is_not_honoured_is_refused_by_name(changes, tmp_path):
    folder = copied("safetensors-lora", tmp_path)
    edit_json(folder / "adapter/adapter_config.json", **changes)
    assert f"{next(iter(changes))} = " in refusal(folder, adapter=folder / "adapter")


def test_an_adapter_for_another_model_or_in_a_pickle(tmp_path):
    adapter = copied("safetensors-lora", tmp_path) / "adapter"
    for base in ("llama-biases", "safetensors-gpt2"):
        assert "Load the base model" in refusal(sample(base), adapter=adapter)
    (adapter / "adapter_model.safetensors").rename(adapter / "adapter_model.bin")
    assert "pickled" in refusal(adapter.parent, adapter=adapter)


def test_integer_weights_are_refused(tmp_path):
    file = copied("llama-biases", tmp_path) / "model.safetensors"
    save_file({name: weights.astype(np.int8) for name, weights in load_file(file).items()}, file)
    assert "quantised" in refusal(file.parent)


def test_a_quantised_weight_is_within_half_a_step():
    matrix = np.random.default_rng(0).normal(size=(3, 40)).astype(np.float32)
    matrix[1] = 0
    codes, scales = quantise(matrix, mixed=False)
    restored = ((codes - 128.0) * scales[..., None]).reshape(3, -1)
    assert np.abs(restored[:, :40] - matrix).max() <= np.abs(matrix).max() / 254 + 1e-6
    assert not restored[:, 40:].any()


@pytest.mark.parametrize("name", ["safetensors-gpt2", "safetensors-qwen3", "llama-biases"])
def test_int8_of_each_layout(name):
    model = playground.load(sample(name), precision="int8")
    assert_roughly_like(model, *expected(name)[:2])
    assert (model.info.precision, model.lens([1, 2]).shape) == ("int8", (2, model.vocab_size))


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.process
def test_conversion_needs_less_than_twice_the_weights_and_half_a_gigabyte(precision, tmp_path):
    """The hardest case: nearly all of the weights are one tensor."""
    folder, rows = copied("llama-biases", tmp_path), 8_000_000
    weights = load_file(folder / "model.safetensors")
    del weights["lm_head.weight"]
    weights["model.embed_tokens.weight"] = np.ones((rows, 16), np.float16)
    save_file(weights, folder / "model.safetensors")
    edit_json(folder / "config.json", vocab_size=rows, tie_word_embeddings=True)
    program = (
        "import sys; from playground.convert.names import quiet\n"
        "from playground.models.sources.artifacts import fetch\n"
        "from playground.models.sources.resolving import entry_for\n"
        "fetch(entry_for(sys.argv[1], sys.argv[2], None, None), sys.argv[2], quiet)\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    peak = 1024 * int(subprocess.check_output([sys.executable, "-c", program, folder, precision]))
    assert peak < 2 * rows * 16 * 4 + 0.5e9
