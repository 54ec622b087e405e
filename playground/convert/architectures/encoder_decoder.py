"""What T5, BART, Marian and Whisper have in common."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from playground.convert.architectures.base import Architecture
from playground.convert.parts.layers import Layers, Norm, Projection
from playground.convert.weights.checkpoint import Checkpoint
from playground.errors import PlaygroundError

_DECODER_TABLE = "decoder.embed_tokens"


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
