"""Whisper: BART's layers with the norms first, and two convolutions that turn log-mel features into the source."""

from typing import ClassVar

import numpy as np

from playground.convert.architectures.bart import Bart
from playground.convert.architectures.encoder_decoder import past_length, positions
from playground.convert.graph.builder import GraphBuilder
from playground.convert.parts.layers import Layers, Projection
from playground.convert.weights.checkpoint import Checkpoint


class Whisper(Bart):
    defaults: ClassVar = {
        "tie_word_embeddings": True,
        "num_mel_bins": 80,
        "max_source_positions": 1500,
        "max_target_positions": 448,
    }
    context_option: ClassVar = "max_target_positions"
    norms_first: ClassVar = True
    keys_have_bias: ClassVar = False

    def embed(self, net: Layers, weights: Checkpoint) -> tuple[str, str, Projection]:
        graph, size = net.graph, self.sizes
        modules = ["decoder.embed_tokens", "proj_out"]
        if self.is_tied:
            tables = weights.tied_tables(modules, size.vocab, size.hidden)
        else:
            tables = [weights.matrix(module, size.vocab, size.hidden) for module in modules]
        tokens, head = net.embed(modules[0], *tables)
        table = self._position_table(graph, weights, "decoder", size.context)
        tokens = graph.op("Add", tokens, graph.op("Gather", table, positions(graph, net.ids, past_length(graph))))
        return self._embed_audio(net.encoder.graph, weights), tokens, head

    def _embed_audio(self, graph: GraphBuilder, weights: Checkpoint) -> str:
        bins, length, hidden = (
            self.config.size("num_mel_bins"),
            self.config.size("max_source_positions"),
            self.sizes.hidden,
        )
        x = graph.input("input_features", np.float32, [1, bins, 2 * length])
        for module, channels, stride in (("encoder.conv1", bins, 1), ("encoder.conv2", hidden, 2)):
            kernel = graph.weight(f"{module}.weight", weights.tensor(f"{module}.weight", hidden, channels, 3))
            bias = graph.weight(f"{module}.bias", weights.vector(f"{module}.bias", hidden))
            x = graph.op("Gelu", graph.op("Conv", x, kernel, bias, pads=[1, 1], strides=[stride]))
        table = self._position_table(graph, weights, "encoder", length)
        return graph.op("Add", graph.op("Transpose", x, perm=[0, 2, 1]), table)

    def _position_table(self, graph: GraphBuilder, weights: Checkpoint, side: str, rows: int) -> str:
        module = f"{side}.embed_positions"
        return graph.weight(f"{module}.weight", weights.matrix(module, rows, self.sizes.hidden))


ARCHITECTURE = Whisper
