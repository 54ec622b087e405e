"""The MLP's activation functions, by their names in transformers."""

from dataclasses import dataclass, field
from typing import Any

from playground.convert.graph.builder import CONTRIB, GraphBuilder
from playground.convert.parts.config import Config

_TANH_GELU = ("FastGelu", {"domain": CONTRIB})
_SILU = ("QuickGelu", {"domain": CONTRIB, "alpha": 1.0})
_OPERATORS: dict[str, tuple[str, dict[str, Any]]] = {
    "silu": _SILU,
    "swish": _SILU,
    "quick_gelu": ("QuickGelu", {"domain": CONTRIB, "alpha": 1.702}),
    "gelu": ("Gelu", {}),
    "gelu_new": _TANH_GELU,
    "gelu_fast": _TANH_GELU,
    "gelu_pytorch_tanh": _TANH_GELU,
    "relu": ("Relu", {}),
}


@dataclass(frozen=True)
class Activation:
    """Two names for one function are equal."""

    name: str = field(compare=False)
    op_type: str
    attributes: dict[str, Any]

    def __call__(self, graph: GraphBuilder, x: str) -> str:
        return graph.op(self.op_type, x, **self.attributes)


def read_activation(config: Config, option: str, default: str) -> Activation:
    kind = str(config.get(option, default))
    if kind not in _OPERATORS:
        config.refuse(option)
    return Activation(kind, *_OPERATORS[kind])
