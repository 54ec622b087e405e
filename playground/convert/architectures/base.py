"""What each model family provides, and finding the family that a config describes."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from playground.convert.architectures import ARCHITECTURES
from playground.convert.graph.builder import GraphBuilder
from playground.convert.parts.config import EXPORT_IT, Config, Sizes
from playground.convert.parts.layers import Layers, Norm, Projection
from playground.convert.weights.checkpoint import Checkpoint
from playground.errors import PlaygroundError


class Architecture(ABC):
    """One model's shape, read from its config. Making it refuses what cannot be converted, without any weights."""

    defaults: ClassVar[Mapping[str, Any]] = {}
    """What transformers assumes for the options that a config leaves out."""
    own_options: ClassVar[frozenset[str]] = frozenset()
    """The options that this family honours, of those that `Config.refuse_foreign_options` refuses for the others."""
    stock_code: ClassVar[str | None] = None
    """What `auto_map` calls the publisher's copy of the modelling code that transformers has built in."""
    unused_modules: ClassVar[tuple[str, ...]] = ()
    """Prefixes of the names of weights that play no part in predicting text."""
    has_encoder: ClassVar[bool] = False

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.config = Config({**self.defaults, **options})
        self.config.refuse_foreign_options(self.own_options, self.stock_code)
        self.sizes = self.read_sizes()

    @abstractmethod
    def read_sizes(self) -> Sizes: ...

    @abstractmethod
    def mlp_width(self) -> int:
        """The rows of `hidden` weights in one layer's MLP, over all of its matrices."""

    @abstractmethod
    def build(self, net: Layers, weights: Checkpoint) -> tuple[Norm | None, Projection]:
        """Add the embedding and every layer to `net`. Returns any final norm and the LM head, for the logit lens."""

    def layer_norm(self, graph: GraphBuilder, weights: Checkpoint, module: str, epsilon: float = 1e-5) -> Norm:
        names = (f"{module}.weight", f"{module}.bias")
        return Norm(epsilon, *(graph.weight(name, weights.vector(name, self.sizes.hidden)) for name in names))

    @property
    def embedding_parameters(self) -> int:
        return self.sizes.vocab * self.sizes.hidden

    @property
    def is_tied(self) -> bool:
        """Whether the LM head is the embedding."""
        return bool(self.config.get("tie_word_embeddings"))

    def estimate_parameters(self) -> int:
        """The embedding, the LM head and the layers' matrices. Biases and norms are too small to count."""
        size = self.sizes
        attention = 2 * (size.heads + size.kv_heads) * size.head
        tables = 1 if self.is_tied else 2
        return size.hidden * (tables * size.vocab + size.layers * (attention + self.mlp_width()))


def architecture_for(options: Mapping[str, Any]) -> Architecture:
    """`options` is a config in transformers' form."""
    family = str(options.get("model_type"))
    if family not in ARCHITECTURES:
        raise PlaygroundError(
            f"config.json has model_type {family!r}, and safetensors can be converted only for "
            f"{', '.join(ARCHITECTURES)}. {EXPORT_IT}"
        )
    kind: type[Architecture] = importlib.import_module(f"{__package__}.{family}").ARCHITECTURE
    return kind(options)
