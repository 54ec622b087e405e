"""Each family against transformers. tests/models/runtime/test_formats.py steps every sample in float32."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from safetensors.numpy import load_file

import playground
from playground.convert.architectures import DECODERS
from playground.convert.architectures.base import architecture_for
from tests.models.support import (
    SAMPLES,
    assert_roughly_like,
    assert_steps_like,
    command,
    copied,
    edit_json,
    expected,
    refusal,
    sample,
)
from tests.support import EXPORTS

NAMES = sorted(file.parent.name for file in SAMPLES.glob("*/config-v5.json"))
WITH_ADAPTERS = [name for name in NAMES if (SAMPLES / name / "adapter").exists()]


def recorded(name, *arrays):
    with np.load(sample(name) / "expected.npz") as file:
        return [file[array] for array in arrays]


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, atol=1e-3, rtol=0)


def rewrite_config(folder, *, without=(), **changes):
    config = json.loads((folder / "config.json").read_text())
    kept = {name: value for name, value in config.items() if name not in without}
    (folder / "config.json").write_text(json.dumps(kept | changes))


def test_every_family_has_a_sample():
    folders = [folder for root in (SAMPLES, EXPORTS) for folder in root.iterdir() if any(folder.glob("*.safetensors"))]
    assert {json.loads((folder / "config.json").read_text())["model_type"] for folder in folders} == set(DECODERS)


@pytest.mark.parametrize("name", ["gpt2-options", "gemma2", "phi3-window", "neox-parallel", "neox-serial"])
def test_the_estimate_of_the_size_counts_every_linear_layer_and_the_embedding(name):
    weights = load_file(sample(name) / "model.safetensors")
    matrices = sum(array.size for key, array in weights.items() if array.ndim == 2 and "wpe" not in key)
    assert architecture_for(json.loads((sample(name) / "config.json").read_text())).estimate_parameters() == matrices


def test_the_registry_does_not_import_onnx():
    program = "import sys, playground.convert.architectures; print('onnx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


@pytest.mark.parametrize("name", NAMES)
def test_the_lens_matches_transformers(name):
    ids, logits, lens = recorded(name, "ids", "logits", "lens")
    assert_close(playground.load(sample(name)).lens(ids), [*lens, logits[-1]])


@pytest.mark.parametrize("name", NAMES)
def test_int8_is_close_and_has_the_lens(name):
    ids, logits, lens = recorded(name, "ids", "logits", "lens")
    model = playground.load(sample(name), precision="int8")
    assert_roughly_like(model, ids, logits)
    assert (model.lens(ids)[:-1] - lens).std() < lens.std() / 10


@pytest.mark.parametrize("name", WITH_ADAPTERS)
def test_an_adapter_matches_peft(name):
    assert np.abs(expected(f"{name}/adapter")[1] - expected(name)[1]).max() > 0.1
    assert_steps_like(playground.load(sample(name), adapter=sample(name) / "adapter"), *expected(f"{name}/adapter"))


@pytest.mark.parametrize("name", NAMES)
def test_the_config_as_transformers_5_writes_it(name, tmp_path):
    folder = copied(name, tmp_path)
    shutil.copyfile(folder / "config-v5.json", folder / "config.json")
    ids, logits, _ = expected(name)
    assert_close(playground.load(folder).logits(ids), logits)


@pytest.mark.parametrize(
    ("name", "without", "changes"),
    [
        ("gemma2", ["layer_types", "hidden_activation"], {"hidden_act": "gelu"}),
        ("gemma3-text", ["layer_types"], {"sliding_window_pattern": 2}),
        ("smollm3", ["layer_types", "no_rope_layers", "rope_theta"], {}),
        ("phi3-window", ["rms_norm_eps"], {"auto_map": {"AutoModelForCausalLM": "a/b--modeling_phi3.Phi3ForCausalLM"}}),
        ("neox-parallel", ["partial_rotary_factor", "rope_theta", "use_parallel_residual", "attention_bias"], {}),
        ("neox-serial", ["partial_rotary_factor", "rotary_pct"], {}),
    ],
)
def test_the_config_as_publishers_write_it(name, without, changes, tmp_path):
    folder = copied(name, tmp_path)
    rewrite_config(folder, without=without, **changes)
    ids, logits, _ = expected(name)
    assert_close(playground.load(folder).logits(ids), logits)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("gemma2", {"use_bidirectional_attention": True}),
        ("gemma2", {"hidden_activation": "mish"}),
        ("gemma2", {"final_logit_softcapping": 0}),
        ("gemma2", {"query_pre_attn_scalar": None}),
        ("gemma2", {"layer_types": ["full_attention", "chunked_attention"]}),
        ("gemma3-text", {"attn_logit_softcapping": 50}),
        ("gemma3-text", {"rope_parameters": {"rope_theta": 100}}),
        ("gemma3-text", {"rope_scaling": {"rope_type": "linear", "factor": 2, "partial_rotary_factor": 0.5}}),
        ("gemma3-images", {"text_config": None}),
        ("gemma3-images", {"quantization_config": {"quant_method": "awq"}}),
        ("phi3-window", {"auto_map": {"AutoModelForCausalLM": "modeling_mine.Phi3ForCausalLM"}}),
        ("phi3-window", {"layer_types": ["full_attention", "sliding_attention"]}),
        ("phi3-window", {"partial_rotary_factor": 0.4}),
        ("phi3-window", {"partial_rotary_factor": 2}),
        ("phi3-longrope", {"rope_scaling": {"type": "longrope", "short_factor": [1, 1], "long_factor": [1, 1]}}),
        ("smollm3", {"no_rope_layers": [1]}),
        ("smollm3", {"partial_rotary_factor": 0.5}),
        ("neox-parallel", {"partial_rotary_factor": 1}),
        ("neox-parallel", {"rope_theta": 7}),
        ("neox-parallel", {"rope_scaling": {"type": "ntk"}}),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_an_option_that_is_not_honoured_is_refused_by_name_before_the_weights_are_read(name, changes, tmp_path):
    folder = copied(name, tmp_path)
    edit_json(folder / "config.json", **changes)
    (folder / "model.safetensors").write_bytes(b"")
    assert next(iter(changes)) in refusal(folder).replace(str(tmp_path), "")


def test_rotary_frequencies_equal_transformers_to_the_last_bit():
    """One bit moves logits by 1e-3 at position 4,000. These four are PyTorch's, for theta 10,000 and heads of 128."""
    config = json.loads((sample("smollm3") / "config.json").read_text()) | {"head_dim": 128, "rope_theta": 10_000}
    frequencies = architecture_for(config).ropes[0].frequencies[[7, 10, 25, 27]]
    assert frequencies.tolist() == [0.36517414450645447, 0.23713736236095428, 0.0273841954767704, 0.02053525112569332]


