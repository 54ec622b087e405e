"""A checkpoint's config.json. An option that changes the maths is honoured or refused by name."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np

from playground.convert.weights.source import Weights
from playground.errors import PlaygroundError

EXPORT_IT = "Export the model with Optimum (`optimum-cli export onnx --model MODEL DIR`) and load that folder."

# Options that other architectures and forks add, each with the value at which it does nothing.
_NEUTRAL: Mapping[str, Any] = {
    "add_cross_attention": False, "alibi": False, "attention_chunk_size": None, "attention_multiplier": None,
    "attn_logit_softcapping": None, "clip_qkv": None, "dual_chunk_attention_config": None, "embedding_multiplier": 1,
    "final_logit_softcapping": None, "is_causal": True, "logit_scale": 1, "logits_scaling": 1, "no_rope_layers": None,
    "num_experts": 0, "num_local_experts": 0, "parallel_attn": False, "partial_rotary_factor": 1, "pruned_heads": {},
    "qk_layernorm": False, "query_pre_attn_scalar": None, "residual_multiplier": 1, "rope_interleaved": False,
    "rope_traditional": False, "rotary_pct": 1, "use_bidirectional_attention": False, "use_mrope": False,
    "use_parallel_residual": False, "use_qk_norm": False,
}  # fmt: skip
NO_WINDOW = -1
FULL, SLIDING = "full_attention", "sliding_attention"


@dataclass(frozen=True)
class Config:
    """Options read with their type checked. An option that is null takes the default, as a missing one does."""

    options: Mapping[str, Any]

    def get(self, name: str, default: Any = None) -> Any:
        value = self.options.get(name)
        return default if value is None else value

    def size(self, name: str, default: int | None = None) -> int:
        value = self.get(name, default)
        if type(value) is not int or value < 1:
            self._invalid(name, "a positive whole number")
        return value

    def number(self, name: str, default: float | None = None) -> float:
        value = self.get(name, default)
        if type(value) not in (int, float) or not value >= 0:
            self._invalid(name, "a number, 0 or more")
        return float(value)

    def positive(self, name: str, default: float | None = None) -> float:
        value = self.get(name, default)
        if type(value) not in (int, float) or not 0 < value < math.inf:
            self._invalid(name, "a number above 0")
        return float(value)

    def section(self, name: str) -> "Config":
        """The options nested under `name`, without those that are null."""
        options = self.get(name, {})
        if not isinstance(options, Mapping):
            self._invalid(name, "an object")
        return Config({key: value for key, value in options.items() if value is not None})

    def refuse(self, name: str, way_out: str = EXPORT_IT) -> NoReturn:
        value = f"{self.options.get(name)!r:.200}"
        raise PlaygroundError(f"config.json sets {name} = {value}, which conversion does not support. {way_out}")

    def refuse_foreign_options(self, honoured: frozenset[str], stock_code: str | None) -> None:
        """Refuse quantised weights, a repo's own code, and other families' options unless they are `honoured`."""
        for name in ("quantization_config", "quantization"):
            if self.get(name):
                self.refuse(name, 'Load the unquantised model, with precision "int8" if it should be small.')
        classes = self.section("auto_map").options
        # A fine-tune names its base's code as "owner/repo--module.Class".
        code = {str(classes[name]).rpartition("--")[2] for name in classes if name.startswith("AutoModel")}
        if code and (stock_code is None or any(not name.startswith(f"{stock_code}.") for name in code)):
            self.refuse("auto_map", f"It names code of the repo's own, which is never run. {EXPORT_IT}")
        for name, neutral in _NEUTRAL.items():
            if name not in honoured and self.get(name, neutral) != neutral:
                self.refuse(name)

    def _invalid(self, name: str, wanted: str) -> NoReturn:
        found = f"it is {self.options[name]!r:.200}" if name in self.options else "it is missing"
        raise PlaygroundError(f"{name} in config.json must be {wanted}, but {found}. Correct the file.")


@dataclass(frozen=True)
class Sizes:
    layers: int
    hidden: int
    heads: int
    kv_heads: int
    head: int
    vocab: int
    context: int
    rotated: int = 0
    """How many of each head's features the rotary embedding turns. They are the first ones."""

    @classmethod
    def read(cls, config: Config, *, layers: str, hidden: str, heads: str, context: int) -> Self:
        """For a model whose heads share out the hidden size, each with its own keys. The strings name its options."""
        width, count = config.size(hidden), config.size(heads)
        head = head_size(config, width, heads)
        return cls(config.size(layers), width, count, count, head, config.size("vocab_size"), context)

    @property
    def padded_head(self) -> int:
        """GroupQueryAttention wants a multiple of 16. Zeros added to each head change no dot product."""
        return math.ceil(self.head / 16) * 16

    def pad_heads(self, weights: Weights) -> Weights:
        """Lay out the heads along the first axis as GroupQueryAttention needs them.

        It rotates feature i of a padded head with feature i + padded_head / 2. So each half starts with half of the
        rotated features, and goes on with half of the others and then zeros. Queries and keys are rearranged alike,
        which changes no dot product.
        """
        if self.padded_head == self.head and self.rotated in (0, self.head):
            return weights
        parts = 1 if self.head % 2 else 2
        heads = weights.reshape(-1, self.head, weights[0].size)
        pieces = [
            piece.reshape(len(heads), parts, piece.shape[1] // parts, heads.shape[2])
            for piece in np.split(heads, [self.rotated], axis=1)
        ]
        zeros = np.zeros((len(heads), parts, (self.padded_head - self.head) // parts, heads.shape[2]), np.float32)
        return np.concatenate([*pieces, zeros], axis=2).reshape(-1, *weights.shape[1:])


def head_size(config: Config, hidden: int, heads_option: str) -> int:
    """The hidden size divided among the heads."""
    heads = config.size(heads_option)
    if hidden % heads:
        config.refuse(heads_option, f"It must divide the hidden size, {hidden}.")
    return hidden // heads


def layer_types(config: Config, sizes: Sizes, window: int | None, slides: Callable[[int], bool]) -> list[str]:
    """FULL or SLIDING for each layer. `slides` is the family's rule, for a config that does not list them."""
    kinds = config.get("layer_types", [SLIDING if window and slides(layer) else FULL for layer in range(sizes.layers)])
    allowed = [FULL, SLIDING] if window else [FULL]
    if not isinstance(kinds, list) or len(kinds) != sizes.layers or any(kind not in allowed for kind in kinds):
        config.refuse("layer_types")
    return kinds


def layer_windows(config: Config, sizes: Sizes, window: int | None, slides: Callable[[int], bool]) -> list[int]:
    """Each layer's window in tokens, or NO_WINDOW if it sees the whole context."""
    kinds = layer_types(config, sizes, window, slides)
    if SLIDING not in kinds or (tokens := config.size("sliding_window", window)) >= sizes.context:
        return [NO_WINDOW] * sizes.layers
    return [tokens if kind == SLIDING else NO_WINDOW for kind in kinds]
