"""Llama: RMSNorm, rotary positions, grouped queries and a gated MLP. Most other families override a part of it."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from playground.convert.architectures.base import Architecture
from playground.convert.parts.config import NO_WINDOW, Sizes, head_size, layer_windows
from playground.convert.parts.layers import Layers, Norm, Projection, read_activation
from playground.convert.parts.rope import Rope, read_rope, rotated_size
from playground.convert.weights.checkpoint import Checkpoint
from playground.convert.weights.source import Weights


class Llama(Architecture):
    defaults: ClassVar[Mapping[str, Any]] = {"max_position_embeddings": 2048}
    activation_option = "hidden_act"
    has_qk_norm = False
    """Whether each head's queries and keys go through RMSNorm."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        self.activation = read_activation(self.config, self.activation_option, "silu")
        self.epsilon = self.config.number("rms_norm_eps", 1e-6)
        self.attention_scale = self.sizes.head**-0.5
        self.attention_softcap = 0.0
        self.windows = self.read_windows()
        self.ropes = self.read_ropes()

    def read_sizes(self) -> Sizes:
        config = self.config
        hidden, heads = config.size("hidden_size"), config.size("num_attention_heads")
        kv_heads = config.size("num_key_value_heads", heads)
        if heads % kv_heads:
            config.refuse("num_key_value_heads", f"It must divide num_attention_heads, {heads}.")
        head = config.size("head_dim") if config.get("head_dim") else head_size(config, hidden, "num_attention_heads")
        return Sizes(
            layers=config.size("num_hidden_layers"),
            hidden=hidden,
            heads=heads,
            kv_heads=kv_heads,
            head=head,
            vocab=config.size("vocab_size"),
            context=config.size("max_position_embeddings", self.defaults["max_position_embeddings"]),
            rotated=rotated_size(config, head, partial="partial_rotary_factor" in self.own_options),
        )

    def mlp_width(self) -> int:
        return 3 * self.config.size("intermediate_size")

    def read_windows(self) -> list[int]:
        """How many tokens each layer's attention sees, the present one included."""
        windows = layer_windows(self.config, self.sizes, self.config.get("sliding_window"), lambda _: True)
        if set(windows) != {NO_WINDOW}:
            way_out = 'Llama has no window: remove the option, or set model_type to "mistral".'
            self.config.refuse("sliding_window", way_out)
        return windows

    def read_ropes(self) -> Sequence[Rope | None]:
        """Each layer's rotary embedding, or None for a layer that has none."""
        return [read_rope(self.config, self.sizes)] * self.sizes.layers

    def build(self, net: Layers, weights: Checkpoint) -> tuple[Norm, Projection]:
        x, head = self.embed(net, weights)
        next_norm = self.norm(net, weights, "layers.0.input_layernorm")
        normed = next_norm(net.graph, x)
        for layer in range(self.sizes.layers):
            x, update = self.block(net, weights, layer, x, normed)
            is_last = layer + 1 == self.sizes.layers
            next_norm = self.norm(net, weights, "norm" if is_last else f"layers.{layer + 1}.input_layernorm")
            normed, x = net.end_layer(layer, x, update, next_norm)
        return next_norm, head

    def embed(self, net: Layers, weights: Checkpoint) -> tuple[str, Projection]:
        tables = weights.embedding_and_head("embed_tokens", self.sizes.vocab, self.sizes.hidden, tied=self.is_tied)
        return net.embed("embed_tokens", *tables)

    def block(self, net: Layers, weights: Checkpoint, layer: int, x: str, normed: str) -> tuple[str, str]:
        """One layer. Returns the residual stream after attention, and the MLP's update, which is not yet added."""
        update = self.attention(net, weights, layer, normed)
        norm = self.norm(net, weights, f"layers.{layer}.post_attention_layernorm")
        normed, x = norm.after_adding(net.graph, x, update)
        return x, self.mlp(net, weights, f"layers.{layer}.mlp", normed)

    def norm(self, net: Layers, weights: Checkpoint, module: str) -> Norm:
        scale = self.norm_scale(weights, module, self.sizes.hidden)
        return Norm(self.epsilon, net.graph.weight(f"{module}.weight", scale))

    def norm_scale(self, weights: Checkpoint, module: str, size: int) -> Weights:
        return weights.vector(f"{module}.weight", size)

    def has_bias(self, module: str) -> bool:
        return bool(self.config.get("mlp_bias" if ".mlp." in module else "attention_bias"))

    def attention(self, net: Layers, weights: Checkpoint, layer: int, x: str) -> str:
        size, module = self.sizes, f"layers.{layer}.self_attn"
        heads = {"q_proj": size.heads, "k_proj": size.kv_heads, "v_proj": size.kv_heads}
        widths = {name: count * size.head for name, count in heads.items()}
        packed = self.read_packed(weights, module, "qkv_proj", widths)
        qkv = [net.linear(f"{module}.qkv_proj", x, *map(size.pad_heads, packed))]
        if self.has_qk_norm:
            scales = [self.norm_scale(weights, f"{module}.{name}", size.head) for name in ("q_norm", "k_norm")]
            qkv = net.norm_queries_and_keys(module, qkv[0], scales, self.epsilon)
        rope, window = self.ropes[layer], self.windows[layer]
        attended = net.attention(layer, qkv, self.attention_scale, rope, window, self.attention_softcap)
        matrix, *bias = self.read_linear(weights, f"{module}.o_proj", size.hidden, size.heads * size.head)
        return net.linear(f"{module}.o_proj", attended, size.pad_heads(matrix.T).T, *bias)

    def mlp(self, net: Layers, weights: Checkpoint, module: str, x: str) -> str:
        inner = self.config.size("intermediate_size")
        packed = self.read_packed(weights, module, "gate_up_proj", {"gate_proj": inner, "up_proj": inner})
        both = net.linear(f"{module}.gate_up_proj", x, *packed)
        gate, up = net.graph.ops("Split", [both], [None, None], axis=-1, num_outputs=2)
        x = net.graph.op("Mul", self.activation(net.graph, gate), up)
        down = f"{module}.down_proj"
        return net.linear(down, x, *self.read_linear(weights, down, self.sizes.hidden, inner))

    def read_linear(self, weights: Checkpoint, module: str, outputs: int, inputs: int) -> list[Weights]:
        return weights.linear(module, outputs, inputs, bias=self.has_bias(module))

    def read_packed(self, weights: Checkpoint, module: str, packed: str, outputs: dict[str, int]) -> list[Weights]:
        """Linear layers that read the same input, stacked into one called `packed`. `outputs` has their widths."""
        hidden = self.sizes.hidden
        parts = [self.read_linear(weights, f"{module}.{name}", rows, hidden) for name, rows in outputs.items()]
        return [np.concatenate(kind) for kind in zip(*parts, strict=True)]


ARCHITECTURE = Llama