@pytest.mark.parametrize("form", ["checkpoint", "su", "converted"])
def test_longrope_switches_factors_as_transformers_does(form, tmp_path, capsys):
    """transformers rotates a whole sequence by the long factors once it is longer than the original context."""
    short, ids, long = recorded("phi3-longrope", "logits", "long_ids", "long_logits")
    folder, switch = copied("phi3-longrope", tmp_path), len(short)
    if form == "su":
        (folder / "config.json").write_text((folder / "config.json").read_text().replace('"longrope"', '"su"'))
    elif form == "converted":
        command(capsys, "convert", folder, folder := tmp_path / "converted")
    model = playground.load(folder)
    assert np.abs(long[:switch] - short).max() > 0.1
    assert any(f"Past {switch} tokens" in note for note in model.info.notes)
    assert_close(model.logits(ids), long)

    context = model.start()
    assert_close([context.feed([token]).logits[0, 0] for token in ids], [*short, *long[switch:]])
    branch = context.copy()
    branch.truncate(switch - 2)
    assert_close(branch.feed(ids[switch - 2 : switch - 1]).logits[0, 0], short[-2])
    branch.select([0, 0])
    assert_close(branch.feed([ids[switch - 1 : switch + 2]] * 2).logits[1, 0], long[switch + 1])
    context.truncate(switch - 5)
    chunk = context.feed(ids[switch - 5 :], all_logits=True).logits[0]
    assert_close(chunk, [*short[-5:], *long[switch:]])
    context.truncate(switch + 3)
    assert_close(context.feed(ids[switch + 3 :]).logits[0, 0], long[-1])


def test_longrope_on_onnxruntime_alone(tmp_path, capsys):
    short, ids, long = recorded("phi3-longrope", "logits", "long_ids", "long_logits")
    command(capsys, "convert", sample("phi3-longrope"), tmp_path / "out")
    session = onnxruntime.InferenceSession(tmp_path / "out/model.onnx")
    past = {port.name: np.zeros((1, 1, 0, 16), np.float32) for port in session.get_inputs() if "past" in port.name}
    for wanted in (short, long):
        tokens = ids[None, : len(wanted)]
        feeds = {"input_ids": tokens, "attention_mask": tokens * 0 + 1, "position_ids": np.arange(len(wanted))[None]}
        assert_close(session.run(["logits"], feeds | past)[0][0], wanted)
