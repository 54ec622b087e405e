"""The parts that every architecture is built from, as onnxruntime's fused operators."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from onnx import TensorProto

from playground.convert.graph.builder import CONTRIB, GraphBuilder
from playground.convert.names import HIDDEN, KEEP, LOGITS, RESIDUAL, USE_LONG_ROPE
from playground.convert.parts.config import NO_WINDOW, Config, Sizes
from playground.convert.parts.rope import Rope
from playground.convert.weights.int8 import BLOCK, mixing_matrix, quantise
from playground.convert.weights.source import Weights
from playground.lazy import lazy

_TANH_GELU = ("FastGelu", {"domain": CONTRIB})
_SILU = ("QuickGelu", {"domain": CONTRIB, "alpha": 1.0})
_OPERATORS: dict[str, tuple[str, dict[str, Any]]] = {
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
class Activation:
    """Two names for one function are equal."""

    name: str = field(compare=False)
    op_type: str
    attributes: dict[str, Any]

    def __call__(self, graph: GraphBuilder, x: str) -> str:
        return graph.op(self.op_type, x, **self.attributes)


def read_activation(config: Config, option: str, default: str) -> Activation:
    kind = str(config.get(option, default))
    if kind not in _OPERATORS:
        config.refuse(option)
    return Activation(kind, *_OPERATORS[kind])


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
        self, graph: GraphBuilder, x: str, update: str, normed: str | None = None, total: str | None = None
    ) -> tuple[str, str]:
        """Returns norm(x + update) and x + update. `normed` and `total` name them, unless they are None."""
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
    mean_row: str | None = None
    """A row that was subtracted from every row of W before rounding. Its product is added back in float32."""
    softcap: float = 0.0
    """Unless this is 0, tanh squeezes the results to within this distance of 0."""
    bias: str | None = None

    def __call__(self, graph: GraphBuilder, x: str, name: str = "") -> str:
        if self.bias:
            return graph.op("Add", replace(self, bias=None)(graph, x), self.bias, name=name)
        if self.mixing:
            blocks = graph.op("MatMul", graph.op("Reshape", x, graph.constant([0, -1, BLOCK])), self.mixing)
            x = graph.op("Reshape", blocks, graph.constant([0, -1, self.attributes["K"]]))
        y = graph.op(
            self.op_type, x, *self.weights, name="" if self.mean_row or self.softcap else name, **self.attributes
        )
        if self.mean_row:
            y = graph.op("Add", y, graph.op("MatMul", x, self.mean_row), name="" if self.softcap else name)
        if self.softcap:
            cap = graph.constant(self.softcap, np.float32)
            y = graph.op("Mul", graph.op("Tanh", graph.op("Div", y, cap)), cap, name=name)
        return y


class Network:
    """A graph under construction, whose linear layers are written at one precision."""

    def __init__(self, graph: GraphBuilder, precision: str) -> None:
        self.graph, self._precision = graph, precision

    def linear(self, module: str, x: str, matrix: Weights, bias: Weights | None = None) -> str:
        """`matrix` is [out, in]."""
        y = self._projection(module, matrix)(self.graph, x)
        return y if bias is None else self.graph.op("Add", y, self.graph.weight(f"{module}.bias", bias))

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


class Layers(Network):
    """A decoder under construction, with the inputs and outputs that Optimum's exports have."""

    def __init__(self, graph: GraphBuilder, sizes: Sizes, precision: str, has_encoder: bool = False) -> None:
        super().__init__(graph, precision)
        self.sizes = sizes
        self.long_rope_after: int | None = None
        self._tables: dict[Rope, list[str]] = {}
        self.ids = graph.input("input_ids", np.int64, ["batch_size", "sequence_length"])
        graph.output(LOGITS, np.float32, ["batch_size", "kept_length", sizes.vocab])
        if has_encoder:
            self.encoder = Network(graph.another("encoder"), precision)
        else:
            self._take_mask_and_positions()

    def _take_mask_and_positions(self) -> None:
        graph = self.graph
        mask = graph.input("attention_mask", np.int64, ["batch_size", "total_sequence_length"])
        self.positions = graph.input("position_ids", np.int64, ["batch_size", "sequence_length"])
        # The mask only gives each row's length, and may be padded on the right. `honour_mask` makes it a real one.
        lengths = graph.op("Cast", graph.op("ReduceSum", mask, graph.constant([1]), keepdims=0), to=TensorProto.INT32)
        self._last_index = graph.op("Sub", lengths, graph.constant(1, np.int32))
        fed = graph.op("Cast", graph.op("Shape", self.ids, start=1), to=TensorProto.INT32)
        self._total_length = graph.op("ReduceMax", graph.op("Max", lengths, fed), keepdims=0)

    def embed(
        self, module: str, embedding: Weights, head: Weights, *, centre_head: bool = False
    ) -> tuple[str, Projection]:
        """Returns the tokens' embeddings, and the LM head to pass to `finish`.

        `centre_head` is for a head whose rows have a large part in common, which 8 bits would mostly be spent on.
        """
        graph = self.graph
        table = graph.weight(f"{module}.weight", embedding)
        if head is embedding and self._precision == "fp32":
            # A second name for the same bytes. The runtime keeps its own packed copy of the head, so of the table
            # only the rows that are looked up need be in memory.
            shared = graph.alias("lm_head.weight", table)
            projection = Projection("FusedMatMul", (shared,), {"domain": CONTRIB, "transB": 1})
        elif centre_head and self._precision == "int8":
            mean = head.mean(axis=0, dtype=np.float64).astype(np.float32)
            projection = self._projection("lm_head", head - mean)
            mixed = mean.reshape(-1, BLOCK) @ mixing_matrix() if projection.mixing else mean
            projection = replace(projection, mean_row=graph.weight("lm_head.mean_row", mixed.reshape(-1, 1)))
        else:
            projection = self._projection("lm_head", head)
        return graph.op("Gather", table, self.ids), projection

    def attention(
        self,
        layer: int,
        qkv: list[str],
        scale: float,
        rope: Rope | None = None,
        window: int = NO_WINDOW,
        softcap: float = 0.0,
    ) -> str:
        """`qkv` is the queries, keys and values, or all three packed in one. A `softcap` of 0 caps nothing."""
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
            [*inputs, *self._rotary_tables(rope), self.positions] if rope else inputs,
            [None, *present],
            domain=CONTRIB,
            num_heads=sizes.heads,
            kv_num_heads=sizes.kv_heads,
            scale=scale,
            do_rotary=int(rope is not None),
            local_window_size=window,
            softcap=softcap,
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
        """Add a layer's last update. Returns the normalised input of what follows, and the residual stream."""
        normed = HIDDEN if layer == self.sizes.layers - 1 else None
        return next_norm.after_adding(self.graph, x, update, normed, f"{RESIDUAL}.{layer}")

    def finish(self, head: Projection) -> None:
        """Apply the LM head to the positions that were asked for, and declare the outputs."""
        graph = self.graph
        # An input with a default, so a program that has never heard of it gets every position.
        keep = graph.constant(0, name=graph.input(KEEP, np.int64, []))
        start = graph.op("Reshape", graph.op("Neg", keep), graph.constant([1]))
        head(graph, graph.op("Slice", HIDDEN, start, graph.constant([2**62]), graph.constant([1])), LOGITS)
        for name in (HIDDEN, *(f"{RESIDUAL}.{layer}" for layer in range(self.sizes.layers))):
            graph.output(name, np.float32, ["batch_size", "sequence_length", self.sizes.hidden])

    def _rotary_tables(self, rope: Rope) -> list[str]:
        """cos and sin, written once for all the layers that share `rope`."""
        if rope not in self._tables:
            graph, prefix = self.graph, f"rotary.{len(self._tables)}"
            tables = rope.tables(self.sizes.context, self.sizes.padded_head // 2)
            written = [graph.weight(f"{prefix}.{name}", table) for name, table in tables]
            if rope.long_after:
                rows = self._long_rope_rows(rope.long_after)
                written = [graph.op("Slice", table, *rows) for table in written]
            self._tables[rope] = written
        return self._tables[rope]

    def _long_rope_rows(self, long_after: int) -> tuple[str, str]:
        """The start and end of the rows that this pass needs, in a table of short-context rows and then long ones."""
        graph, self.long_rope_after = self.graph, long_after
        reach = graph.op("Add", graph.op("ReduceMax", self.positions, keepdims=0), graph.constant(1))
        is_long = graph.op("Cast", graph.op("Greater", reach, graph.constant(long_after)), to=TensorProto.INT64)
        # An input with a default. A program sets it to 1 while it reads the start of a long sequence in chunks.
        forced = graph.constant(0, name=graph.input(USE_LONG_ROPE, np.int64, []))
        start = graph.op("Mul", graph.op("Max", is_long, forced), graph.constant([long_after]))
        count = graph.op("Max", reach, graph.op("Cast", self._total_length, to=TensorProto.INT64))
        return start, graph.op("Add", start, count)
