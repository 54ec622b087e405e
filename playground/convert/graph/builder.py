"""Writing an ONNX graph whose weights go straight to a file beside it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

CONTRIB = "com.microsoft"
_OPSETS = {"": 21, CONTRIB: 1}
_IR_VERSION = 10
# On a page boundary, the runtime maps a tensor from the file instead of copying it.
_PAGE = 4096


class WeightsFile:
    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
        self._name = name

    def append(self, tensor: onnx.TensorProto, data: bytes | memoryview) -> None:
        """Write `data`, and point `tensor` at it."""
        self._file.write(bytes(-self._file.tell() % _PAGE))
        offset = self._file.tell()
        length = self._file.write(data)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        del tensor.external_data[:]
        for key, value in (("location", self._name), ("offset", offset), ("length", length)):
            tensor.external_data.add(key=key, value=str(value))


class GraphBuilder:
    """Adds nodes to a graph. `op` takes the names of its inputs and returns the name of its output."""

    def __init__(self, weights: WeightsFile | None, proto: onnx.GraphProto | None = None, prefix: str = "") -> None:
        self.proto = onnx.GraphProto(name="decoder") if proto is None else proto
        self._weights = weights
        self._prefix = prefix

    def another(self, name: str) -> "GraphBuilder":
        """An empty graph whose weights go to the same file."""
        return GraphBuilder(self._weights, onnx.GraphProto(name=name))

    def input(self, name: str, dtype: type, shape: Sequence[int | str]) -> str:
        self.proto.input.append(port(name, dtype, shape))
        return name

    def output(self, name: str, dtype: type, shape: Sequence[int | str]) -> None:
        self.proto.output.append(port(name, dtype, shape))

    def constant(self, value: Any, dtype: type = np.int64, name: str = "") -> str:
        name = name or f"{self._prefix}constant_{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def weight(self, name: str, array: NDArray[Any]) -> str:
        assert self._weights
        tensor = self.proto.initializer.add(name=name, dims=array.shape, data_type=_element_type(array.dtype))
        self._weights.append(tensor, np.ascontiguousarray(array).data.cast("B"))
        return name

    def alias(self, name: str, original: str, owner: "GraphBuilder | None" = None) -> str:
        """Declare a second initializer that reads the same bytes as `original`, of this graph or of `owner`."""
        tensor = next(tensor for tensor in (owner or self).proto.initializer if tensor.name == original)
        self.proto.initializer.append(tensor)
        self.proto.initializer[-1].name = name
        return name

    def op(self, op_type: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        return self.ops(op_type, inputs, [name or None], **attributes)[0]

    def ops(self, op_type: str, inputs: Sequence[str], outputs: Sequence[str | None], **attributes: Any) -> list[str]:
        """Add a node with several outputs. An output of None gets a generated name, and one of "" is not produced."""
        node = f"{self._prefix}{op_type}_{len(self.proto.node)}"
        names = [f"{node}.{index}" if name is None else name for index, name in enumerate(outputs)]
        self.proto.node.append(helper.make_node(op_type, inputs, names, name=node, **attributes))
        return names


def port(name: str, dtype: type, shape: Sequence[int | str] | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _element_type(dtype), shape)


def save(graph: onnx.GraphProto, path: Path, metadata: Mapping[str, str]) -> None:
    opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="logit-playground")
    helper.set_model_props(model, dict(metadata))
    path.write_bytes(model.SerializeToString())


def _element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
