"""BART: learnt positions, biases, and LayerNorm after each part. Marian and Whisper have the same layers."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from playground.convert.architectures.encoder_decoder import Attention, EncoderDecoder, past_length, positions
from playground.convert.graph.builder import GraphBuilder
from playground.convert.names import HIDDEN, RESIDUAL
from playground.convert.parts.config import Sizes, head_size
from playground.convert.parts.layers import Layers, Network, Norm, Projection, read_activation
from playground.convert.weights.checkpoint import Checkpoint
from playground.convert.weights.source import Weights

# BART's table of positions starts with two rows that no token uses.
_UNUSED_POSITIONS = 2


class Bart(EncoderDecoder):
    defaults: ClassVar[Mapping[str, Any]] = {"tie_word_embeddings": True, "max_position_embeddings": 1024}
    unused_modules: ClassVar = ("encoder.version", "decoder.version")
    context_option: ClassVar[str] = "max_position_embeddings"
    norms_first: ClassVar[bool] = False
    """Each part reads a normalised copy of the residual stream, and each side ends in a norm."""
    keys_have_bias: ClassVar[bool] = True

    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        self._activation = read_activation(self.config, "activation_function", "gelu")
        self._attention: dict[str, Attention] = {}
        for side in ("encoder", "decoder"):
            head = head_size(self.config, self.sizes.hidden, f"{side}_attention_heads")
            self._attention[side] = Attention(self.sizes.hidden // head, head, scale=head**-0.5)

    def read_sizes(self) -> Sizes:
        heads, context = "decoder_attention_heads", self.config.size(self.context_option)
        return Sizes.read(self.config, layers="decoder_layers", hidden="d_model", heads=heads, context=context)

    @property
    def encoder_layers(self) -> int:
        return self.config.size("encoder_layers")

    def mlp_width(self) -> int:
        return 2 * self.config.size("decoder_ffn_dim")

    def build_both(self, net: Layers, weights: Checkpoint) -> tuple[Norm | None, Projection]:
        source, tokens, head = self.embed(net, weights)
        return self._decoder(net, weights, tokens, self._encoder(net.encoder, weights, source)), head

    def embed(self, net: Layers, weights: Checkpoint) -> tuple[str, str, Projection]:
        """The input of the encoder's first layer and of the decoder's, and the LM head."""
        source, tokens, head = self.embed_text(net, weights)
        if weights.has("final_logits_bias"):
            bias = weights.tensor("final_logits_bias", 1, self.sizes.vocab)[0]
            head = replace(head, bias=net.graph.weight("final_logits_bias", bias))
        encoder = net.encoder.graph
        source = self.add_positions(encoder, weights, "encoder", source, encoder.constant(0))
        return source, self.add_positions(net.graph, weights, "decoder", tokens, past_length(net.graph)), head

    def add_positions(self, graph: GraphBuilder, weights: Checkpoint, side: str, x: str, start: str) -> str:
        if self.config.get("scale_embedding"):
            x = graph.op("Mul", x, graph.constant(self.sizes.hidden**0.5, np.float32))
        module = f"{side}.embed_positions"
        table = graph.weight(f"{module}.weight", self.position_table(weights, module))
        x = graph.op("Add", x, graph.op("Gather", table, positions(graph, "input_ids", start)))
        return self.norm_embedding(graph, weights, side, x)

    def position_table(self, weights: Checkpoint, module: str) -> Weights:
        return weights.matrix(module, _UNUSED_POSITIONS + self.sizes.context, self.sizes.hidden)[_UNUSED_POSITIONS:]

    def norm_embedding(self, graph: GraphBuilder, weights: Checkpoint, side: str, x: str) -> str:
        return self.layer_norm(graph, weights, f"{side}.layernorm_embedding")(graph, x)

    def _encoder(self, net: Network, weights: Checkpoint, x: str) -> str:
        graph, attention = net.graph, self._attention["encoder"]
        for layer in range(self.encoder_layers):
            module = f"encoder.layers.{layer}"
            x = self._attend(net, weights, f"{module}.self_attn", x, "qkv", partial(attention.over_source, graph))
            x = self._mlp(net, weights, module, x, self.config.size("encoder_ffn_dim"))
        return self.layer_norm(graph, weights, "encoder.layer_norm")(graph, x) if self.norms_first else x

    def _decoder(self, net: Layers, weights: Checkpoint, x: str, source: str) -> Norm | None:
        graph, attention = net.graph, self._attention["decoder"]
        for layer in range(self.sizes.layers):
            module = f"decoder.layers.{layer}"
            x = self._attend(net, weights, f"{module}.self_attn", x, "qkv", partial(attention.over_past, graph, layer))
            kv = [self._project(net.encoder, weights, f"{module}.encoder_attn", source, kind) for kind in "kv"]
            across = partial(attention.across, net.encoder.graph, graph, layer, kv=kv)
            x = self._attend(net, weights, f"{module}.encoder_attn", x, "q", across)
            x = self._mlp(net, weights, module, x, self.config.size("decoder_ffn_dim"), f"{RESIDUAL}.{layer}")
        if not self.norms_first:
            graph.op("Identity", x, name=HIDDEN)
            return None
        norm = self.layer_norm(graph, weights, "decoder.layer_norm")
        norm(graph, x, HIDDEN)
        return norm

    def _attend(
        self, net: Network, weights: Checkpoint, module: str, x: str, kinds: str, attend: Callable[[str], str]
    ) -> str:
        def update(x: str) -> str:
            mixed, hidden = attend(self._project(net, weights, module, x, kinds)), self.sizes.hidden
            return net.linear(
                f"{module}.out_proj", mixed, *weights.linear(f"{module}.out_proj", hidden, hidden, bias=True)
            )

        return self._add(net.graph, self.layer_norm(net.graph, weights, f"{module}_layer_norm"), x, update)

    def _mlp(self, net: Network, weights: Checkpoint, module: str, x: str, inner: int, name: str = "") -> str:
        def update(x: str) -> str:
            x = net.linear(f"{module}.fc1", x, *weights.linear(f"{module}.fc1", inner, self.sizes.hidden, bias=True))
            x = self._activation(net.graph, x)
            return net.linear(f"{module}.fc2", x, *weights.linear(f"{module}.fc2", self.sizes.hidden, inner, bias=True))

        return self._add(net.graph, self.layer_norm(net.graph, weights, f"{module}.final_layer_norm"), x, update, name)

    def _add(self, graph: GraphBuilder, norm: Norm, x: str, update: Callable[[str], str], name: str = "") -> str:
        """The residual stream after one part of a layer."""
        if self.norms_first:
            return graph.op("Add", x, update(norm(graph, x)), name=name)
        return norm(graph, graph.op("Add", x, update(x)), name)

    def _project(self, net: Network, weights: Checkpoint, module: str, x: str, kinds: str) -> str:
        """Some of the queries, keys and values, side by side."""
        hidden = self.sizes.hidden
        matrices, biases = [], []
        for kind in kinds:
            has_bias = kind != "k" or self.keys_have_bias
            matrix, *bias = weights.linear(f"{module}.{kind}_proj", hidden, hidden, bias=has_bias)
            matrices.append(matrix)
            biases += bias or [np.zeros(hidden, np.float32)]
        return net.linear(f"{module}.{kinds}_proj", x, np.concatenate(matrices), np.concatenate(biases))


ARCHITECTURE = Bart
