"""T5 and Flan-T5: RMSNorm before each part, no biases, and a learnt attention bias for each distance between tokens."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from playground.convert.architectures.encoder_decoder import Attention, EncoderDecoder, past_length, positions
from playground.convert.graph.builder import GraphBuilder
from playground.convert.parts.config import Config, Sizes
from playground.convert.parts.layers import Layers, Network, Norm, Projection, read_activation
from playground.convert.weights.checkpoint import Checkpoint


class T5(EncoderDecoder):
    defaults: ClassVar = {"tie_word_embeddings": True}
    # The first checkpoints store this table, which the model never reads.
    unused_modules: ClassVar = ("decoder.block.0.layer.1.EncDecAttention.relative_attention_bias",)

    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        config = self.config
        kind = str(config.get("feed_forward_proj", "relu"))
        self._is_gated = config.get("is_gated_act", kind.startswith("gated-"))
        option = "dense_act_fn" if config.get("dense_act_fn") else "feed_forward_proj"
        name = config.get("dense_act_fn", "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-"))
        self._activation = read_activation(Config({option: name}), option, "relu")
        self._attention = Attention(self.sizes.heads, self.sizes.head, scale=1.0)

    def read_sizes(self) -> Sizes:
        config = self.config
        heads = config.size("num_heads", 8)
        return Sizes(
            layers=config.size("num_decoder_layers", self.encoder_layers),
            hidden=config.size("d_model", 512),
            heads=heads,
            kv_heads=heads,
            head=config.size("d_kv", 64),
            vocab=config.size("vocab_size", 32128),
            context=config.size("n_positions", 2048),
        )

    @property
    def encoder_layers(self) -> int:
        return self.config.size("num_layers", 6)

    def mlp_width(self) -> int:
        return (3 if self._is_gated else 2) * self.config.size("d_ff", 2048)

    def build_both(self, net: Layers, weights: Checkpoint) -> tuple[Norm, Projection]:
        source, tokens, head = self.embed_text(net, weights)
        return self._decoder(net, weights, tokens, self._encoder(net.encoder, weights, source)), head

    def _encoder(self, net: Network, weights: Checkpoint, x: str) -> str:
        graph = net.graph
        bias = self._position_bias(graph, weights, "encoder", graph.constant(0))
        for layer in range(self.encoder_layers):
            own, mlp = (f"encoder.block.{layer}.layer.{part}" for part in range(2))
            normed = self._norm(graph, weights, f"{own}.layer_norm")(graph, x)
            qkv = self._project(net, weights, f"{own}.SelfAttention", normed, "qkv")
            update = self._output(net, weights, f"{own}.SelfAttention", self._attention.over_source(graph, qkv, bias))
            normed, x = self._norm(graph, weights, f"{mlp}.layer_norm").after_adding(graph, x, update)
            x = graph.op("Add", x, self._mlp(net, weights, f"{mlp}.DenseReluDense", normed))
        return self._norm(graph, weights, "encoder.final_layer_norm")(graph, x)

    def _decoder(self, net: Layers, weights: Checkpoint, x: str, source: str) -> Norm:
        graph, size = net.graph, self.sizes
        bias = self._position_bias(graph, weights, "decoder", past_length(graph))
        next_norm = self._norm(graph, weights, "decoder.block.0.layer.0.layer_norm")
        normed = next_norm(graph, x)
        for layer in range(size.layers):
            own, cross, mlp = (f"decoder.block.{layer}.layer.{part}" for part in range(3))
            module = f"{own}.SelfAttention"
            qkv = self._project(net, weights, module, normed, "qkv")
            update = self._output(net, weights, module, self._attention.over_past(graph, layer, qkv, bias))

            normed, x = self._norm(graph, weights, f"{cross}.layer_norm").after_adding(graph, x, update)
            module = f"{cross}.EncDecAttention"
            kv = [self._project(net.encoder, weights, module, source, kind) for kind in "kv"]
            query = self._project(net, weights, module, normed, "q")
            update = self._output(
                net, weights, module, self._attention.across(net.encoder.graph, graph, layer, query, kv)
            )

            normed, x = self._norm(graph, weights, f"{mlp}.layer_norm").after_adding(graph, x, update)
            update = self._mlp(net, weights, f"{mlp}.DenseReluDense", normed)
            if layer + 1 < size.layers:
                next_norm = self._norm(graph, weights, f"decoder.block.{layer + 1}.layer.0.layer_norm")
            else:
                # Before transformers 5, a tied LM head was what switched this scale on.
                scale = size.hidden**-0.5 if self.config.get("scale_decoder_outputs", self.is_tied) else 1.0
                next_norm = self._norm(graph, weights, "decoder.final_layer_norm", scale)
            normed, x = net.end_layer(layer, x, update, next_norm)
        return next_norm

    def _norm(self, graph: GraphBuilder, weights: Checkpoint, module: str, scale: float = 1.0) -> Norm:
        name = f"{module}.weight"
        scaled = weights.vector(name, self.sizes.hidden) * np.float32(scale)
        return Norm(self.config.number("layer_norm_epsilon", 1e-6), graph.weight(name, scaled))

    def _project(self, net: Network, weights: Checkpoint, module: str, x: str, kinds: str) -> str:
        """Some of the queries, keys and values, side by side."""
        size = self.sizes
        matrices = [weights.matrix(f"{module}.{kind}", size.heads * size.head, size.hidden) for kind in kinds]
        return net.linear(f"{module}.{kinds}", x, np.concatenate(matrices))

    def _output(self, net: Network, weights: Checkpoint, module: str, x: str) -> str:
        size = self.sizes
        return net.linear(f"{module}.o", x, weights.matrix(f"{module}.o", size.hidden, size.heads * size.head))

    def _mlp(self, net: Network, weights: Checkpoint, module: str, x: str) -> str:
        hidden, inner = self.sizes.hidden, self.config.size("d_ff", 2048)
        names = (f"{module}.wi_0", f"{module}.wi_1") if self._is_gated else (f"{module}.wi",)
        gate, *others = (net.linear(name, x, weights.matrix(name, inner, hidden)) for name in names)
        x = self._activation(net.graph, gate)
        if self._is_gated:
            x = net.graph.op("Mul", x, *others)
        return net.linear(f"{module}.wo", x, weights.matrix(f"{module}.wo", hidden, inner))

    def _position_bias(self, graph: GraphBuilder, weights: Checkpoint, side: str, start: str) -> str:
        """[1, heads, queries, keys], for queries from the position `start` on. All of a side's layers share it."""
        count = self.config.size("relative_attention_num_buckets", 32)
        farthest = self.config.size("relative_attention_max_distance", 128)
        module = f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias"
        buckets = _buckets(np.arange(-farthest, farthest + 1), count, farthest, looks_ahead=side == "encoder")
        by_offset = graph.weight(
            f"{module}.by_offset", weights.matrix(module, count, self.sizes.heads)[buckets].T[None]
        )
        queries, one = positions(graph, "input_ids", start), graph.constant(1)
        end = graph.op("Add", graph.op("ReduceMax", queries, keepdims=0), one)
        keys = graph.op("Range", graph.constant(0), end, one)
        offsets = graph.op("Sub", keys, graph.op("Unsqueeze", queries, graph.constant([1])))
        offsets = graph.op("Clip", offsets, graph.constant(-farthest), graph.constant(farthest))
        return graph.op("Gather", by_offset, graph.op("Add", offsets, graph.constant(farthest)), axis=2)


def _buckets(offsets: NDArray[np.int64], count: int, farthest: int, *, looks_ahead: bool) -> NDArray[np.int64]:
    """The bucket of each key's offset from its query. Near ones have one each; far ones share ever wider ones."""
    if looks_ahead:
        count //= 2
        return _buckets(-np.abs(offsets), count, farthest, looks_ahead=False) + count * (offsets > 0)
    distances, exact = np.maximum(-offsets, 0), count // 2
    # In float32, as the model was trained: a distance on the edge of a bucket could otherwise fall in the next.
    logs = np.log(np.maximum(distances, exact).astype(np.float32) / np.float32(exact), dtype=np.float64)
    far = exact + (logs.astype(np.float32) / math.log(farthest / exact) * (count - exact)).astype(np.int64)
    return np.where(distances < exact, distances, np.minimum(far, count - 1))


ARCHITECTURE = T5
