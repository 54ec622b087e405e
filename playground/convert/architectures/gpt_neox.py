"""GPT-NeoX and Pythia: LayerNorm, rotation of a part of each head, and attention and the MLP side by side."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from playground.convert.architectures.base import Architecture
from playground.convert.parts.config import Config, Sizes
from playground.convert.parts.layers import Layers, Norm, Projection, read_activation
from playground.convert.parts.rope import read_rope, rotated_size
from playground.convert.weights.checkpoint import Checkpoint
from playground.convert.weights.source import Weights


class GPTNeoX(Architecture):
    defaults: ClassVar = {"use_parallel_residual": True, "attention_bias": True}
    own_options = frozenset({"partial_rotary_factor", "rotary_pct", "use_parallel_residual"})

    def __init__(self, options: Mapping[str, Any]) -> None:
        given = Config(options)
        rotary = {
            "partial_rotary_factor": _rotary_option(given, "rotary_pct", "partial_rotary_factor", 0.25),
            "rope_theta": _rotary_option(given, "rotary_emb_base", "rope_theta", 10_000),
        }
        super().__init__({**options, **rotary})
        self._rope = read_rope(self.config, self.sizes)
        self._activation = read_activation(self.config, "hidden_act", "gelu")

    def read_sizes(self) -> Sizes:
        heads, context = "num_attention_heads", self.config.size("max_position_embeddings", 2048)
        sizes = Sizes.read(self.config, layers="num_hidden_layers", hidden="hidden_size", heads=heads, context=context)
        return replace(sizes, rotated=rotated_size(self.config, sizes.head, partial=True))

    def mlp_width(self) -> int:
        return 2 * self.config.size("intermediate_size")

    def build(self, net: Layers, weights: Checkpoint) -> tuple[Norm, Projection]:
        graph, size = net.graph, self.sizes
        norm = partial(self.layer_norm, graph, weights, epsilon=self.config.number("layer_norm_eps", 1e-5))
        # Pythia's head adds about 1,000 to every likely token's logit, through a part that all of its rows share.
        x, head = net.embed(
            "embed_in",
            *weights.embedding_and_head("embed_in", size.vocab, size.hidden, tied=self.is_tied),
            centre_head=True,
        )
        next_norm = norm("layers.0.input_layernorm")
        normed = next_norm(graph, x)
        for layer in range(size.layers):
            update = self._attention(net, weights, layer, normed)
            mlp_norm, mlp = norm(f"layers.{layer}.post_attention_layernorm"), f"layers.{layer}.mlp"
            if self.config.get("use_parallel_residual"):
                update = graph.op("Add", self._mlp(net, weights, mlp, mlp_norm(graph, x)), update)
            else:
                normed, x = mlp_norm.after_adding(graph, x, update)
                update = self._mlp(net, weights, mlp, normed)
            next_norm = norm(f"layers.{layer + 1}.input_layernorm" if layer + 1 < size.layers else "final_layer_norm")
            normed, x = net.end_layer(layer, x, update, next_norm)
        return next_norm, head

    def _attention(self, net: Layers, weights: Checkpoint, layer: int, x: str) -> str:
        size, module, bias = self.sizes, f"layers.{layer}.attention", bool(self.config.get("attention_bias"))
        packed = weights.linear(f"{module}.query_key_value", 3 * size.hidden, size.hidden, bias=bias)
        qkv = net.linear(f"{module}.query_key_value", x, *(size.pad_heads(self._regrouped(part)) for part in packed))
        attended = net.attention(layer, [qkv], size.head**-0.5, self._rope)
        matrix, *rest = weights.linear(f"{module}.dense", size.hidden, size.hidden, bias=bias)
        return net.linear(f"{module}.dense", attended, size.pad_heads(matrix.T).T, *rest)

    def _regrouped(self, packed: Weights) -> Weights:
        """From each head's query, key and value in turn, to all the queries, then the keys, then the values."""
        return packed.reshape(self.sizes.heads, 3, self.sizes.head, -1).swapaxes(0, 1).reshape(packed.shape)

    def _mlp(self, net: Layers, weights: Checkpoint, module: str, x: str) -> str:
        hidden, inner = self.sizes.hidden, self.config.size("intermediate_size")
        up, down = f"{module}.dense_h_to_4h", f"{module}.dense_4h_to_h"
        x = self._activation(net.graph, net.linear(up, x, *weights.linear(up, inner, hidden, bias=True)))
        return net.linear(down, x, *weights.linear(down, hidden, inner, bias=True))


def _rotary_option(config: Config, own: str, usual: str, default: float) -> float:
    """transformers reads GPT-NeoX's `own` name for an option, and ignores the `usual` one outside rope_parameters."""
    value = config.section("rope_parameters").positive(usual, config.positive(own, default))
    if config.get(usual, value) != value:
        config.refuse(usual, f"GPT-NeoX takes it from {own}, which is {value:g}. Make the two agree.")
    return value


ARCHITECTURE = GPTNeoX
