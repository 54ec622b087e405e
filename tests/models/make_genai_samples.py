"""Writes the `genai-*` samples: tiny models with sliding-window layers, exported by onnxruntime-genai's builder.

Run it with transformers 5 and onnxruntime-genai 0.18: `python tests/models/make_genai_samples.py`.
`expected.npz` holds transformers' logits for a text that is several windows long.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM

HERE = Path(__file__).parent
TOKENIZER = HERE.parent / "reference/exports/genai"
SIZES = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 16, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 96}
SIZES |= {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0, "tie_word_embeddings": True}
FAMILIES = {
    # The builder rounds Gemma's embedding scale, the root of the hidden size, to two decimals. That of 16 is exact.
    "gemma2": {"hidden_size": 16, "head_dim": 16, "query_pre_attn_scalar": 16, "sliding_window": 6},
    "qwen2": {"sliding_window": 7, "use_sliding_window": True, "max_window_layers": 0},
}
IDS = np.random.default_rng(0).integers(3, 64, 80)


@torch.no_grad()
def write(family, folder, work):
    torch.manual_seed(0)
    config = AutoConfig.for_model(family, **SIZES | FAMILIES[family])
    model = AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    for name, weights in model.named_parameters():
        is_scale = weights.ndim == 1 and "bias" not in name
        weights.copy_((torch.randn_like(weights) * 0.3 + is_scale).half())
    model.save_pretrained(work / "checkpoint")
    for name in ("tokenizer.json", "tokenizer_config.json"):  # The builder insists on a tokenizer.
        shutil.copy(TOKENIZER / name, work / "checkpoint")
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", "fp32", "-e", "cpu"]
    places = ["-i", work / "checkpoint", "-o", work / "export", "-c", work / "cache"]
    subprocess.run([*builder, *places, "--extra_options", "hf_token=false"], check=True)

    folder.mkdir(exist_ok=True)
    for name in ("model.onnx", "model.onnx.data", "genai_config.json"):
        shutil.copy(work / "export" / name, folder)
    output = model(torch.tensor(IDS)[None], output_hidden_states=True)
    np.savez(folder / "expected.npz", ids=IDS, logits=output.logits[0], hidden=output.hidden_states[-1][0])


if __name__ == "__main__":
    for family in FAMILIES:
        with tempfile.TemporaryDirectory() as work:
            write(family, HERE / "samples" / f"genai-{family}-window", Path(work))
