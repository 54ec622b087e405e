"""What T5, BART, Marian and Whisper have in common.

The encoder's graph reads one source, with no padding, and also gives each decoder layer's keys and values for it. The
decoder's graph takes those as they are, for any number of rows, so neither a first pass nor a beam repeats that work.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from playground.convert.architectures.base import Architecture
from playground.convert.graph.builder import CONTRIB, GraphBuilder
from playground.convert.parts.layers import Layers, Norm, Projection
from playground.convert.weights.checkpoint import Checkpoint
from playground.errors import PlaygroundError

_KINDS = ("key", "value")
_DECODER_TABLE = "decoder.embed_tokens"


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


class EncoderDecoder(Architecture):
    """`sizes` are the decoder's."""

    has_encoder: ClassVar = True

    @property
    @abstractmethod
    def encoder_layers(self) -> int: ...

    @abstractmethod
    def build_both(self, net: Layers, weights: Checkpoint) -> tuple[Norm | None, Projection]:
        """As `build`, for `net.encoder` and then `net`."""

    def build(self, net: Layers, weights: Checkpoint) -> tuple[Norm | None, Projection]:
        for part, other in (("decoder", "encoder"), ("encoder", "decoder")):
            if weights.has(f"{other}.") and not weights.has(f"{part}."):
                raise PlaygroundError(
                    f"The checkpoint holds the {other} of an encoder-decoder, and no {part}. Load the whole model."
                )
        return self.build_both(net, weights)

    def estimate_parameters(self) -> int:
        size = self.sizes
        attention = 4 * size.heads * size.head
        added = size.layers * attention + self.encoder_layers * (attention + self.mlp_width())
        return super().estimate_parameters() + size.hidden * added

    def embed_text(self, net: Layers, weights: Checkpoint) -> tuple[str, str, Projection]:
        """The embeddings of the source's tokens and of the decoder's, and the LM head."""
        size, encoder = self.sizes, net.encoder.graph
        modules = ["shared", "encoder.embed_tokens", _DECODER_TABLE, *(["lm_head"] if self.is_tied else [])]
        _, source_table, table, *tied_head = weights.tied_tables(modules, size.vocab, size.hidden)
        head = tied_head[0] if tied_head else weights.matrix("lm_head", size.vocab, size.hidden)
        tokens, projection = net.embed(_DECODER_TABLE, table, head)
        name = "encoder.embed_tokens.weight"
        if source_table is table:
            encoder.alias(name, f"{_DECODER_TABLE}.weight", net.graph)
        else:
            encoder.weight(name, source_table)
        ids = encoder.input("input_ids", np.int64, [1, "source_length"])
        return encoder.op("Gather", name, ids), tokens, projection
