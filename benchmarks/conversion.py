"""The peak memory of converting a checkpoint, against twice its float32 weights plus 0.5 GB.

Run `python -m benchmarks.conversion`. Each conversion has a process and an empty cache of its own.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import save_file

from benchmarks.common import print_table
from playground.convert.gguf.header import read_header
from playground.convert.weights.safetensors_file import list_tensors
from playground.convert.weights.source import count_parameters
from playground.models import find_entry

HEADERS = ("Checkpoint", "Precision", "Float32 weights", "Peak resident memory", "Target", "Of the target")
# The shape of Gemma 3 270M, in which the tied embedding is five eighths of the weights.
GEMMA = {
    "model_type": "gemma3_text", "vocab_size": 262_144, "hidden_size": 640, "intermediate_size": 2048,
    "num_hidden_layers": 18, "num_attention_heads": 4, "num_key_value_heads": 1, "head_dim": 256,
    "max_position_embeddings": 32_768, "sliding_window": 512,
}  # fmt: skip
GEMMA_LAYER = {
    "self_attn.q_proj": (1024, 640), "self_attn.k_proj": (256, 640), "self_attn.v_proj": (256, 640),
    "self_attn.o_proj": (640, 1024), "self_attn.q_norm": (256,), "self_attn.k_norm": (256,),
    "mlp.gate_proj": (2048, 640), "mlp.up_proj": (2048, 640), "mlp.down_proj": (640, 2048),
    "input_layernorm": (640,), "post_attention_layernorm": (640,), "pre_feedforward_layernorm": (640,),
    "post_feedforward_layernorm": (640,),
}  # fmt: skip
GEMMA_SHAPES = {"embed_tokens": (262_144, 640), "norm": (640,)}
GEMMA_SHAPES |= {f"layers.{layer}.{name}": shape for layer in range(18) for name, shape in GEMMA_LAYER.items()}
GGUF_KEYS = {
    "embedding_length": "hidden_size", "feed_forward_length": "intermediate_size", "block_count": "num_hidden_layers",
    "attention.head_count": "num_attention_heads", "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim", "context_length": "max_position_embeddings",
    "attention.sliding_window": "sliding_window",
}  # fmt: skip
# Linux's VmHWM starts afresh in a new program, where ru_maxrss would include the parent's peak.
CONVERT = """
import sys
from playground.convert.names import quiet
from playground.models.sources.artifacts import fetch
from playground.models.sources.resolving import entry_for
source, precision, adapter = sys.argv[1:]
fetch(entry_for(source, precision, adapter or None, None), precision, quiet)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def write_gemma(folder: Path) -> None:
    """A checkpoint of made-up bfloat16 weights, and in `adapter` a LoRA on its embedding and its head."""
    values = np.random.default_rng(0).normal(0, 0.02, 100_003).astype(ml_dtypes.bfloat16)
    (folder / "adapter").mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(GEMMA))
    weights = {f"model.{name}.weight": np.resize(values, shape) for name, shape in GEMMA_SHAPES.items()}
    save_file(weights, folder / "model.safetensors")
    lora = {
        "model.embed_tokens.lora_embedding_A": (8, 262_144), "model.embed_tokens.lora_embedding_B": (640, 8),
        "lm_head.lora_A.weight": (8, 640), "lm_head.lora_B.weight": (262_144, 8),
    }  # fmt: skip
    (folder / "adapter/adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "r": 8}))
    weights = {f"base_model.model.{name}": np.resize(values, shape) for name, shape in lora.items()}
    save_file(weights, folder / "adapter/adapter_model.safetensors")


def write_gemma_gguf(path: Path) -> None:
    """The same shape in Q4_0, with a SentencePiece vocabulary of made-up words."""
    writer, vocab = gguf.GGUFWriter(path, "gemma3"), GEMMA["vocab_size"]
    for key, option in GGUF_KEYS.items():
        writer.add_uint32(f"gemma3.{key}", GEMMA[option])
    writer.add_tokenizer_model("llama")
    writer.add_token_list([f"▁word{token}" for token in range(vocab)])
    writer.add_token_scores([-float(token) for token in range(vocab)])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GEMMA3, 18)
    block = gguf.quantize(np.random.default_rng(0).normal(0, 0.02, 32), gguf.GGMLQuantizationType.Q4_0)
    for name, shape in GEMMA_SHAPES.items():
        stored = f"{names.get_name(f'model.{name}')}.weight"
        if len(shape) == 1:
            writer.add_tensor(stored, np.ones(shape, np.float32))
        else:
            blocks = np.tile(block, (shape[0], shape[1] // 32))
            writer.add_tensor(stored, blocks, raw_dtype=gguf.GGMLQuantizationType.Q4_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def downloaded(name: str, pattern: str = "*.safetensors") -> Path:
    entry = find_entry(name)
    assert entry and entry.repo
    return Path(snapshot_download(entry.repo, revision=entry.revision, allow_patterns=["config.json", pattern]))


def parameters_in(source: Path) -> int:
    if source.suffix == ".gguf":
        return count_parameters(read_header(source).tensors.values())
    # Pythia's checkpoint also holds attention masks, which are not weights.
    tensors = list_tensors([source / "model.safetensors"]).items()
    return count_parameters(tensor for name, tensor in tensors if not name.endswith(".attention.bias"))


def measure(name: str, source: Path, precision: str, adapter: Path | None) -> list[str]:
    weights = 4 * parameters_in(source) / 1e9
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", CONVERT, str(source), precision, str(adapter or "")]
        peak = 1024 * int(subprocess.check_output(command, env=os.environ | {"LOGIT_PLAYGROUND_CACHE": cache})) / 1e9
    limit = 2 * weights + 0.5
    verdict = f"{peak / limit:.2f}×, {'met' if peak <= limit else 'MISSED'}"
    return [name, precision, f"{weights:.2f} GB", f"{peak:.2f} GB", f"≤ {limit:.2f} GB", verdict]


def main() -> None:
    with tempfile.TemporaryDirectory() as work:
        gemma = Path(work, "gemma")
        write_gemma(gemma)
        write_gemma_gguf(Path(work, "gemma.gguf"))
        checkpoints = [
            *((name, downloaded(name), None) for name in ("SmolLM2-135M-Instruct", "pythia-70m")),
            ("Gemma 3 270M's shape", gemma, None),
            ("The same, with LoRA on the embedding and head", gemma, gemma / "adapter"),
            ("Gemma 3 270M's shape, as GGUF in Q4_0", Path(work, "gemma.gguf"), None),
        ]
        rows = [
            measure(name, folder, precision, adapter)
            for name, folder, adapter in checkpoints
            for precision in ("fp32", "int8")
        ]
    print_table(HEADERS, rows)


if __name__ == "__main__":
    main()
