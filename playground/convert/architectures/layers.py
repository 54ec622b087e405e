"""The parts that every architecture is built from, as onnxruntime's fused operators."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto

from playground.convert.architectures.config import Config
from playground.convert.graph.builder import CONTRIB, GraphBuilder
from playground.convert.names import HIDDEN, KEEP, LOGITS, RESIDUAL
from playground.convert.weights.int8 import BLOCK, mixing_matrix, quantise
from playground.convert.weights.source import Weights
from playground.lazy import lazy

_TANH_GELU = ("FastGelu", {"domain": CONTRIB})
_SILU = ("QuickGelu", {"domain": CONTRIB, "alpha": 1.0})
_ACTIVATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "silu": _SILU,
    "swish": _SILU,
    "quick_gelu": ("QuickGelu", {"domain": CONTRIB, "alpha": 1.702}),
    "gelu": ("Gelu", {}),
    "gelu_new": _TANH_GELU,
    "gelu_fast": _TANH_GELU,
    "gelu_pytorch_tanh": _TANH_GELU,
    "relu": ("Relu", {}),
}


@dataclass(frozen=True)
class Sizes:
    layers: int
    hidden: int
    heads: int
    kv_heads: int
    head: int
    vocab: int
    context: int

    @property
    def padded_head(self) -> int:
        """GroupQueryAttention wants a multiple of 16. Zeros added to each head change no dot product."""
        return math.ceil(self.head / 16) * 16

    def pad_heads(self, weights: Weights) -> Weights:
        """Along the first axis. Each half of a head is padded, as rotation pairs one half with the other."""
        if self.padded_head == self.head:
            return weights
        parts = 1 if self.head % 2 else 2
        split = weights.reshape(-1, self.head // parts, weights[0].size)
        padded = np.pad(split, ((0, 0), (0, (self.padded_head - self.head) // parts), (0, 0)))
        return padded.reshape(-1, *weights.shape[1:])


@dataclass(frozen=True)
class Norm:
    """RMSNorm, or LayerNorm if it has a bias. The fields name weights in the graph."""

    epsilon: float
    scale: str
    bias: str | None = None

    def __call__(self, graph: GraphBuilder, x: str, name: str = "") -> str:
        if self.bias:
            return graph.op("LayerNormalization", x, self.scale, self.bias, epsilon=self.epsilon, name=name)
        return graph.op("SimplifiedLayerNormalization", x, self.scale, epsilon=self.epsilon, axis=-1, name=name)

    def after_adding(
        self, graph: GraphBuilder, x: str, update: str, normed: str | None, total: str | None
    ) -> tuple[str, str]:
        """norm(x + update) and x + update, under the names given."""
        if self.bias:
            # The fused LayerNorm subtracts squares, which loses digits on GPT-2's outlying features.
            total = graph.op("Add", x, update, name=total or "")
            return self(graph, total, normed or ""), total
        fused, inputs = "SkipSimplifiedLayerNormalization", [update, x, self.scale]
        outputs = graph.ops(fused, inputs, [normed, "", "", total], domain=CONTRIB, epsilon=self.epsilon)
        return outputs[0], outputs[3]


@dataclass(frozen=True)
class Projection:
    """x @ W.T as an operator and the weights it reads, so that two graphs can share the LM head."""

    op_type: str
    weights: tuple[str, ...]
    attributes: dict[str, Any]
    mixing: str | None = None
    """The matrix that each block of the input is rotated by first, as the 8-bit weights were."""

    def __call__(self, graph: GraphBuilder, x: str, name: str = "") -> str:
        if self.mixing:
            blocks = graph.op("MatMul", graph.op("Reshape", x, graph.constant([0, -1, BLOCK])), self.mixing)
            x = graph.op("Reshape", blocks, graph.constant([0, -1, self.attributes["K"]]))
        return graph.op(self.op_type, x, *self.weights, name=name, **self.attributes)


class Layers:
    """A decoder under construction, with the inputs and outputs that Optimum's exports have."""

    def __init__(self, graph: GraphBuilder, sizes: Sizes, precision: str) -> None:
        self.graph, self.sizes, self._precision = graph, sizes, precision
        self.ids = graph.input("input_ids", np.int64, ["batch_size", "sequence_length"])
        mask = graph.input("attention_mask", np.int64, ["batch_size", "total_sequence_length"])
        self.positions = graph.input("position_ids", np.int64, ["batch_size", "sequence_length"])
        graph.output(LOGITS, np.float32, ["batch_size", "kept_length", sizes.vocab])
        seen = graph.op("ReduceSum", mask, graph.constant([1]), keepdims=0)
        self._last_index = graph.op("Cast", graph.op("Sub", seen, graph.constant(1)), to=TensorProto.INT32)
        total = graph.op("Gather", graph.op("Shape", mask), graph.constant(1))
        self._total_length = graph.op("Cast", total, to=TensorProto.INT32)

    def embed(self, module: str, embedding: Weights, head: Weights) -> tuple[str, Projection]:
        """The tokens' vectors, and the LM head for later."""
        graph = self.graph
        table = graph.weight(f"{module}.weight", embedding)
        if head is embedding and self._precision == "fp32":
            # The runtime repacks the head and drops its mapping, while the table maps only the rows looked up.
            shared = graph.alias("lm_head.weight", table)
            projection = Projection("FusedMatMul", (shared,), {"domain": CONTRIB, "transB": 1})
        else:
            projection = self._projection("lm_head", head)
        return graph.op("Gather", table, self.ids), projection

    def linear(self, module: str, x: str, matrix: Weights, bias: Weights | None = None) -> str:
        """`matrix` is [out, in]."""
        y = self._projection(module, matrix)(self.graph, x)
        return y if bias is None else self.graph.op("Add", y, self.graph.weight(f"{module}.bias", bias))

    def activation(self, config: Config, option: str, default: str, x: str) -> str:
        kind = str(config.get(option, default))
        if kind not in _ACTIVATIONS:
            config.refuse(option)
        op_type, attributes = _ACTIVATIONS[kind]
        return self.graph.op(op_type, x, **attributes)

    def attention(
        self, layer: int, qkv: list[str], scale: float, rotary: tuple[str, ...] = (), window: int = -1
    ) -> str:
        """`qkv` is the queries, keys and values, or all three packed in one. `rotary` is the cos and sin tables."""
        graph, sizes = self.graph, self.sizes
        past, present = [], []
        for kind in ("key", "value"):
            shape: list[int | str] = ["batch_size", sizes.kv_heads, "past_sequence_length", sizes.padded_head]
            past.append(graph.input(f"past_key_values.{layer}.{kind}", np.float32, shape))
            present.append(f"present.{layer}.{kind}")
            graph.output(present[-1], np.float32, [*shape[:2], "present_sequence_length", shape[3]])
        inputs = [*[*qkv, "", ""][:3], *past, self._last_index, self._total_length]
        return graph.ops(
            "GroupQueryAttention",
            [*inputs, *rotary, self.positions] if rotary else inputs,
            [None, *present],
            domain=CONTRIB,
            num_heads=sizes.heads,
            kv_num_heads=sizes.kv_heads,
            scale=scale,
            do_rotary=int(bool(rotary)),
            local_window_size=window,
        )[0]

    def norm_queries_and_keys(self, module: str, packed: str, scales: list[Weights], epsilon: float) -> list[str]:
        """Split packed queries, keys and values, and apply RMSNorm to each head of the first two."""
        graph, size = self.graph, self.sizes
        widths = graph.constant([count * size.padded_head for count in (size.heads, size.kv_heads, size.kv_heads)])
        qkv = graph.ops("Split", [packed, widths], [None] * 3, axis=-1)
        # Padding lowers the mean square by this share, which the scale and epsilon make up for.
        share = size.head / size.padded_head
        for index, (name, scale) in enumerate(zip(("q_norm", "k_norm"), scales, strict=True)):
            padded = graph.weight(f"{module}.{name}.weight", size.pad_heads(scale) * np.float32(share**0.5))
            heads = graph.op("Reshape", qkv[index], graph.constant([0, 0, -1, size.padded_head]))
            qkv[index] = graph.op("Reshape", Norm(epsilon * share, padded)(graph, heads), graph.constant([0, 0, -1]))
        return qkv

    def end_layer(self, layer: int, x: str, update: str, next_norm: Norm) -> tuple[str, str]:
        """Close a layer: the input of what follows it, and the residual stream."""
        normed = HIDDEN if layer == self.sizes.layers - 1 else None
        return next_norm.after_adding(self.graph, x, update, normed, f"{RESIDUAL}.{layer}")

    def finish(self, head: Projection) -> None:
        graph = self.graph
        # An input with a default, so a program that has never heard of it gets every position.
        keep = graph.constant(0, name=graph.input(KEEP, np.int64, []))
        start = graph.op("Reshape", graph.op("Neg", keep), graph.constant([1]))
        head(graph, graph.op("Slice", HIDDEN, start, graph.constant([2**62]), graph.constant([1])), LOGITS)
        for name in (HIDDEN, *(f"{RESIDUAL}.{layer}" for layer in range(self.sizes.layers))):
            graph.output(name, np.float32, ["batch_size", "sequence_length", self.sizes.hidden])

    def _projection(self, module: str, matrix: Weights) -> Projection:
        if self._precision == "fp32":
            return Projection("MatMul", (self.graph.weight(f"{module}.weight", matrix.T),), {})
        outputs, inputs = matrix.shape
        mixing = self._mixing if inputs % BLOCK == 0 else None
        codes, scales = quantise(matrix, mixed=mixing is not None)
        weights = (self.graph.weight(f"{module}.weight_int8", codes), self.graph.weight(f"{module}.scales", scales))
        # Level 4 multiplies in int8 too; the other levels unpack every weight at every step.
        attributes = {"K": inputs, "N": outputs, "bits": 8, "block_size": BLOCK, "accuracy_level": 4}
        return Projection("MatMulNBits", weights, {"domain": CONTRIB, **attributes}, mixing)

    @lazy
    def _mixing(self) -> str:
        return self.graph.weight("mixing", mixing_matrix())


def head_size(config: Config, hidden: int, heads_option: str) -> int:
    heads = config.size(heads_option)
    if hidden % heads:
        config.refuse(heads_option, f"It must divide the hidden size, {hidden}.")
    return hidden // heads
