import shutil
import tempfile
from pathlib import Path

import gguf
import numpy as np
import pytest

import playground
from playground.convert.gguf import header
from playground.models import machine
from tests.convert.gguf.support import EXPECTED, IDS, SAMPLES, assert_like_transformers, contents, edited, finish
from tests.models.support import assert_roughly_like, command, refusal, sample

FAMILIES = [name for name in EXPECTED if (SAMPLES / f"{name}.gguf").exists()]
QUANTISATIONS = [kind for kind in gguf.GGMLQuantizationType if hasattr(gguf.quants, kind.name)]


@pytest.mark.parametrize("name", FAMILIES)
def test_logits_equal_those_of_the_checkpoint(name):
    model = playground.load(SAMPLES / f"{name}.gguf")
    assert_like_transformers(model, name)
    assert model.warnings == ()
    np.testing.assert_allclose(model.lens(IDS)[-1], EXPECTED[name][-1], atol=1e-3)


def test_phi3_switches_to_its_long_rope_factors():
    logits = playground.load(SAMPLES / "phi3.gguf").logits(np.tile(IDS, 2))
    np.testing.assert_allclose(logits[-1], EXPECTED["phi3-long"], atol=1e-3)


def test_a_quantised_file_gives_the_logits_of_its_own_weights(tmp_path):
    model = playground.load(SAMPLES / "llama-Q4_0.gguf")
    stored = gguf.GGUFReader(SAMPLES / "llama-Q4_0.gguf").tensors
    plain = edited("llama", tmp_path, tensors={t.name: gguf.dequantize(t.data, t.tensor_type) for t in stored})
    np.testing.assert_array_equal(model.logits(IDS), playground.load(plain).logits(IDS))
    assert np.abs(model.logits(IDS)[-4:] - EXPECTED["llama"]).max() > 0.1
    # 12,288 weights at 4.5 bits, 10,240 at 8.5 and 168 at 32.
    assert dict(model.info.rows())["GGUF quantisation"] == "Q4_0 (6.5 bits a weight: 54% Q4_0, 45% Q8_0, 1% F32)"


