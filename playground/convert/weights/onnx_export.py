"""The weights in an ONNX graph that PyTorch exported, under their Hugging Face names."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from playground.convert.graph import onnx_file
from playground.convert.weights.source import StoredTensor, Weights, WeightsSource, block_rounding

_Array = Callable[[str], Any]


def read_export(path: Path, files: Mapping[str, Path], config: Mapping[str, Any]) -> WeightsSource:
    """A weight that the exporter folded or fused comes under a name that no checkpoint has."""
    model = onnx_file.read_graph(path)
    stored, tensors = dict(onnx_file.tensors(model)), {}
    array = partial(onnx_file.array, stored, files)
    for node in onnx_file.nodes(model):
        biases = [key for key in node.input[2:] if ".bias" in key and node.op_type != "MatMulNBits"]
        for key in filter(stored.__contains__, [*node.input[:2], *biases]):
            # A linear layer's weight is transposed and loses its name, but the node is named for the layer.
            is_linear = key.startswith("onnx::MatMul")
            layer = ".".join(node.name.split("/")[1:-1])
            name = f"{layer}.weight" if is_linear else re.sub(r"(_quantized|_Q\d|_merged_\d+)+$", "", key)
            if node.op_type == "MatMulNBits":
                sizes = {attribute.name: attribute.i for attribute in node.attribute}
                read = partial(_unpacked, array, node, sizes)
                tensors[name] = StoredTensor((sizes["N"], sizes["K"]), read, partial(block_rounding, sizes["bits"]))
            elif name.endswith((".weight", ".bias")):
                shape = tuple(stored[key].dims)[:: -1 if is_linear else 1]
                tensors[name] = StoredTensor(shape, partial(_scaled, array, key, is_linear), partial(_step, array, key))
    return WeightsSource(config, tensors, is_export=True)


def _scaled(array: _Array, key: str, is_transposed: bool) -> Weights:
    weights: Weights = array(key).astype(np.float32)
    if "_quantized" in key:
        zero, scale = (array(key.replace("_quantized", part)) for part in ("_zero_point", "_scale"))
        weights = (weights - zero.astype(np.float32)) * scale.astype(np.float32)
    return weights.T if is_transposed else weights


def _step(array: _Array, key: str, weights: Weights) -> float:
    return float(array(key.replace("_quantized", "_scale")).max()) / 2 if "_quantized" in key else 0.0


def _unpacked(array: _Array, node: onnx.NodeProto, sizes: Mapping[str, int]) -> Weights:
    rows, bits = sizes["N"], sizes["bits"]

    def codes(packed: Any) -> Any:
        """Several to a byte, the lowest bits first."""
        return ((packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8)) & (2**bits - 1)).reshape(rows, -1)

    scales = array(node.input[2]).reshape(rows, -1, 1).astype(np.float32)
    zeros = np.full(scales.shape[:2], 2 ** (bits - 1))
    if any(node.input[3:4]):
        given = array(node.input[3])
        zeros = codes(given)[:, : scales.shape[1]] if given.dtype == np.uint8 else given.reshape(rows, -1)
    blocks = codes(array(node.input[1])).reshape(*scales.shape[:2], -1) - zeros[..., None].astype(np.float32)
    return np.asarray((blocks * scales).reshape(rows, -1)[:, : sizes["K"]])
