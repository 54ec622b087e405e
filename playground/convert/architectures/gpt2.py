"""GPT-2: learnt positions, LayerNorm, and linear layers that are stored transposed."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

from playground.convert.architectures.base import Architecture
from playground.convert.parts.config import Sizes
from playground.convert.parts.layers import Layers, Norm, Projection, read_activation
from playground.convert.weights.checkpoint import Checkpoint
from playground.convert.weights.source import Weights

# transformers reads GPT-2's sizes under Llama's names too, and lets those win.
_SPELLINGS = {
    "hidden_size": "n_embd",
    "max_position_embeddings": "n_positions",
    "num_attention_heads": "n_head",
    "num_hidden_layers": "n_layer",
}


class GPT2(Architecture):
    defaults: ClassVar = {"tie_word_embeddings": True}

    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__({**options, **{own: options[other] for other, own in _SPELLINGS.items() if other in options}})
        self._activation = read_activation(self.config, "activation_function", "gelu_new")

    def read_sizes(self) -> Sizes:
        context = self.config.size("n_positions", 1024)
        return Sizes.read(self.config, layers="n_layer", hidden="n_embd", heads="n_head", context=context)

    def mlp_width(self) -> int:
        return 2 * self._inner_size()

    def build(self, net: Layers, weights: Checkpoint) -> tuple[Norm, Projection]:
        graph, size = net.graph, self.sizes
        norm = partial(self.layer_norm, graph, weights, epsilon=self.config.number("layer_norm_epsilon", 1e-5))
        tied = self.config.get("tie_word_embeddings", True)
        tokens, head = net.embed("wte", *weights.embedding_and_head("wte", size.vocab, size.hidden, tied=tied))
        wpe = graph.weight("wpe.weight", weights.matrix("wpe", size.context, size.hidden))
        x = graph.op("Add", tokens, graph.op("Gather", wpe, net.positions))
        next_norm = norm("h.0.ln_1")
        normed = next_norm(graph, x)
        for layer in range(size.layers):
            update = self._attention(net, weights, layer, normed)
            normed, x = norm(f"h.{layer}.ln_2").after_adding(graph, x, update)
            update = self._mlp(net, weights, f"h.{layer}.mlp", normed)
            next_norm = norm(f"h.{layer + 1}.ln_1" if layer + 1 < size.layers else "ln_f")
            normed, x = net.end_layer(layer, x, update, next_norm)
        return next_norm, head

    def _inner_size(self) -> int:
        return self.config.size("n_inner", 4 * self.sizes.hidden)

    def _attention(self, net: Layers, weights: Checkpoint, layer: int, x: str) -> str:
        size, module = self.sizes, f"h.{layer}.attn"
        matrix, bias = _conv1d(weights, f"{module}.c_attn", 3 * size.hidden, size.hidden)
        qkv = net.linear(f"{module}.c_attn", x, size.pad_heads(matrix), size.pad_heads(bias))
        scale = size.head**-0.5 if self.config.get("scale_attn_weights", True) else 1.0
        if self.config.get("scale_attn_by_inverse_layer_idx"):
            scale /= layer + 1
        matrix, bias = _conv1d(weights, f"{module}.c_proj", size.hidden, size.hidden)
        return net.linear(f"{module}.c_proj", net.attention(layer, [qkv], scale), size.pad_heads(matrix.T).T, bias)

    def _mlp(self, net: Layers, weights: Checkpoint, module: str, x: str) -> str:
        hidden, inner = self.sizes.hidden, self._inner_size()
        x = net.linear(f"{module}.c_fc", x, *_conv1d(weights, f"{module}.c_fc", inner, hidden))
        x = self._activation(net.graph, x)
        return net.linear(f"{module}.c_proj", x, *_conv1d(weights, f"{module}.c_proj", hidden, inner))


def _conv1d(weights: Checkpoint, module: str, outputs: int, inputs: int) -> tuple[Weights, Weights]:
    return weights.matrix(module, outputs, inputs, transposed=True), weights.vector(f"{module}.bias", outputs)


ARCHITECTURE = GPT2
