"""An ONNX file that someone else exported: reading it, and finding and moving its weights."""

import math
import posixpath
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import onnx
from numpy.typing import NDArray

from playground.convert.files import DOWNLOAD_AGAIN, check_real_file
from playground.convert.graph.builder import WeightsFile
from playground.convert.names import DESCRIPTION_KEY
from playground.errors import PlaygroundError

# Shapes and axes stay in the graph, where shape inference can read them.
_SMALLEST_MOVED = 4096


def read_graph(path: Path) -> onnx.ModelProto:
    """Parse the file, leaving its external data on disk."""
    check_real_file(path)
    model, content = onnx.ModelProto(), path.read_bytes()
    try:
        model.ParseFromString(content)
    except Exception:  # Which error protobuf raises depends on its build.
        model.Clear()
    if not (model.graph.node and model.graph.output and model.opset_import):
        raise PlaygroundError(f"{path} is truncated, damaged or not an ONNX model. {DOWNLOAD_AGAIN}")
    return model


def description(model: onnx.ModelProto) -> str | None:
    """The JSON in which a graph describes itself, if it was converted here."""
    return next((pair.value for pair in model.metadata_props if pair.key == DESCRIPTION_KEY), None)


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph, then those inside it, such as the branches of Optimum's merged decoder."""
    yield graph
    for node in graph.node:
        for branch in branches(node):
            yield from graphs(branch)


def branches(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    return [node for graph in graphs(model.graph) for node in graph.node]


def tensors(model: onnx.ModelProto) -> Iterator[tuple[str, onnx.TensorProto]]:
    """Every stored tensor, with the name that nodes know it by."""
    for graph in graphs(model.graph):
        yield from ((tensor.name, tensor) for tensor in graph.initializer)
        for node in graph.node:
            yield from ((node.output[0], attribute.t) for attribute in node.attribute if attribute.HasField("t"))


def data_files(model: onnx.ModelProto) -> dict[str, int]:
    """The external files that hold its weights, and how long each must be."""
    lengths: dict[str, int] = {}
    for _, tensor in tensors(model):
        if _is_external(tensor):
            location, offset, length = _extent(tensor)
            lengths[location] = max(lengths.get(location, 0), offset + length)
    return lengths


def weight_bytes(model: onnx.ModelProto) -> int:
    """The size of the weights, inside the graph and beside it. Tensors that share bytes count once."""
    inside = sum(_length(tensor) for _, tensor in tensors(model) if not _is_external(tensor))
    return inside + sum(data_files(model).values())


def inlined_bytes(model: onnx.ModelProto) -> int:
    return sum(_length(tensor) for _, tensor in tensors(model))


def rename_data(model: onnx.ModelProto, locations: Mapping[str, str]) -> None:
    for _, tensor in tensors(model):
        if _is_external(tensor):
            location = locations[_extent(tensor)[0]]
            next(pair for pair in tensor.external_data if pair.key == "location").value = location


def move_weights(model: onnx.ModelProto, files: Mapping[str, Path], target: WeightsFile | None) -> None:
    """Move the weights from the graph and its external `files` to `target`, or into the graph if that is None."""
    for _, tensor in tensors(model):
        is_external = _is_external(tensor)
        data = _read(tensor, files) if is_external else tensor.raw_data
        if target and len(data) >= _SMALLEST_MOVED:
            target.append(tensor, data)
            tensor.ClearField("raw_data")
        elif is_external:
            tensor.raw_data = data
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")


def array(stored: Mapping[str, onnx.TensorProto], files: Mapping[str, Path], name: str) -> NDArray[Any]:
    """The values of one of the `stored` tensors, which may be in one of the external `files`."""
    if (tensor := stored.get(name)) is None:
        raise PlaygroundError(f"The graph is quantised in a way that is not known here: it has no {name}.")
    if _is_external(tensor):
        tensor = onnx.TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=_read(tensor, files))
    return onnx.numpy_helper.to_array(tensor)


def _is_external(tensor: onnx.TensorProto) -> bool:
    return tensor.data_location == onnx.TensorProto.EXTERNAL


def _read(tensor: onnx.TensorProto, files: Mapping[str, Path]) -> bytes:
    location, offset, length = _extent(tensor)
    with files[location].open("rb") as file:
        file.seek(offset)
        return file.read(length)


def _extent(tensor: onnx.TensorProto) -> tuple[str, int, int]:
    """The file, the offset and the length."""
    fields = {pair.key: pair.value for pair in tensor.external_data}
    location = posixpath.normpath(fields.get("location", "").replace("\\", "/"))
    offset, length = fields.get("offset") or "0", fields.get("length") or str(_length(tensor))
    if location.split("/")[0] in ("", ".", "..") or PureWindowsPath(location).drive:
        raise PlaygroundError(
            f"The graph keeps {tensor.name} in {location!r}, which is not a file in the model's own folder. "
            "Save the model again with its external data beside it."
        )
    if not (offset + length).isdecimal():
        raise PlaygroundError(f"The graph gives {tensor.name} no valid place in {location}. {DOWNLOAD_AGAIN}")
    return location, int(offset), int(length)


def _length(tensor: onnx.TensorProto) -> int:
    count, kind = math.prod(tensor.dims), onnx.TensorProto.DataType.Name(tensor.data_type)
    if kind in ("INT4", "UINT4", "FLOAT4E2M1"):
        return -(-count // 2)
    return count * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize if tensor.data_type else 0
