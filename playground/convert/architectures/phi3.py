"""Phi-3, Phi-3.5-mini and Phi-4: Llama with its projections stored packed, and rotation of a part of each head."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from playground.convert.architectures.llama import Llama
from playground.convert.parts.config import SLIDING, Config, layer_types, layer_windows
from playground.convert.parts.rope import Rope, read_rope, rope_option
from playground.convert.weights.checkpoint import Checkpoint
from playground.convert.weights.source import Weights


class Phi3(Llama):
    defaults: ClassVar[Mapping[str, Any]] = {
        "max_position_embeddings": 4096,
        "original_max_position_embeddings": 4096,
        "rms_norm_eps": 1e-5,
    }
    own_options = frozenset({"partial_rotary_factor"})
    stock_code = "modeling_phi3"

    def read_windows(self) -> list[int]:
        window = self.config.get("sliding_window")
        if window and set(layer_types(self.config, self.sizes, window, lambda _: True)) != {SLIDING}:
            self.config.refuse("layer_types", "Phi-3 has its window in every layer, or in none.")
        return layer_windows(self.config, self.sizes, window, lambda _: True)

    def read_ropes(self) -> Sequence[Rope | None]:
        config, name = self.config, rope_option(self.config)
        rope = config.section(name)
        # Phi-3's first releases called LongRoPE by these names.
        if rope.get("rope_type", rope.get("type")) in ("su", "yarn"):
            config = Config({**config.options, name: {**rope.options, "rope_type": "longrope"}})
        return [read_rope(config, self.sizes)] * self.sizes.layers

    def has_bias(self, module: str) -> bool:
        return False

    def read_packed(self, weights: Checkpoint, module: str, packed: str, outputs: dict[str, int]) -> list[Weights]:
        return self.read_linear(weights, f"{module}.{packed}", sum(outputs.values()), self.sizes.hidden)


ARCHITECTURE = Phi3
