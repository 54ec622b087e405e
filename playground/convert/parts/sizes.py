"""A decoder's dimensions, and the layout of an attention head in the graph."""

import math
from dataclasses import dataclass

import numpy as np

from playground.convert.parts.config import Config
from playground.convert.weights.source import Weights


@dataclass(frozen=True)
class Sizes:
    layers: int
    hidden: int
    heads: int
    kv_heads: int
    head: int
    vocab: int
    context: int
    rotated: int = 0
    """How many of each head's features the rotary embedding turns. They are the first ones."""

    @property
    def padded_head(self) -> int:
        """GroupQueryAttention wants a multiple of 16. Zeros added to each head change no dot product."""
        return math.ceil(self.head / 16) * 16

    def pad_heads(self, weights: Weights) -> Weights:
        """Lay out the heads along the first axis as GroupQueryAttention needs them.

        It rotates feature i of a padded head with feature i + padded_head / 2. So each half starts with half of the
        rotated features, and goes on with half of the others and then zeros. Queries and keys are rearranged alike,
        which changes no dot product.
        """
        if self.padded_head == self.head and self.rotated in (0, self.head):
            return weights
        parts = 1 if self.head % 2 else 2
        heads = weights.reshape(-1, self.head, weights[0].size)
        pieces = [
            piece.reshape(len(heads), parts, piece.shape[1] // parts, heads.shape[2])
            for piece in np.split(heads, [self.rotated], axis=1)
        ]
        zeros = np.zeros((len(heads), parts, (self.padded_head - self.head) // parts, heads.shape[2]), np.float32)
        return np.concatenate([*pieces, zeros], axis=2).reshape(-1, *weights.shape[1:])


def head_size(config: Config, hidden: int, heads_option: str) -> int:
    """The hidden size divided among the heads."""
    heads = config.size(heads_option)
    if hidden % heads:
        config.refuse(heads_option, f"It must divide the hidden size, {hidden}.")
    return hidden // heads
