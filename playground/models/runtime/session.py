"""The interface that onnxruntime and OpenVINO are both used through."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from playground.errors import PlaygroundError

Array = NDArray[Any]
_MAX_CHARACTERS = 400
_PREFIX = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from .*? failed: ?")
# A file and line, and then a function's name and parameters.
_LOCATION = re.compile(r"\S+\.(cc|cpp|h|hpp):\d+ ([^()]{0,300}::[^()]{0,300}\(.*?\)( const)? (\[with .*?\] )?)?")


class RunError(PlaygroundError):
    """The runtime refused a graph's inputs, or failed while running it."""

    def __init__(self, error: object) -> None:
        self.cause = plain_cause(error)
        super().__init__(f"The model failed to run: {self.cause} Try a shorter text, or export the model again.")


@dataclass(frozen=True)
class TensorSpec:
    """An input or output as the graph declares it. A size that is not fixed is a name, perhaps an empty one."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    def __str__(self) -> str:
        return f"{self.name} {self.dtype} [{', '.join(str(size) if size != '' else '?' for size in self.shape)}]"


class Session(Protocol):
    runtime: str
    provider: str
    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]

    def run(self, feeds: Mapping[str, Array], names: Sequence[str]) -> list[Array]: ...


def plain_cause(error: object) -> str:
    text = _LOCATION.sub("", _PREFIX.sub("", " ".join(str(error).split())[:10_000])).strip()
    text = text if len(text) <= _MAX_CHARACTERS else f"{text[: _MAX_CHARACTERS // 2]}…{text[-_MAX_CHARACTERS // 2 :]}"
    return text if text.endswith(".") else f"{text}."
