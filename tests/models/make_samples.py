"""Writes tests/models/samples: tiny models with random weights, and transformers' logits for them.

Run it with transformers 4.53, PEFT and optimum-onnx: `python tests/models/make_samples.py [FOLDER [EXPORTS...]]`.
`converted-v1` is not made again: it is what `convert` wrote for `mistral-window` in format version 1.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from optimum.exporters.onnx import onnx_export_from_model
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM

SIZES = {"vocab_size": 64, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"max_position_embeddings": 160, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
GATED = {"intermediate_size": 24, "num_key_value_heads": 1}
# Longer than one run of the model, so that the windows and the cache are crossed.
IDS = np.random.default_rng(0).integers(3, 64, 80)

CHECKPOINTS = {
    "mistral-window": ("mistral", GATED | {"sliding_window": 5}),
    "qwen2-window": ("qwen2", GATED | {"sliding_window": 7, "use_sliding_window": True, "max_window_layers": 1}),
    "qwen3-yarn": ("qwen3", GATED | {"head_dim": 12, "rope_scaling": {"rope_type": "yarn", "factor": 4.0}}),
    "llama-biases": (
        "llama",
        GATED | {"attention_bias": True, "mlp_bias": True, "rope_scaling": {"rope_type": "linear", "factor": 2.0}},
    ),
    "gpt2-options": (
        "gpt2",
        {"scale_attn_by_inverse_layer_idx": True, "activation_function": "relu", "tie_word_embeddings": False},
    ),
}
ADAPTERS = {
    "llama-biases": {
        "target_modules": ["embed_tokens", "k_proj", "o_proj", "up_proj", "down_proj", "lm_head"],
        "use_rslora": True,
        "rank_pattern": {"up_proj": 2},
        "alpha_pattern": {"layers.1.self_attn.o_proj": 3},
    },
    "gpt2-options": {"target_modules": ["c_attn", "c_proj"], "fan_in_fan_out": True, "modules_to_save": ["ln_f"]},
}
EXPORTS = {
    "bloom": {},
    "gemma": GATED | {"head_dim": 12},
    "gpt_bigcode": {},
    "opt": {"ffn_dim": 24, "word_embed_proj_dim": 8},
}
MORE_EXPORTS = {
    "codegen": {"rotary_dim": 2, "num_attention_heads": 4},
    "falcon": {},
    "gemma2": GATED | {"head_dim": 12, "final_logit_softcapping": 3.0},
    "gpt_neox": {"intermediate_size": 24},
    "gptj": {"rotary_dim": 4},
    "granite": GATED | {"logits_scaling": 2.0},
    "mistral": GATED | {"sliding_window": 5},
    "mpt": {"max_seq_len": 160},
    "phi": {"intermediate_size": 24},
    "phi3": {"intermediate_size": 24},
    "qwen3": GATED | {"head_dim": 12},
}


def randomise(model):
    with torch.no_grad():
        for name, weights in model.named_parameters():
            if weights.requires_grad:
                is_scale = weights.ndim == 1 and "bias" not in name
                weights.copy_((torch.randn_like(weights) * 0.3 + is_scale).half())
    return model.eval()


def build(family, options):
    torch.manual_seed(0)
    config = AutoConfig.for_model(family, **SIZES | options)
    return randomise(AutoModelForCausalLM.from_config(config, attn_implementation="eager"))


def record(model, folder):
    with torch.no_grad():
        output = model(torch.tensor(IDS)[None], output_hidden_states=True)
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "expected.npz", ids=IDS, logits=output.logits[0], hidden=output.hidden_states[-1][0])


def main(root, *exports):
    for name, (family, options) in CHECKPOINTS.items():
        model = build(family, options)
        record(model, root / name)
        model.half().save_pretrained(root / name, max_shard_size="6KB" if family == "mistral" else "1GB")
        if name in ADAPTERS:
            tuned = randomise(get_peft_model(build(family, options), LoraConfig(r=4, lora_alpha=6, **ADAPTERS[name])))
            record(tuned, root / name / "adapter")
            tuned.save_pretrained(root / name / "adapter", save_embedding_layers=False)
            (root / name / "adapter" / "README.md").unlink()
    for family in exports or EXPORTS:
        model, folder = build(family, (EXPORTS | MORE_EXPORTS)[family]), root / f"optimum-{family}"
        record(model, folder)
        with tempfile.TemporaryDirectory() as work:
            onnx_export_from_model(model, work, task="text-generation-with-past", do_validation=False)
            for file in ("model.onnx", "config.json"):
                shutil.copy(Path(work, file), folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "samples", *sys.argv[2:])
