"""What an exported graph's nodes and weights show of it, whatever its file and its inputs are called."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import onnx
from onnx import helper

from playground.convert.graph import onnx_file
from playground.convert.graph.onnx_file import branches, graphs
from playground.convert.names import HEAD_INPUT, GraphSurvey

_PRECISIONS = {
    "FLOAT": "fp32", "FLOAT16": "fp16", "BFLOAT16": "bf16", "DOUBLE": "fp64",
    "INT8": "int8", "UINT8": "int8", "INT4": "int4", "UINT4": "int4",
}  # fmt: skip
_RESHAPING = {"Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Expand", "Slice", "Transpose"}
_ROTARY = _RESHAPING | {"MatMul", "Mul", "Einsum", "Concat"}
_LOOK_UPS = ("Gather", "GatherBlockQuantized")

Readers = Mapping[str, list[onnx.NodeProto]]
Shapes = Mapping[str, tuple[int, ...]]
_PRODUCTS = {
    "MatMul", "Gemm", "FusedMatMul", "Einsum", "MatMulNBits", "MatMulBnb4", "MatMulInteger", "MatMulIntegerToFloat",
    "DynamicQuantizeMatMul", "QLinearMatMul", "QGemm",
}  # fmt: skip
# Before the head, graphs pick out the last positions and change precision.
_BEFORE_HEAD = {
    "Identity", "Cast", "Gather", "Slice", "Squeeze", "Unsqueeze", "QuantizeLinear", "DequantizeLinear",
    "DynamicQuantizeLinear",
}  # fmt: skip
# After it they may also add a bias, scale, cap or normalise.
_AFTER_HEAD = _BEFORE_HEAD | {"Reshape", "Flatten", "Add", "Mul", "Div", "Tanh", "Softmax", "LogSoftmax"}
_MOST_STEPS = 12
GraphValue = tuple[onnx.GraphProto, "str | Fork"]
"""A graph, and either the name of a value in it or the `If` that chooses the value."""
Fork = tuple[onnx.NodeProto, list[GraphValue]]
"""An `If`, and the value in each of its branches."""


def survey_and_expose(model: onnx.ModelProto) -> GraphSurvey:
    """Describe the graph, and add the LM head's input to its outputs."""
    nodes = onnx_file.nodes(model)
    readers = defaultdict(list)
    for node in nodes:
        for name in node.input:
            readers[name].append(node)
    shapes = {name: tuple(tensor.dims) for name, tensor in onnx_file.tensors(model)}
    inputs = [port for port in model.graph.input if port.name not in shapes]
    tables = {port.name: _table(port.name, readers, shapes) for port in inputs}
    widths = {size.dim_value for port in model.graph.output for size in port.type.tensor_type.shape.dim[-1:]}
    # The token table has a row for each logit. Failing that, it is the largest.
    ranked = sorted(filter(None, tables.values()), key=lambda shape: (shape[0] in widths, shape[0]))
    embedding = ranked[-1] if ranked else ()
    return GraphSurvey(
        precision=_precision(model, nodes),
        nbytes=onnx_file.weight_bytes(model),
        roles={port.name: role for port in inputs if (role := _role(port, tables[port.name], embedding, readers))},
        embedding=embedding,
        positions=min(_position_limits(nodes, shapes, embedding), default=None),
        appendable=tuple(
            port.name for port in inputs if {node.op_type for node in readers[port.name]} == {"GroupQueryAttention"}
        ),
        data=onnx_file.data_files(model),
        quantises_dynamically=any(node.op_type.startswith("DynamicQuantize") for node in nodes),
        description=onnx_file.description(model),
        heads=expose_head_inputs(model),
    )


def _precision(model: onnx.ModelProto, nodes: list[onnx.NodeProto]) -> str:
    """A graph with any quantised matrix counts as quantised, since such graphs keep their embeddings in floats."""
    packed = Counter(
        next((attribute.i for attribute in node.attribute if attribute.name == "bits"), 4)
        for node in nodes
        if node.op_type in ("MatMulNBits", "MatMulBnb4")
    )
    if packed:
        return f"int{packed.most_common(1)[0][0]}"
    counts: Counter[str] = Counter()
    for _, tensor in onnx_file.tensors(model):
        kind = _PRECISIONS.get(onnx.TensorProto.DataType.Name(tensor.data_type))
        if kind and len(tensor.dims) == 2:
            counts[kind] += math.prod(tensor.dims)
    return max(counts, key=lambda kind: (kind.startswith("int"), counts[kind]), default="fp32")


