import shutil

import numpy as np
import pytest

import playground
from tests.convert.gguf.support import SAMPLES, edited
from tests.models.support import refusal

WHOLE = (SAMPLES / "qwen2.gguf").read_bytes()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (WHOLE[:10], "truncated"),
        (WHOLE[:3000], "truncated"),
        (WHOLE[:-100], "100 more bytes"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (b"tjgg" + WHOLE[4:], "the format before GGUF"),
        (b"PK\3\4" + WHOLE[4:], "not a GGUF file"),
        (b"GGUF\1\0\0\0" + WHOLE[8:], "version 1"),
        (b"GGUF\0\0\0\3" + WHOLE[8:], "big-endian"),
        (WHOLE[:8] + b"\xff" * 8 + WHOLE[16:], "damaged GGUF header"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file(content, words, tmp_path):
    (tmp_path / "model.gguf").write_bytes(content)
    assert words in refusal(tmp_path / "model.gguf")


@pytest.mark.parametrize(
    ("keys", "tensors", "words"),
    [
        ({"general.type": "adapter"}, {}, "is a LoRA adapter"),
        ({"general.architecture": "clip"}, {}, "mmproj"),
        ({"general.architecture": "mamba"}, {}, "architecture 'mamba'"),
        ({"qwen2.expert_count": 8}, {}, "qwen2.expert_count = 8"),
        ({"qwen2.attention.causal": False}, {}, "qwen2.attention.causal"),
        ({"qwen2.rope.scaling.type": "novel"}, {}, "qwen2.rope.scaling.type = 'novel'"),
        ({"qwen2.attention.head_count_kv": [1, 2]}, {}, "head_count_kv = [1, 2]"),
        ({"qwen2.block_count": None}, {}, "no qwen2.block_count"),
        ({"qwen2.block_count": 1}, {}, "its metadata does not account for"),
        ({"qwen2.feed_forward_length": 8}, {}, "its metadata calls for [8, 16]"),
        ({"tokenizer.ggml.token_type": [1, 1]}, {}, "damaged tokenizer.ggml.token_type"),
        ({}, {"rope_freqs.weight": np.ones(3, np.float32)}, "rotary factors, which are for 6 features"),
        ({}, {"blk.1.ffn_up.weight": None}, "no layers.1.mlp.up_proj.weight"),
        ({}, {"blk.0.novelty.weight": np.ones(4, np.float32)}, "blk.0.novelty.weight"),
        ({}, {"output_norm.weight": np.ones(16, np.int32)}, "as I32"),
        ({}, {"output_norm.weight": np.full(16, np.nan, np.float32)}, "output_norm.weight holds NaN"),
    ],
)
def test_a_file_that_cannot_be_converted(keys, tensors, words, tmp_path):
    message = refusal(edited("qwen2", tmp_path, keys, tensors))
    assert words in message
    assert "config.json" not in message


def test_a_vocabulary_is_not_a_model():
    assert "--tokenizer" in refusal(SAMPLES / "vocab-bpe.gguf")


def test_a_gguf_adapter_is_told_how_to_be_merged():
    assert "llama-export-lora" in refusal(SAMPLES / "llama.gguf", adapter=SAMPLES / "qwen2.gguf")


def test_a_split_model_with_a_part_missing_or_renamed(tmp_path):
    part = shutil.copy(SAMPLES / "split-00001-of-00002.gguf", tmp_path)
    assert "split-00002-of-00002.gguf is missing" in refusal(part)
    assert "part 1 of a model that is split in 2" in refusal(shutil.move(part, tmp_path / "model.gguf"))


def test_damage_to_the_header_is_never_a_crash(tmp_path):
    """Each trial changes one byte among the model's keys, or in the list of tensors."""
    random, whole = np.random.default_rng(0), (SAMPLES / "llama.gguf").read_bytes()
    keys, tensors = whole.index(b"tokenizer.ggml.tokens"), whole.index(b"tokenizer.chat_template")
    refused = 0
    for trial, place in enumerate([*random.integers(8, keys, 30), *random.integers(tensors, tensors + 1400, 30)]):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << random.integers(8)
        (tmp_path / f"{trial}.gguf").write_bytes(damaged)
        try:
            playground.load(tmp_path / f"{trial}.gguf")
        except playground.PlaygroundError:
            refused += 1
    assert refused > 30
