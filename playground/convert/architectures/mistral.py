"""Mistral: Llama with a sliding window in every layer."""

from playground.convert.architectures.llama import Llama
from playground.convert.architectures.windows import layer_windows


class Mistral(Llama):
    default_context = 131_072

    def windows(self) -> list[int]:
        return layer_windows(self.config, self.sizes, self.config.options.get("sliding_window", 4096), lambda _: True)


ARCHITECTURE = Mistral
