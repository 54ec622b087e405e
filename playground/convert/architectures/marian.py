"""Marian, which the OPUS-MT translators use: BART with sinusoidal positions, and no norm on the embeddings."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from playground.convert.architectures.bart import Bart
from playground.convert.graph.builder import GraphBuilder
from playground.convert.weights.checkpoint import Checkpoint
from playground.convert.weights.source import Weights


class Marian(Bart):
    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        if self.config.size("decoder_vocab_size", self.sizes.vocab) != self.sizes.vocab:
            self.config.refuse("decoder_vocab_size", "Use a model whose two languages share one vocabulary.")

    def position_table(self, weights: Checkpoint, module: str) -> Weights:
        rows, width = self.sizes.context, self.sizes.hidden
        if weights.has(module):
            return weights.matrix(module, rows, width)
        angles = np.arange(rows)[:, None] / 10_000 ** (np.arange(0, width, 2) / width)
        return np.hstack([np.sin(angles), np.cos(angles[:, : width // 2])]).astype(np.float32)

    def norm_embedding(self, graph: GraphBuilder, weights: Checkpoint, side: str, x: str) -> str:
        return x


ARCHITECTURE = Marian