def _downstream(name: str, readers: Readers, through: set[str]) -> Iterator[tuple[str, onnx.NodeProto]]:
    """Follow `name` through operators of the types in `through`. Yields each value with each node that reads it."""
    waiting, seen = [name], {name}
    while waiting:
        value = waiting.pop()
        for node in readers.get(value, ()):
            yield value, node
            if node.op_type in through and node.output[0] not in seen:
                seen.add(node.output[0])
                waiting.append(node.output[0])


def _table(name: str, readers: Readers, shapes: Shapes) -> tuple[int, ...]:
    """The shape of the embedding that this input indexes, or () if it indexes none."""
    for value, node in _downstream(name, readers, _RESHAPING):
        if node.op_type in _LOOK_UPS and node.input[1] == value and len(shapes.get(node.input[0], ())) == 2:
            return shapes[node.input[0]]
    return ()


def _role(port: onnx.ValueInfoProto, table: tuple[int, ...], embedding: tuple[int, ...], readers: Readers) -> str:
    if table:
        return "input_ids" if table == embedding else "position_ids" if table[0] > 2 else "token_type_ids"
    if not embedding or len(port.type.tensor_type.shape.dim) != 2:
        return ""
    rotates = any(node.op_type in ("Cos", "RotaryEmbedding") for _, node in _downstream(port.name, readers, _ROTARY))
    return "position_ids" if rotates else "attention_mask"


def _position_limits(nodes: list[onnx.NodeProto], shapes: Shapes, embedding: tuple[int, ...]) -> Iterator[int]:
    """The number of rows in each position embedding and rotary table."""
    for node in nodes:
        if node.op_type == "GroupQueryAttention" and len(node.input) > 7 and node.input[7] in shapes:
            yield shapes[node.input[7]][0]
        table = shapes.get(node.input[0], ()) if node.op_type == "Gather" else ()
        if embedding and len(table) == 2 and table[1] == embedding[1] and 2 < table[0] != embedding[0]:
            yield table[0]


def expose_head_inputs(model: onnx.ModelProto) -> dict[str, str]:
    """For each output that an LM head gives, add an output with that head's input. Returns their names."""
    varying = _varying(model.graph)
    exposed: dict[str, str] = {}
    for output in list(model.graph.output):
        is_cache = len(output.type.tensor_type.shape.dim) > 4 or "present" in output.name
        if not is_cache and (place := _head_input(model.graph, output.name, varying)):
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


def _head_input(graph: onnx.GraphProto, output: str, varying: set[str]) -> GraphValue | None:
    makers = {name: node for node in graph.node for name in node.output}

    def upstream(name: str, steps: int) -> Iterator[tuple[str, onnx.NodeProto]]:
        if steps and (node := makers.get(name)):
            yield name, node
            sources = [source for source in node.input if source in varying]
            # A sum of two varying values is a residual connection, not a bias.
            if node.op_type in _AFTER_HEAD and not (node.op_type == "Add" and len(sources) > 1):
                for source in sources if node.op_type == "Mul" else sources[:1]:
                    yield from upstream(source, steps - 1)

    for name, node in upstream(output, _MOST_STEPS):
        if node.op_type == "If":
            index = list(node.output).index(name)
            found = [_head_input(branch, branch.output[index].name, varying) for branch in branches(node)]
            return (graph, (node, [place for place in found if place])) if all(found) else None
        if node.op_type in _PRODUCTS and node.input[0] in varying and not varying.issuperset(node.input):
            value = node.input[0]
            while (maker := makers.get(value)) and maker.op_type in _BEFORE_HEAD and maker.input[0] in varying:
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


def unbound_windowed_caches(model: onnx.ModelProto) -> bool:
    """Returns whether the graph had such a layer.

    onnxruntime-genai sets `sliding_window_cache` on them, so that they reuse a buffer of the window's size and evict
    old tokens. That buffer could not be cut back to an earlier token. Without the attribute the logits are the same,
    since `local_window_size` still limits what each token attends to.
    """
    found = False
    for node in onnx_file.nodes(model):
        for attribute in node.attribute:
            if node.op_type == "GroupQueryAttention" and attribute.name == "sliding_window_cache":
                found |= bool(attribute.i)
                node.attribute.remove(attribute)
                break
    return found
