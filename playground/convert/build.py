"""Converting a model's weights to a folder of ONNX: the decoder, its logit lens, and the weights that they share."""

import json
from pathlib import Path

import numpy as np

from playground.convert import names
from playground.convert.architectures.base import architecture_for
from playground.convert.graph.builder import GraphBuilder, WeightsFile, save
from playground.convert.parts.layers import Layers, Norm, Projection
from playground.convert.weights.checkpoint import Checkpoint
from playground.convert.weights.lora import Adapter
from playground.convert.weights.source import WeightsSource


def convert_checkpoint(
    source: WeightsSource, adapter: Adapter | None, precision: str, folder: Path, progress: names.Progress
) -> None:
    architecture = architecture_for(source.config)
    sizes = architecture.sizes
    weights = Checkpoint(source.tensors, adapter, progress, architecture.unused_modules)
    with (folder / names.WEIGHTS_FILE).open("wb") as file:
        data = WeightsFile(file, names.WEIGHTS_FILE)
        net = Layers(GraphBuilder(data), sizes, precision, architecture.has_encoder)
        norm, head = architecture.build(net, weights)
        net.finish(head)
    weights.check_all_read()
    description = {
        "version": names.FORMAT_VERSION,
        "precision": precision,
        "context_length": sizes.context,
        "adapter": adapter is not None,
    }
    if net.long_rope_after:
        description["long_rope_after"] = net.long_rope_after
    save(net.graph.proto, folder / names.MODEL_FILE, {names.DESCRIPTION_KEY: json.dumps(description)})
    if architecture.has_encoder:
        save(net.encoder.graph.proto, folder / names.ENCODER_FILE, {})
    save(_lens(GraphBuilder(data, prefix="lens/"), net, norm, head).proto, folder / names.LENS_FILE, {})


def _lens(lens: GraphBuilder, net: Layers, norm: Norm | None, head: Projection) -> GraphBuilder:
    """The logit lens: a graph of only the final norm and the LM head, which shares the decoder's weights file."""
    used = {head.mixing, head.mean_row, head.bias, *head.weights, *((norm.scale, norm.bias) if norm else ())}
    lens.proto.initializer.extend(tensor for tensor in net.graph.proto.initializer if tensor.name in used)
    residual = lens.input(names.RESIDUAL, np.float32, ["layers", net.sizes.hidden])
    head(lens, norm(lens, residual) if norm else residual, names.LOGITS)
    shape: list[int | str] = ["layers", 1, net.sizes.vocab] if head.mixing else ["layers", net.sizes.vocab]
    lens.output(names.LOGITS, np.float32, shape)
    return lens
