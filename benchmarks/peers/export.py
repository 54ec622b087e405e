"""The default model as the peers want it. setup.sh runs this in their environment."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from playground.convert.weights.safetensors_file import list_tensors
from playground.models import read_catalogue


def checkpoint(folder: str) -> None:
    from huggingface_hub import snapshot_download

    entry = read_catalogue()[0]
    wanted = ["*config.json", "tokenizer.json", "special_tokens_map.json", "model.safetensors"]
    snapshot_download(entry.repo, revision=entry.revision, allow_patterns=wanted, local_dir=folder)


def gguf(folder: str, target: str) -> None:
    """Float32, with no vocabulary: llama-bench feeds ids."""
    import gguf

    config = json.loads(Path(folder, "config.json").read_text(encoding="utf-8"))
    heads, kv_heads, layers = (
        config[f"num_{name}"] for name in ("attention_heads", "key_value_heads", "hidden_layers")
    )
    head_size = config["hidden_size"] // heads
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, stored in list_tensors([Path(folder, "model.safetensors")]).items():
        weights = stored.read()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring features, and transformers one half of a head against the other.
            halves = weights.reshape(-1, 2, head_size // 2, weights.shape[1])
            weights = np.ascontiguousarray(halves.swapaxes(1, 2)).reshape(weights.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    commands: dict[str, Callable[..., None]] = {"checkpoint": checkpoint, "gguf": gguf}
    commands[sys.argv[1]](*sys.argv[2:])
