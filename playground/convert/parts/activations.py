"""The MLP's activation functions, by their names in transformers."""

from collections.abc import Callable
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


def read_activation(config: Config, option: str, default: str) -> Callable[[GraphBuilder, str], str]:
    """A function that adds the activation to a graph."""
    kind = str(config.get(option, default))
    if kind not in _OPERATORS:
        config.refuse(option)
    op_type, attributes = _OPERATORS[kind]
    return lambda graph, x: graph.op(op_type, x, **attributes)