@pytest.mark.parametrize("kind", QUANTISATIONS, ids=lambda kind: kind.name)
def test_every_quantisation_is_read_in_pieces_as_it_is_whole(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(header, "_WEIGHTS_AT_ONCE", 1024)
    # Bytes under 0x38 make finite scales in every format.
    blocks = np.random.default_rng(0).integers(0, 0x38, gguf.quant_shape_to_byte_shape((5, 512), kind), np.uint8)
    writer = gguf.GGUFWriter(tmp_path / "one.gguf", "llama")
    writer.add_custom_alignment(64)
    writer.add_tensor("before", np.ones(3, np.float32))
    writer.add_tensor("weights", blocks, raw_dtype=kind)
    finish(writer)
    weights = header.read_header(tmp_path / "one.gguf").tensors["weights"].read()
    np.testing.assert_array_equal(weights, gguf.dequantize(blocks, kind))


def test_int8():
    exact = playground.load(SAMPLES / "llama.gguf").logits(IDS)
    assert_roughly_like(playground.load(SAMPLES / "llama.gguf", "int8"), IDS, exact)


def test_a_peft_adapter_is_merged_in_the_checkpoints_own_layout(tmp_path):
    """Adding to the checkpoint's second row of q_proj is adding to llama.cpp's third."""
    from safetensors.numpy import save_file

    module, row = "base_model.model.model.layers.0.self_attn.q_proj", np.linspace(-1, 1, 32, dtype=np.float32)
    lora = {f"{module}.lora_A.weight": row[None], f"{module}.lora_B.weight": np.eye(32, 1, -1, np.float32)}
    save_file(lora, tmp_path / "adapter_model.safetensors")
    (tmp_path / "adapter_config.json").write_text('{"r": 1, "lora_alpha": 1}')
    stored = {tensor.name: tensor.data for tensor in gguf.GGUFReader(SAMPLES / "llama.gguf").tensors}
    queries = stored["blk.0.attn_q.weight"].astype(np.float32)
    queries[2] += row
    merged = playground.load(edited("llama", tmp_path, tensors={"blk.0.attn_q.weight": queries}))
    adapted = playground.load(SAMPLES / "llama.gguf", adapter=tmp_path)
    np.testing.assert_allclose(adapted.logits(IDS), merged.logits(IDS), atol=1e-5)


def test_a_file_with_no_suffix_opens_whatever_lies_beside_it(tmp_path):
    shutil.copytree(sample("safetensors-gpt2"), tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    shutil.copyfile(SAMPLES / "qwen3.gguf", tmp_path / "sha256-0123abcd")
    model = playground.load(tmp_path / "sha256-0123abcd")
    assert_like_transformers(model, "qwen3")
    assert model.tokenizer.size == 320


@pytest.mark.parametrize("named", ["", "split-00001-of-00002.gguf", "split-00002-of-00002.gguf"])
def test_a_split_model_opens_by_any_part(named, tmp_path):
    for part in SAMPLES.glob("split-*"):
        shutil.copy(part, tmp_path)
    (tmp_path / "mmproj-F16.gguf").touch()
    assert_like_transformers(playground.load(tmp_path / named), "qwen2")


def test_an_image_encoder_in_the_file_is_left_out(tmp_path):
    extra = {name: np.ones((4, 4), np.float32) for name in ("v.blk.0.attn_q.weight", "mm.mm_input_projection.weight")}
    model = playground.load(edited("gemma3", tmp_path, {"gemma3.vision.block_count": 1}, extra))
    assert_like_transformers(model, "gemma3")
    assert model.warnings == ()


def test_ollamas_names_for_gemma_3s_keys(tmp_path):
    keys = {"rope.freq_base": None, "rope.global.freq_base": 3000.0, "rope.local.freq_base": 10_000.0}
    keys |= {"attention.sliding_window_pattern": [True] * 5 + [False], "attention.head_dim": 12}
    model = playground.load(edited("gemma3", tmp_path, {f"gemma3.{key}": value for key, value in keys.items()}))
    assert_like_transformers(model, "gemma3")
    assert model.warnings == ()


BASE, SCALING = {"rope.freq_base": 1e6}, {"rope.scaling.type": "linear", "rope.scaling.factor": 8.0}


def gemma3_logits(folder, layers, **keys):
    """The sample with its six layers repeated, and with only these of its rotary keys."""
    values, stored = contents("gemma3")
    tensors = {
        name.replace(f"blk.{layer % 6}.", f"blk.{layer}."): array
        for layer in range(layers)
        for name, array in stored.items()
    }
    given = {key: None for key in values if key.startswith("gemma3.rope.")} | {"gemma3.block_count": layers}
    folder = Path(tempfile.mkdtemp(dir=folder))
    path = edited("gemma3", folder, given | {f"gemma3.{key}": value for key, value in keys.items()}, tensors)
    return playground.load(path).logits(IDS)


@pytest.mark.parametrize(("layers", "context"), [(34, 64), (48, 64), (62, 64), (6, 131_072)])
def test_ollamas_larger_gemma_3s_get_the_rotary_scaling_that_their_files_leave_out(layers, context, tmp_path):
    unsaid, said = (gemma3_logits(tmp_path, layers, context_length=context, **keys) for keys in ({}, BASE | SCALING))
    np.testing.assert_array_equal(unsaid, said)


def test_a_larger_gemma_3_that_gives_its_base_is_scaled_only_if_it_has_ollamas_key(tmp_path):
    def logits(keys):
        return gemma3_logits(tmp_path, 6, context_length=131_072, **BASE | keys)

    scaled = logits(SCALING)
    np.testing.assert_array_equal(logits({"rope.local.freq_base": 1e4}), scaled)
    assert np.abs(logits({}) - scaled).max() > 1e-3


@pytest.mark.parametrize(("layers", "keys"), [(26, {}), (34, {"rope.scaling.type": "none"})])
def test_the_1b_and_a_file_that_says_so_get_no_rotary_scaling(layers, keys, tmp_path):
    plain = gemma3_logits(tmp_path, layers, **{"rope.freq_base": 1e6})
    np.testing.assert_array_equal(gemma3_logits(tmp_path, layers, **keys), plain)


def test_a_key_that_is_not_known_is_a_warning(tmp_path):
    (warning,) = playground.load(edited("llama", tmp_path, {"llama.attention.novelty": 2})).warnings
    assert "llama.attention.novelty" in warning


def test_convert_writes_a_folder_that_stands_alone(tmp_path, capsys):
    source = shutil.copyfile(SAMPLES / "mistral.gguf", tmp_path / "model.gguf")
    ids = playground.load(source).encode("Hello there", chat=True)
    assert command(capsys, "convert", source, tmp_path / "out")[0] == 0
    source.unlink()
    model = playground.load(tmp_path / "out")
    assert_like_transformers(model, "mistral")
    assert model.encode("Hello there", chat=True) == ids
    assert model.info.quantisation.startswith("F16")


@pytest.mark.parametrize(("free", "offers_int8"), [(80_000, True), (50_000, False)])
def test_a_model_too_large_is_offered_int8_or_a_server(free, offers_int8, monkeypatch):
    """The sample has about 22,700 weights: 91 kB in float32, or 28 kB in int8 plus 41 kB for the embedding."""
    monkeypatch.setattr(machine, "free_memory", lambda: free)
    message = refusal(SAMPLES / "llama.gguf")
    assert "--provider llama.cpp" in message
    assert ('"int8"' in message) == offers_int8
