"""An encoder-decoder's three kinds of attention: over the source, over the decoder's own tokens, and between them.

The encoder's graph reads one source, with no padding, and also gives each decoder layer's keys and values for it. The
decoder's graph takes those as they are, for any number of rows, so neither a first pass nor a beam repeats that work.
"""

from dataclasses import dataclass

import numpy as np

from playground.convert.graph.builder import CONTRIB, GraphBuilder

_KINDS = ("key", "value")


@dataclass(frozen=True)
class Attention:
    heads: int
    head: int
    scale: float

    def over_source(self, encoder: GraphBuilder, qkv: str, bias: str = "") -> str:
        """`qkv` is the queries, keys and values side by side. `bias` is [1, heads, queries, keys]."""
        return self._attend(encoder, [*_split(encoder, qkv), "", "", bias], [None])

    def over_past(self, decoder: GraphBuilder, layer: int, qkv: str, bias: str = "") -> str:
        past, present = (
            [f"{side}.{layer}.decoder.{kind}" for kind in _KINDS] for side in ("past_key_values", "present")
        )
        for taken, given in zip(past, present, strict=True):
            decoder.input(taken, np.float32, ["batch_size", self.heads, "past_sequence_length", self.head])
            decoder.output(given, np.float32, ["batch_size", self.heads, "total_sequence_length", self.head])
        return self._attend(decoder, [*_split(decoder, qkv), "", "", bias, *past], [None, *present], unidirectional=1)

    def across(self, encoder: GraphBuilder, decoder: GraphBuilder, layer: int, query: str, kv: list[str]) -> str:
        """`query` is a value of the decoder's graph, and `kv` are the source's keys and values in the encoder's."""
        shape: list[int | str] = [1, self.heads, "source_length", self.head]
        cache = []
        for kind, values in zip(_KINDS, kv, strict=True):
            heads = encoder.op("Reshape", values, encoder.constant([1, -1, self.heads, self.head]))
            given = encoder.op("Transpose", heads, perm=[0, 2, 1, 3], name=f"present.{layer}.encoder.{kind}")
            encoder.output(given, np.float32, shape)
            cache.append(decoder.input(f"past_key_values.{layer}.encoder.{kind}", np.float32, shape))
        # Every row reads the same source, so all their queries are run as one row.
        one_row = decoder.op("Reshape", query, decoder.constant([1, -1, self.heads * self.head]))
        return decoder.op("Reshape", self._attend(decoder, [one_row, *cache], [None]), decoder.op("Shape", query))

    def _attend(self, graph: GraphBuilder, inputs: list[str], outputs: list[str | None], **attributes: int) -> str:
        return graph.ops(
            "MultiHeadAttention", inputs, outputs, domain=CONTRIB, num_heads=self.heads, scale=self.scale, **attributes
        )[0]


def positions(graph: GraphBuilder, ids: str, start: str) -> str:
    """The position of each of `ids`, counted from the scalar `start`."""
    count = graph.op("Squeeze", graph.op("Shape", ids, start=1))
    return graph.op("Range", start, graph.op("Add", start, count), graph.constant(1))


def past_length(decoder: GraphBuilder) -> str:
    """A scalar: how many tokens the decoder's KV cache holds."""
    return decoder.op("Squeeze", decoder.op("Shape", "past_key_values.0.decoder.key", start=2, end=3))


def _split(graph: GraphBuilder, qkv: str) -> list[str]:
    return graph.ops("Split", [qkv], [None] * 3, axis=-1, num_outputs=3)
