"""Finding the LM head of an exported graph, and making its input an output."""

from collections.abc import Iterator

import onnx
from onnx import helper

from playground.convert.graph.onnx_file import branches, graphs
from playground.convert.names import HEAD_INPUT

_PRODUCTS = {
    "MatMul", "Gemm", "FusedMatMul", "Einsum", "MatMulNBits", "MatMulBnb4", "MatMulInteger", "MatMulIntegerToFloat",
    "DynamicQuantizeMatMul", "QLinearMatMul", "QGemm",
}  # fmt: skip
# Before the head, graphs pick out the last positions and change precision.
_BEFORE = {
    "Identity", "Cast", "Gather", "Slice", "Squeeze", "Unsqueeze", "QuantizeLinear", "DequantizeLinear",
    "DynamicQuantizeLinear",
}  # fmt: skip
# After it they may also add a bias, scale, cap or normalise.
_AFTER = _BEFORE | {"Reshape", "Flatten", "Add", "Mul", "Div", "Tanh", "Softmax", "LogSoftmax"}
_MOST_STEPS = 12

GraphValue = tuple[onnx.GraphProto, "str | Fork"]
"""A graph, and either the name of a value in it or the `If` that chooses the value."""
Fork = tuple[onnx.NodeProto, list[GraphValue]]
"""An `If`, and the value in each of its branches."""


def expose_head_inputs(model: onnx.ModelProto) -> dict[str, str]:
    """For each output that an LM head gives, add an output with that head's input. Returns their names."""
    varying = _varying(model.graph)
    exposed: dict[str, str] = {}
    for output in list(model.graph.output):
        is_cache = len(output.type.tensor_type.shape.dim) > 4 or "present" in output.name
        if not is_cache and (place := _find(model.graph, output.name, varying)):
            exposed[output.name] = HEAD_INPUT + (f".{len(exposed)}" if exposed else "")
            _expose(place, exposed[output.name])
    return exposed


def _varying(graph: onnx.GraphProto) -> set[str]:
    """The values that depend on the graph's inputs. All others are weights, or are made from weights alone."""
    varying = {port.name for port in graph.input} - {tensor.name for tensor in graph.initializer}
    for inner in graphs(graph):
        for node in inner.node:
            if branches(node) or not varying.isdisjoint(node.input):
                varying.update(filter(None, node.output))
    return varying


def _find(graph: onnx.GraphProto, output: str, varying: set[str]) -> GraphValue | None:
    makers = {name: node for node in graph.node for name in node.output}

    def upstream(name: str, steps: int) -> Iterator[tuple[str, onnx.NodeProto]]:
        if steps and (node := makers.get(name)):
            yield name, node
            sources = [source for source in node.input if source in varying]
            # A sum of two varying values is a residual connection, not a bias.
            if node.op_type in _AFTER and not (node.op_type == "Add" and len(sources) > 1):
                for source in sources if node.op_type == "Mul" else sources[:1]:
                    yield from upstream(source, steps - 1)

    for name, node in upstream(output, _MOST_STEPS):
        if node.op_type == "If":
            index = list(node.output).index(name)
            found = [_find(branch, branch.output[index].name, varying) for branch in branches(node)]
            return (graph, (node, [place for place in found if place])) if all(found) else None
        if node.op_type in _PRODUCTS and node.input[0] in varying and not varying.issuperset(node.input):
            value = node.input[0]
            while (maker := makers.get(value)) and maker.op_type in _BEFORE and maker.input[0] in varying:
                value = maker.input[0]
            return graph, value
    return None


def _expose(place: GraphValue, name: str) -> None:
    graph, value = place
    if isinstance(value, str):
        graph.node.append(helper.make_node("Cast", [value], [name], name=name, to=onnx.TensorProto.FLOAT))
    else:
        node, inside = value
        node.output.append(name)
        for number, branch in enumerate(inside):
            _expose(branch, f"{name}.branch_{number}")
    graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
