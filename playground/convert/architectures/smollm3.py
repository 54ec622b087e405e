"""SmolLM3: Llama with no rotary embedding in every fourth layer."""

from collections.abc import Sequence
from typing import ClassVar

from playground.convert.architectures.llama import Llama
from playground.convert.parts.config import layer_windows
from playground.convert.parts.rope import Rope


class SmolLM3(Llama):
    defaults: ClassVar = {
        "max_position_embeddings": 32_768,
        "num_key_value_heads": 4,
        "rope_theta": 2_000_000,
        "tie_word_embeddings": True,
    }
    own_options = frozenset({"no_rope_layers"})

    def read_windows(self) -> list[int]:
        window = self.config.get("sliding_window") if self.config.get("use_sliding_window") else None
        has_rope = self._has_rope()
        return layer_windows(self.config, self.sizes, window, lambda layer: not has_rope[layer])

    def read_ropes(self) -> Sequence[Rope | None]:
        return [rope if used else None for rope, used in zip(super().read_ropes(), self._has_rope(), strict=True)]

    def _has_rope(self) -> list[bool]:
        """For each layer. Despite its name, `no_rope_layers` has a 1 for a layer that does have the embedding."""
        layers, flags = self.sizes.layers, self.config.get("no_rope_layers")
        if flags is None:
            return [(layer + 1) % self.config.size("no_rope_layer_interval", 4) != 0 for layer in range(layers)]
        if not isinstance(flags, list) or len(flags) < layers or any(flag not in (0, 1) for flag in flags):
            self.config.refuse("no_rope_layers", f"It needs a 0 or a 1 for each of the {layers} layers.")
        return [bool(flag) for flag in flags[:layers]]


ARCHITECTURE = SmolLM3
