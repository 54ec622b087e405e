"""Llama: RMSNorm, rotary positions, grouped queries and a gated MLP. Most other families override a part of it."""

import numpy as np

from playground.convert.architectures.base import Architecture
from playground.convert.architectures.layers import Layers, Norm, Projection, Sizes, head_size
from playground.convert.architectures.rope import rotary_tables
from playground.convert.architectures.windows import NO_WINDOW, layer_windows
from playground.convert.weights.checkpoint import Checkpoint
from playground.convert.weights.source import Weights


class Llama(Architecture):
    default_context = 2048
    default_head_size: int | None = None
    """None divides the hidden size among the heads."""

    def read_sizes(self) -> Sizes:
        config = self.config
        hidden, heads = config.size("hidden_size"), config.size("num_attention_heads")
        kv_heads = config.size("num_key_value_heads", heads)
        if heads % kv_heads:
            config.refuse("num_key_value_heads", f"It must divide num_attention_heads, {heads}.")
        head = config.get("head_dim") or self.default_head_size or head_size(config, hidden, "num_attention_heads")
        if config.size("head_dim", head) % 2:
            config.refuse("head_dim", "Rotary embeddings need an even head size.")
        return Sizes(
            layers=config.size("num_hidden_layers"),
            hidden=hidden,
            heads=heads,
            kv_heads=kv_heads,
            head=head,
            vocab=config.size("vocab_size"),
            context=config.size("max_position_embeddings", self.default_context),
        )

    def mlp_width(self) -> int:
        return 3 * self.config.size("intermediate_size")

    def windows(self) -> list[int]:
        """How many tokens each layer's attention sees, the present one included."""
        windows = layer_windows(self.config, self.sizes, self.config.get("sliding_window"), lambda _: True)
        if set(windows) != {NO_WINDOW}:
            way_out = 'Llama has no window: remove the option, or set model_type to "mistral".'
            self.config.refuse("sliding_window", way_out)
        return windows

    def build(self, net: Layers, weights: Checkpoint) -> tuple[Norm, Projection]:
        graph, size = net.graph, self.sizes
        windows = self.windows()
        padding = ((0, 0), (0, (size.padded_head - size.head) // 2))
        tables = zip(("cos", "sin"), rotary_tables(self.config, size.head, size.context), strict=True)
        rotary = tuple(graph.weight(f"rotary.{name}", np.pad(table, padding)) for name, table in tables)
        tied = self.config.get("tie_word_embeddings", False)
        module = "embed_tokens"
        x, head = net.embed(module, *weights.embedding_and_head(module, size.vocab, size.hidden, tied=tied))
        next_norm = self.norm(net, weights, "layers.0.input_layernorm")
        normed = next_norm(graph, x)
        for layer, window in enumerate(windows):
            module = f"layers.{layer}"
            qkv = self.queries_keys_values(net, weights, f"{module}.self_attn", normed)
            attended = net.attention(layer, qkv, size.head**-0.5, rotary, window)
            update = self.attention_output(net, weights, f"{module}.self_attn.o_proj", attended)
            norm = self.norm(net, weights, f"{module}.post_attention_layernorm")
            normed, x = norm.after_adding(graph, x, update, None, None)
            update = self.mlp(net, weights, f"{module}.mlp", normed)
            is_last = layer + 1 == size.layers
            next_norm = self.norm(net, weights, "norm" if is_last else f"layers.{layer + 1}.input_layernorm")
            normed, x = net.end_layer(layer, x, update, next_norm)
        return next_norm, head

    def norm(self, net: Layers, weights: Checkpoint, module: str) -> Norm:
        scale = net.graph.weight(f"{module}.weight", weights.vector(f"{module}.weight", self.sizes.hidden))
        return Norm(self.config.number("rms_norm_eps", 1e-6), scale)

    def has_bias(self, module: str) -> bool:
        return bool(self.config.get("mlp_bias" if ".mlp." in module else "attention_bias"))

    def queries_keys_values(self, net: Layers, weights: Checkpoint, module: str, x: str) -> list[str]:
        """The three as one packed value, or one value each."""
        size = self.sizes
        heads = {"q_proj": size.heads, "k_proj": size.kv_heads, "v_proj": size.kv_heads}
        packed = self.read_packed(weights, module, {name: count * size.head for name, count in heads.items()})
        return [net.linear(f"{module}.qkv_proj", x, *map(size.pad_heads, packed))]

    def attention_output(self, net: Layers, weights: Checkpoint, module: str, x: str) -> str:
        size = self.sizes
        matrix, *bias = self.read_linear(weights, module, size.hidden, size.heads * size.head)
        return net.linear(module, x, size.pad_heads(matrix.T).T, *bias)

    def mlp(self, net: Layers, weights: Checkpoint, module: str, x: str) -> str:
        inner = self.config.size("intermediate_size")
        packed = self.read_packed(weights, module, {"gate_proj": inner, "up_proj": inner})
        both = net.linear(f"{module}.gate_up_proj", x, *packed)
        gate, up = net.graph.ops("Split", [both], [None, None], axis=-1, num_outputs=2)
        x = net.graph.op("Mul", net.activation(self.config, "hidden_act", "silu", gate), up)
        down = f"{module}.down_proj"
        return net.linear(down, x, *self.read_linear(weights, down, self.sizes.hidden, inner))

    def read_linear(self, weights: Checkpoint, module: str, outputs: int, inputs: int) -> list[Weights]:
        """A linear layer's matrix, then its bias if it has one."""
        matrix = weights.matrix(module, outputs, inputs)
        return [matrix, weights.vector(f"{module}.bias", outputs)] if self.has_bias(module) else [matrix]

    def read_packed(self, weights: Checkpoint, module: str, outputs: dict[str, int]) -> list[Weights]:
        """Several linear layers that read the same input, stacked into one. `outputs` gives each one's width."""
        hidden = self.sizes.hidden
        parts = [self.read_linear(weights, f"{module}.{name}", rows, hidden) for name, rows in outputs.items()]
        return [np.concatenate(kind) for kind in zip(*parts, strict=True)]


ARCHITECTURE = Llama
