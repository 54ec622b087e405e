"""A safetensors checkpoint to a folder of ONNX: the decoder, its logit lens, and the weights that they share."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from playground.convert import names
from playground.convert.architectures import gpt2, llama
from playground.convert.architectures.config import EXPORT_IT, Config
from playground.convert.architectures.layers import Layers, Norm, Projection
from playground.convert.graph.builder import GraphBuilder, WeightsFile, save
from playground.convert.weights.checkpoint import Checkpoint
from playground.convert.weights.lora import Adapter
from playground.convert.weights.safetensors_file import list_tensors
from playground.errors import PlaygroundError

# transformers reads GPT-2's sizes under Llama's names too, and lets those win.
_GPT2_SPELLINGS = {
    "hidden_size": "n_embd",
    "max_position_embeddings": "n_positions",
    "num_attention_heads": "n_head",
    "num_hidden_layers": "n_layer",
}


def check_config(options: Mapping[str, Any]) -> tuple[ModuleType, Config]:
    """Refuse what cannot be converted, before any weights are fetched."""
    family = str(options.get("model_type"))
    if family not in names.ARCHITECTURES:
        raise PlaygroundError(
            f"config.json has model_type {family!r}, and safetensors can be converted only for "
            f"{', '.join(names.ARCHITECTURES)}. {EXPORT_IT}"
        )
    if family == "gpt2":
        options = {**options, **{ours: options[other] for other, ours in _GPT2_SPELLINGS.items() if other in options}}
    config = Config(options)
    config.refuse_foreign_options()
    return gpt2 if family == "gpt2" else llama, config


def estimate_parameters(options: Mapping[str, Any]) -> int:
    """From the config alone, leaving out biases and norms."""
    architecture, config = check_config(options)
    size = architecture.sizes(config)
    attention = 2 * (size.heads + size.kv_heads) * size.head
    mlp = 2 * config.size("n_inner", 4 * size.hidden) if architecture is gpt2 else 3 * config.size("intermediate_size")
    return size.hidden * (size.vocab + size.layers * (attention + mlp))


def convert_checkpoint(
    options: Mapping[str, Any],
    shards: Sequence[Path],
    adapter: Adapter | None,
    precision: str,
    folder: Path,
    progress: names.Progress,
) -> None:
    architecture, config = check_config(options)
    sizes = architecture.sizes(config)
    weights = Checkpoint(list_tensors(shards), adapter, progress)
    with (folder / names.WEIGHTS_FILE).open("wb") as file:
        data = WeightsFile(file, names.WEIGHTS_FILE)
        net = Layers(GraphBuilder(data), sizes, precision)
        norm, head = architecture.build(net, config, weights)
        net.finish(head)
    weights.check_all_read()
    description = {
        "version": names.FORMAT_VERSION,
        "precision": precision,
        "context_length": sizes.context,
        "adapter": adapter is not None,
    }
    save(net.graph.proto, folder / names.MODEL_FILE, {names.DESCRIPTION_KEY: json.dumps(description)})
    save(_lens(GraphBuilder(data, prefix="lens/"), net, norm, head).proto, folder / names.LENS_FILE, {})


def _lens(lens: GraphBuilder, net: Layers, norm: Norm, head: Projection) -> GraphBuilder:
    """The final norm and the LM head alone, reading the decoder's own weights file."""
    used = {norm.scale, norm.bias, head.mixing, *head.weights}
    lens.proto.initializer.extend(tensor for tensor in net.graph.proto.initializer if tensor.name in used)
    residual = lens.input(names.RESIDUAL, np.float32, ["layers", net.sizes.hidden])
    head(lens, norm(lens, residual), names.LOGITS)
    lens.output(names.LOGITS, np.float32, ["layers", *[1] * bool(head.mixing), net.sizes.vocab])
    return lens
