"""Each message names the cause and the way out."""

from types import SimpleNamespace

import numpy as np
import pytest

import playground
from playground.models import machine
from playground.models.sources.conversion import check_fits
from tests.models.support import copied, edit_json, expected, refusal, sample

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
FILES = [
    "optimum-past/model.onnx",
    "optimum-past/tokenizer.json",
    "optimum-past/config.json",
    "optimum-pair/decoder_with_past_model.onnx",
    "genai/model.onnx.data",
    "openvino-stateful/openvino_model.xml",
    "openvino-stateful/openvino_model.bin",
    "safetensors-qwen2/model.safetensors",
]


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[: len(data) // 2], "again"),
        (lambda data: b"", "is empty"),
        (lambda data: LFS, "git lfs pull"),
    ],
    ids=["truncated", "empty", "pointer"],
)
def test_a_damaged_file_is_named(file, damage, words, tmp_path):
    name, base = file.split("/")
    path = copied(name, tmp_path) / base
    path.write_bytes(damage(path.read_bytes()))
    message = refusal(path.parent)
    assert words in message
    assert path.stem in message


@pytest.mark.parametrize(
    "file", ["genai/model.onnx.data", "openvino-stateful/openvino_model.bin", "safetensors-qwen2/config.json"]
)
def test_a_missing_file_is_named_even_after_the_model_once_opened(file, tmp_path):
    name, base = file.split("/")
    folder = copied(name, tmp_path)
    playground.load(folder)
    (folder / base).unlink()
    assert base in refusal(folder)


def test_a_missing_shard_is_named(tmp_path):
    shard = max(copied("mistral-window", tmp_path).glob("*.safetensors"))
    shard.unlink()
    assert f"{shard.name} is missing" in refusal(shard.parent)


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        ("model.gguf", b"GGUF\3\0\0\0", "GGUF"),
        ("model.onnx", b"GGUF\3\0\0\0", "GGUF"),
        ("model.onnx", b"<!DOCTYPE html><html>", "web page"),
        ("pytorch_model.bin", b"PK\3\4", "pickled"),
        ("model.pt", b"\x80\2", "pickled"),
    ],
)
def test_other_formats_are_named(file, content, words, tmp_path):
    (tmp_path / file).write_bytes(content)
    assert words in refusal(tmp_path)
    assert words in refusal(tmp_path / file)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "bert"}, "is an encoder (bert)"),
        ({"model_type": "t5", "architectures": ["T5EncoderModel"]}, "no decoder"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "no LM head"),
        ({"model_type": "mamba"}, "optimum-cli export onnx"),
        ({"auto_map": {"AutoModelForCausalLM": "modeling.Mine"}}, "never run"),
    ],
)
def test_a_checkpoint_of_another_kind(changes, words, tmp_path):
    folder = copied("safetensors-qwen2", tmp_path)
    edit_json(folder / "config.json", **changes)
    assert words in refusal(folder)


@pytest.mark.parametrize("name", ["safetensors-qwen2", "genai", "optimum-past", "openvino-stateful"])
def test_a_model_too_large_for_memory(name, monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda: 50_000)
    assert "of memory" in refusal(sample(name))


@pytest.mark.parametrize(("is_tied", "size"), [(True, "3.[67]"), (False, "2.9")])
def test_an_int8_model_needs_room_for_its_float32_embedding(is_tied, size, monkeypatch):
    """The embedding takes 2.4 GB. At 1.25 bytes each, the other weights take 0.5 GB, and a tied head 0.75 GB more."""
    monkeypatch.setattr(machine, "free_memory", lambda: 2 * 10**9)
    architecture = SimpleNamespace(embedding_parameters=600_000_000, is_tied=is_tied)
    with pytest.raises(playground.PlaygroundError, match=f"needs about {size}"):
        check_fits("it", 1_000_000_000, architecture, "int8", "give up")
    with pytest.raises(playground.PlaygroundError, match=r"is free\. Give up"):
        check_fits("it", 1_000_000_000, architecture, "int8", "give up")


def test_a_converted_model_too_large_for_what_is_free_now(monkeypatch):
    playground.load(sample("safetensors-qwen2"))
    monkeypatch.setattr(machine, "free_memory", lambda: 50_000)
    assert "of memory" in refusal(sample("safetensors-qwen2"))


def test_a_containers_limits_count(tmp_path, monkeypatch):
    monkeypatch.delenv("LOGIT_PLAYGROUND_THREADS", raising=False)
    (tmp_path / "cpu.max").write_text("150000 100000\n")
    (tmp_path / "memory.max").write_text("1000\n")
    assert (machine.thread_count(tmp_path), machine.free_memory(tmp_path)) == (1, 0)


def test_mistakes_in_the_arguments(tmp_path):
    assert "Did you mean distilgpt2?" in refusal("distilgtp2")
    assert "names no model" in refusal("")
    assert "holds no model" in refusal(tmp_path)
    assert "fp32 or int8" in refusal(sample("genai"), precision="fp8")
    assert "is an exported graph" in refusal(sample("genai"), precision="int8")
    assert "is an exported graph" in refusal(sample("genai"), adapter=sample("safetensors-lora") / "adapter")
    assert "does not fit" in refusal(sample("mistral-window"), tokenizer=sample("genai"))


def test_several_graphs_ask_for_a_choice(tmp_path):
    for name in ("a.onnx", "b.onnx"):
        (tmp_path / name).write_bytes((sample("static-32") / "model.onnx").read_bytes())
    assert "a.onnx, b.onnx" in refusal(tmp_path)
    assert "`file`" in refusal(tmp_path)


@pytest.mark.parametrize("ids", [[], [300], [-1], [1.5], "text", [[1, 2], [3]]])
def test_bad_ids_leave_the_model_working(ids):
    model, (good, logits, _) = playground.load(sample("genai")), expected("genai")
    with pytest.raises(playground.PlaygroundError, match="Token ids"):
        model.logits(ids)
    np.testing.assert_allclose(model.logits(good), logits, atol=1e-3)
