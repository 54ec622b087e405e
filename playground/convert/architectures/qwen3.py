"""Qwen3: Qwen2 without its biases, and with each head's queries and keys normalised."""

from playground.convert.architectures.layers import Layers
from playground.convert.architectures.llama import Llama
from playground.convert.architectures.qwen2 import Qwen2
from playground.convert.weights.checkpoint import Checkpoint


class Qwen3(Qwen2):
    default_head_size = 128
    has_bias = Llama.has_bias

    def queries_keys_values(self, net: Layers, weights: Checkpoint, module: str, x: str) -> list[str]:
        (packed,) = super().queries_keys_values(net, weights, module, x)
        scales = [weights.vector(f"{module}.{name}.weight", self.sizes.head) for name in ("q_norm", "k_norm")]
        return net.norm_queries_and_keys(module, packed, scales, self.config.number("rms_norm_eps", 1e-6))


ARCHITECTURE = Qwen3
