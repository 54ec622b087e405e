"""Gemma 3: Gemma 2 with queries and keys normalised, and a rotary embedding of their own in the windowed layers."""

from collections.abc import Sequence
from typing import ClassVar

from playground.convert.architectures.gemma2 import Gemma2
from playground.convert.parts.config import FULL, SLIDING, Config, layer_types
from playground.convert.parts.rope import Rope, read_rope, rope_option


class Gemma3Text(Gemma2):
    defaults: ClassVar = {
        **Gemma2.defaults, "vocab_size": 262_208, "max_position_embeddings": 131_072, "final_logit_softcapping": None,
        "attn_logit_softcapping": None,
    }  # fmt: skip
    # transformers reads attn_logit_softcapping for Gemma 3 but never applies it, so its meaning is in doubt.
    own_options = Gemma2.own_options - {"attn_logit_softcapping"}
    has_qk_norm = True

    def slides(self, layer: int) -> bool:
        return (layer + 1) % self.config.size("sliding_window_pattern", 6) != 0

    def read_ropes(self) -> Sequence[Rope | None]:
        config = self.config
        # transformers 5 nests the parameters by layer type. In version 4, rope_scaling is for the full layers alone.
        nested = config.section("rope_parameters")
        if set(nested.options) - {FULL, SLIDING}:
            config.refuse("rope_parameters", f"Gemma 3 needs them under {FULL} and {SLIDING}.")
        scaling = config.section("rope_scaling").options
        ropes = {
            FULL: self._rope({**nested.section(FULL).options, **scaling}, config.positive("rope_theta", 1e6)),
            SLIDING: self._rope(dict(nested.section(SLIDING).options), config.positive("rope_local_base_freq", 1e4)),
        }
        return [ropes[kind] for kind in layer_types(config, self.sizes, config.get("sliding_window"), self.slides)]

    def _rope(self, parameters: dict[str, object], theta: float) -> Rope:
        name = rope_option(self.config)
        rope = read_rope(Config({name: parameters, "rope_theta": theta}), self.sizes)
        if rope.long_after or parameters.get("partial_rotary_factor", 1) != 1:
            self.config.refuse(name)
        return rope


ARCHITECTURE = Gemma3Text
