"""Gemma 2: Llama with a norm after attention and after the MLP, soft caps, and a window in every other layer."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from playground.convert.architectures.llama import Llama
from playground.convert.parts.config import layer_windows
from playground.convert.parts.layers import Layers, Projection
from playground.convert.weights.checkpoint import Checkpoint
from playground.convert.weights.source import Weights


class Gemma2(Llama):
    defaults: ClassVar[Mapping[str, Any]] = {
        "vocab_size": 256_000, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
        "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 8192,
        "hidden_activation": "gelu_pytorch_tanh", "tie_word_embeddings": True, "query_pre_attn_scalar": 256,
        "sliding_window": 4096, "final_logit_softcapping": 30.0, "attn_logit_softcapping": 50.0,
    }  # fmt: skip
    own_options = frozenset({"query_pre_attn_scalar", "final_logit_softcapping", "attn_logit_softcapping"})
    activation_option = "hidden_activation"

    def __init__(self, options: Mapping[str, Any]) -> None:
        # A null here means Gemma's own activation, whatever `hidden_act` says.
        activation = options.get("hidden_activation") or self.defaults["hidden_activation"]
        super().__init__({**options, "hidden_activation": activation})
        self.attention_scale = self.config.positive("query_pre_attn_scalar") ** -0.5
        self.attention_softcap = self._softcap("attn_logit_softcapping")
        self._logit_softcap = self._softcap("final_logit_softcapping")

    def slides(self, layer: int) -> bool:
        """Whether a layer has the window, when the config has no `layer_types`."""
        return layer % 2 == 0

    def read_windows(self) -> list[int]:
        return layer_windows(self.config, self.sizes, self.config.get("sliding_window"), self.slides)

    def embed(self, net: Layers, weights: Checkpoint) -> tuple[str, Projection]:
        x, head = super().embed(net, weights)
        scaled = net.graph.op("Mul", x, net.graph.constant(self.sizes.hidden**0.5, np.float32))
        return scaled, replace(head, softcap=self._logit_softcap)

    def block(self, net: Layers, weights: Checkpoint, layer: int, x: str, normed: str) -> tuple[str, str]:
        after_attention, before_mlp, after_mlp = (
            self.norm(net, weights, f"layers.{layer}.{place}_layernorm")
            for place in ("post_attention", "pre_feedforward", "post_feedforward")
        )
        update = after_attention(net.graph, self.attention(net, weights, layer, normed))
        normed, x = before_mlp.after_adding(net.graph, x, update)
        return x, after_mlp(net.graph, self.mlp(net, weights, f"layers.{layer}.mlp", normed))

    def norm_scale(self, weights: Checkpoint, module: str, size: int) -> Weights:
        """Gemma stores each scale less 1."""
        return super().norm_scale(weights, module, size) + np.float32(1)

    def has_bias(self, module: str) -> bool:
        return ".mlp." not in module and super().has_bias(module)

    def _softcap(self, option: str) -> float:
        return 0.0 if self.config.get(option) is None else self.config.positive(option)


ARCHITECTURE = Gemma2
