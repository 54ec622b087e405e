"""A converted graph as other people's programs expect a decoder to be.

The graph in the cache is run only by our own runtime, which never pads on the left. It takes a row's length from the
sum of its mask, and GroupQueryAttention numbers a first pass's positions by itself. That is quick, but it gives wrong
logits for a padded batch, so `convert` and `bake` edit the graph that users take away.
"""

import re

import numpy as np
import onnx
from onnx import TensorProto, helper

from playground.convert.graph.builder import CONTRIB, GraphBuilder, port
from playground.convert.names import HIDDEN, RESIDUAL

# The places of GroupQueryAttention's inputs.
_PAST, _TOTAL_LENGTH, _COS, _SIN, _BIAS = slice(3, 5), 6, 7, 8, 10
_HIDDEN_STATE = re.compile(rf"{HIDDEN}|{RESIDUAL}\.\d+")
# Finite, since a padding token sees only padding, and a softmax of minus infinities would spread NaN to the others.
_MASKED = -1e30


def honour_mask(model: onnx.ModelProto) -> None:
    """Make each layer ignore every token whose mask is 0, and rotate each token by its own position id."""
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in model.graph.node]
    if not any(node.op_type == "GroupQueryAttention" and len(node.input) <= _BIAS for node in nodes):
        return  # It has been edited already, or is an encoder-decoder's, which takes no mask.
    cache = next(tensor for tensor in model.graph.input if tensor.name.startswith("past"))
    head_size = cache.type.tensor_type.shape.dim[3].dim_value
    del model.graph.node[:]
    graph = GraphBuilder(None, model.graph, prefix="masking/")
    last_index, total_length, bias = _mask_inputs(graph)
    unpadded_length = next(node.input[_TOTAL_LENGTH] for node in nodes if node.op_type == "GroupQueryAttention")
    for node in nodes:
        node.input[:] = [total_length if name == unpadded_length else name for name in node.input]
        if node.op_type == "GroupQueryAttention":
            qkv = _rotated(graph, node, head_size) if len(node.input) > _COS else node.input[:3]
            node.input[:] = [*qkv, *node.input[_PAST], last_index, total_length, "", "", "", bias]
        model.graph.node.append(node)
    _remove_unused(model.graph)


def set_hidden_state_outputs(model: onnx.ModelProto, wanted: bool) -> None:
    """Add or remove the outputs `hidden_states` and `residual.N`. The graph computes them either way."""
    outputs = [output for output in model.graph.output if not _HIDDEN_STATE.fullmatch(output.name)]
    if wanted:
        shape = ["batch_size", "sequence_length", "hidden_size"]
        outputs += [port(name, np.float32, shape) for name in hidden_state_names(model)]
    del model.graph.output[:]
    model.graph.output.extend(outputs)


def declare_types(model: onnx.ModelProto) -> None:
    """ONNX cannot infer the types that onnxruntime's own operators give, and `quantize_dynamic` needs them."""
    graph = model.graph
    declared = {value.name for value in (*graph.output, *graph.value_info)}
    names = [name for node in graph.node if node.domain == CONTRIB or node.op_type == "MatMul" for name in node.output]
    graph.value_info.extend(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names if name and name not in declared
    )


def hidden_state_names(model: onnx.ModelProto) -> list[str]:
    computed = [name for node in model.graph.node for name in node.output if _HIDDEN_STATE.fullmatch(name)]
    return sorted(computed, key=lambda name: name != HIDDEN)


def _mask_inputs(graph: GraphBuilder) -> tuple[str, str, str]:
    """Each row's last index and the length, padding included, and a bias of [batch, 1, new tokens, all tokens]."""
    mask, one = "attention_mask", graph.constant([1])
    rows, total = graph.op("Shape", mask, end=1), graph.op("Shape", mask, start=1)
    last_index = graph.op("Cast", graph.op("Expand", graph.op("Sub", total, one), rows), to=TensorProto.INT32)
    is_seen = graph.op("Cast", graph.op("Unsqueeze", mask, graph.constant([1, 2])), to=TensorProto.BOOL)
    bias = graph.op("Where", is_seen, graph.constant(0, np.float32), graph.constant(_MASKED, np.float32))
    shape = graph.op("Concat", rows, one, graph.op("Shape", "input_ids", start=1), total, axis=0)
    total_length = graph.op("Cast", graph.op("Squeeze", total), to=TensorProto.INT32)
    return last_index, total_length, graph.op("Expand", bias, shape)


def _rotated(graph: GraphBuilder, attention: onnx.NodeProto, head_size: int) -> list[str]:
    """Take the rotation out of an attention node. Returns its queries and keys, rotated, and its values."""
    attributes = {attribute.name: attribute for attribute in attention.attribute}
    attributes["do_rotary"].CopyFrom(helper.make_attribute("do_rotary", 0))
    heads = [attributes[name].i for name in ("num_heads", "kv_num_heads", "kv_num_heads")]
    qkv, tables = list(attention.input[:3]), (attention.input[_COS], attention.input[_SIN])
    if not qkv[1]:
        qkv = graph.ops("Split", [qkv[0], graph.constant([count * head_size for count in heads])], [None] * 3, axis=-1)
    for index in (0, 1):
        qkv[index] = graph.op("RotaryEmbedding", qkv[index], "position_ids", *tables, domain=CONTRIB)
    return qkv


def _remove_unused(graph: onnx.GraphProto) -> None:
    """onnxruntime would warn about them in users' logs."""
    needed = {output.name for output in graph.output}
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            needed.update(filter(None, graph.node[index].input))
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in needed:
            del graph.initializer[index]
