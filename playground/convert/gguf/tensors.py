"""llama.cpp's tensors under their Hugging Face names, with the changes that its converter makes undone."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from playground.convert.gguf.configs import ROPE_TENSORS, USE_A_SERVER, Metadata
from playground.convert.gguf.header import GGUFTensor
from playground.convert.weights.source import StoredTensor, Weights
from playground.errors import PlaygroundError

# {} stands for the layer's number.
_LLAMA = {
    "token_embd": "embed_tokens", "output_norm": "norm", "output": "lm_head",
    "blk.{}.attn_norm": "layers.{}.input_layernorm",
    "blk.{}.attn_q": "layers.{}.self_attn.q_proj", "blk.{}.attn_q_norm": "layers.{}.self_attn.q_norm",
    "blk.{}.attn_k": "layers.{}.self_attn.k_proj", "blk.{}.attn_k_norm": "layers.{}.self_attn.k_norm",
    "blk.{}.attn_v": "layers.{}.self_attn.v_proj", "blk.{}.attn_output": "layers.{}.self_attn.o_proj",
    "blk.{}.ffn_norm": "layers.{}.post_attention_layernorm", "blk.{}.ffn_gate": "layers.{}.mlp.gate_proj",
    "blk.{}.ffn_up": "layers.{}.mlp.up_proj", "blk.{}.ffn_down": "layers.{}.mlp.down_proj",
}  # fmt: skip
_GEMMA = _LLAMA | {
    "blk.{}.post_attention_norm": "layers.{}.post_attention_layernorm",
    "blk.{}.ffn_norm": "layers.{}.pre_feedforward_layernorm",
    "blk.{}.post_ffw_norm": "layers.{}.post_feedforward_layernorm",
}
_PHI3 = _LLAMA | {"blk.{}.attn_qkv": "layers.{}.self_attn.qkv_proj", "blk.{}.ffn_up": "layers.{}.mlp.gate_up_proj"}
_GPT2 = {
    "token_embd": "wte", "position_embd": "wpe", "output_norm": "ln_f", "output": "lm_head",
    "blk.{}.attn_norm": "h.{}.ln_1", "blk.{}.attn_qkv": "h.{}.attn.c_attn", "blk.{}.attn_output": "h.{}.attn.c_proj",
    "blk.{}.ffn_norm": "h.{}.ln_2", "blk.{}.ffn_up": "h.{}.mlp.c_fc", "blk.{}.ffn_down": "h.{}.mlp.c_proj",
}  # fmt: skip
_GPT_NEOX = {
    "token_embd": "embed_in", "output_norm": "final_layer_norm", "output": "lm_head",
    "blk.{}.attn_norm": "layers.{}.input_layernorm", "blk.{}.attn_qkv": "layers.{}.attention.query_key_value",
    "blk.{}.attn_output": "layers.{}.attention.dense", "blk.{}.ffn_norm": "layers.{}.post_attention_layernorm",
    "blk.{}.ffn_up": "layers.{}.mlp.dense_h_to_4h", "blk.{}.ffn_down": "layers.{}.mlp.dense_4h_to_h",
}  # fmt: skip
_NAMES = {"gemma2": _GEMMA, "gemma3": _GEMMA, "phi3": _PHI3, "gpt2": _GPT2, "gptneox": _GPT_NEOX}
_NAME = re.compile(r"(?:blk\.(?P<layer>\d+)\.)?(?P<module>.*)\.(?P<kind>weight|bias)")
VISION_PREFIXES = ("v.", "mm.")


def checkpoint_tensors(file: Metadata, config: Mapping[str, Any]) -> dict[str, StoredTensor]:
    """The language model's tensors. An image encoder's are left out."""
    names, tensors = _NAMES.get(file.architecture, _LLAMA), {}
    stored = file.tensors if "blk.{}.attn_qkv" in names else dict(_unfused(file.tensors, config))
    for name, tensor in stored.items():
        if name in ROPE_TENSORS or name.startswith(VISION_PREFIXES):
            continue
        match = _NAME.fullmatch(name)
        module = names.get(f"{'blk.{}.' if match['layer'] else ''}{match['module']}") if match else None
        if match is None or module is None:
            raise PlaygroundError(
                f"{file.label} has a tensor {name:.100}, which has no place in the {file.architecture} models that "
                f"can be converted. {USE_A_SERVER}"
            )
        restored = _restored(file.architecture, match["module"], tensor, config)
        tensors[f"{module.format(match['layer'])}.{match['kind']}"] = restored
    return tensors


def _unfused(tensors: Mapping[str, GGUFTensor], config: Mapping[str, Any]) -> Iterator[tuple[str, GGUFTensor]]:
    """The converter's --fuse-qkv stacks queries, keys and values that the checkpoint has apart."""
    queries, keys = (config[f"num_{kind}_heads"] * config["head_dim"] for kind in ("attention", "key_value"))
    for name, tensor in tensors.items():
        if ".attn_qkv." in name and tensor.shape[0] == queries + 2 * keys:
            for part, start, count in (("q", 0, queries), ("k", queries, keys), ("v", queries + keys, keys)):
                yield name.replace("attn_qkv", f"attn_{part}"), tensor.rows(start, count)
        else:
            yield name, tensor


def _restored(architecture: str, module: str, tensor: GGUFTensor, config: Mapping[str, Any]) -> StoredTensor:
    shape = tensor.shape

    def restored(restore: Callable[[Weights], Weights], shape: tuple[int, ...] = shape) -> StoredTensor:
        return StoredTensor(shape, lambda: restore(tensor.read()), tensor.rounding)

    if architecture in ("llama", "smollm3") and module in ("attn_q", "attn_k"):
        # llama.cpp rotates neighbouring features together, and transformers pairs each half of a head with the other.
        return restored(lambda weights: _swap_rows(weights, -1, config["head_dim"] // 2, 2))
    if architecture == "gptneox" and module == "attn_qkv":
        # llama.cpp has all queries, then keys, then values. transformers has the three of each head together.
        heads = config["num_attention_heads"]
        return restored(lambda weights: _swap_rows(weights, 1, 3, heads, shape[0] // (3 * heads)))
    if architecture.startswith("gemma") and module.endswith("norm"):
        # transformers stores each scale less 1.
        return restored(lambda weights: weights - np.float32(1))
    if architecture == "gpt2" and module.startswith(("attn", "ffn")):
        return restored(np.transpose, shape[::-1])
    return StoredTensor(shape, tensor.read, tensor.rounding)


def _swap_rows(weights: Weights, groups: int, first: int, second: int, run: int = 1) -> Weights:
    """Reorder the rows from [groups, first, second, run] to [groups, second, first, run]."""
    return weights.reshape(groups, first, second, run * weights[0].size).swapaxes(1, 2).reshape(weights.shape)
