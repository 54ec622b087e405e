"""Qwen2 and Qwen2.5: Llama with biases on the queries, keys and values, and an optional window in the later layers."""

from playground.convert.architectures.llama import Llama
from playground.convert.architectures.windows import layer_windows


class Qwen2(Llama):
    default_context = 32_768

    def windows(self) -> list[int]:
        config = self.config
        window = config.options.get("sliding_window", 4096) if config.get("use_sliding_window") else None
        return layer_windows(config, self.sizes, window, lambda layer: layer >= config.number("max_window_layers", 28))

    def has_bias(self, module: str) -> bool:
        return module.endswith(("q_proj", "k_proj", "v_proj"))


ARCHITECTURE = Qwen2
