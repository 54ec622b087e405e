"""Qwen2 and Qwen2.5: Llama with biases on the queries, keys and values, and an optional window in the later layers."""

from typing import ClassVar

from playground.convert.architectures.llama import Llama
from playground.convert.parts.config import layer_windows


class Qwen2(Llama):
    defaults: ClassVar = {"max_position_embeddings": 32_768, "sliding_window": 4096}

    def read_windows(self) -> list[int]:
        config = self.config
        window = config.get("sliding_window") if config.get("use_sliding_window") else None
        return layer_windows(config, self.sizes, window, lambda layer: layer >= config.number("max_window_layers", 28))

    def has_bias(self, module: str) -> bool:
        return module.endswith(("q_proj", "k_proj", "v_proj"))


ARCHITECTURE = Qwen2
