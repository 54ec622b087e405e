"""Mistral: Llama with a sliding window in every layer."""

from typing import ClassVar

from playground.convert.architectures.llama import Llama
from playground.convert.parts.config import layer_windows


class Mistral(Llama):
    defaults: ClassVar = {"max_position_embeddings": 131_072, "sliding_window": 4096}

    def read_windows(self) -> list[int]:
        return layer_windows(self.config, self.sizes, self.config.get("sliding_window"), lambda _: True)


ARCHITECTURE = Mistral
