"""Writes tests/models/samples: tiny models with random weights, and transformers' logits for them.

Run it with transformers 4.53, PEFT and optimum-onnx: `python tests/models/make_samples.py [NAME...]`.
Then run `make_v5_configs.py` with transformers 5.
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
# Longer than phi3-longrope's original_max_position_embeddings.
LONG_IDS = np.concatenate([IDS, IDS[::-1][:12]])
GEMMA = GATED | {"head_dim": 12, "query_pre_attn_scalar": 7, "sliding_window": 6}
GEMMA3 = GEMMA | {"sliding_window_pattern": 2, "rope_theta": 3000.0, "rope_local_base_freq": 50.0}
GEMMA3 |= {"rope_scaling": {"rope_type": "linear", "factor": 8.0}}
IMAGE_ENCODER = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
IMAGE_ENCODER |= {"image_size": 2, "patch_size": 1, "vision_use_head": False}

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
    "gemma2": (
        "gemma2",
        GEMMA | {"attn_logit_softcapping": 1.5, "final_logit_softcapping": 3.0, "attention_bias": True},
    ),
    "gemma3-text": ("gemma3_text", GEMMA3 | {"final_logit_softcapping": 4.0}),
    "gemma3-images": ("gemma3", GEMMA3),
    "phi3-window": ("phi3", {"intermediate_size": 24, "sliding_window": 6}),
    "phi3-longrope": (
        "phi3",
        GATED
        | {"partial_rotary_factor": 0.75, "tie_word_embeddings": True, "original_max_position_embeddings": len(IDS)}
        | {"rope_scaling": {"type": "longrope", "short_factor": [1, 1.2, 1.5], "long_factor": [1.5, 4, 9]}},
    ),
    "smollm3": ("smollm3", GATED | {"no_rope_layer_interval": 2, "use_sliding_window": True, "sliding_window": 9}),
    "neox-parallel": ("gpt_neox", {"intermediate_size": 24, "rotary_pct": 0.5, "rotary_emb_base": 500}),
    "neox-serial": (
        "gpt_neox",
        {"intermediate_size": 24, "num_attention_heads": 1, "use_parallel_residual": False, "attention_bias": False}
        | {"hidden_act": "gelu_fast", "tie_word_embeddings": True},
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
    "gemma2": {"target_modules": ["q_proj", "gate_proj"], "modules_to_save": ["post_feedforward_layernorm"]},
    "gemma3-text": {"target_modules": ["k_proj", "o_proj"]},
    "gemma3-images": {"target_modules": ["q_proj"]},
    "phi3-longrope": {"target_modules": ["qkv_proj", "gate_up_proj", "o_proj"]},
    "smollm3": {"target_modules": ["k_proj", "down_proj"]},
    "neox-parallel": {"target_modules": ["query_key_value", "dense", "embed_out"]},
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
    options = SIZES | options
    if family == "gemma3":
        options = {"text_config": options, "vision_config": IMAGE_ENCODER, "mm_tokens_per_image": 1}
    config = AutoConfig.for_model(family, **options)
    return randomise(AutoModelForCausalLM.from_config(config, attn_implementation="eager"))


def lens(model, output):
    """What each layer but the last would predict at the last position."""
    modules = {name.rpartition(".")[2]: module for name, module in model.named_modules()}
    norm = next(modules[name] for name in ("norm", "ln_f", "final_layer_norm") if name in modules)
    logits = model.get_output_embeddings()(norm(torch.stack([states[0, -1] for states in output.hidden_states[1:-1]])))
    cap = getattr(model.config, "final_logit_softcapping", None)
    return cap * torch.tanh(logits / cap) if cap else logits


@torch.no_grad()
def record(model, folder, *, with_lens=False):
    output = model(torch.tensor(IDS)[None], output_hidden_states=True)
    arrays = {"ids": IDS, "logits": output.logits[0], "hidden": output.hidden_states[-1][0]}
    if with_lens:
        arrays["lens"] = lens(model, output)
    if folder.name == "phi3-longrope":
        arrays |= {"long_ids": LONG_IDS, "long_logits": model(torch.tensor(LONG_IDS)[None]).logits[0]}
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "expected.npz", **arrays)


def write_checkpoint(name, folder):
    family, options = CHECKPOINTS[name]
    model = build(family, options)
    record(model, folder, with_lens=True)
    model.half().save_pretrained(folder, max_shard_size="6KB" if family == "mistral" else "1GB")
    if name in ADAPTERS:
        tuned = randomise(get_peft_model(build(family, options), LoraConfig(r=4, lora_alpha=6, **ADAPTERS[name])))
        record(tuned, folder / "adapter")
        tuned.save_pretrained(folder / "adapter", save_embedding_layers=False)
        (folder / "adapter" / "README.md").unlink()


def write_export(family, folder):
    model = build(family, (EXPORTS | MORE_EXPORTS)[family])
    record(model, folder)
    with tempfile.TemporaryDirectory() as work:
        onnx_export_from_model(model, work, task="text-generation-with-past", do_validation=False)
        for file in ("model.onnx", "config.json"):
            shutil.copy(Path(work, file), folder)


if __name__ == "__main__":
    for name in sys.argv[1:] or [*CHECKPOINTS, *(f"optimum-{family}" for family in EXPORTS)]:
        write = write_checkpoint if name in CHECKPOINTS else write_export
        write(name.removeprefix("optimum-"), Path(__file__).parent / "samples" / name)
