"""Safetensors weights, read one tensor at a time so that a whole model is never in memory."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  Importing it teaches numpy bfloat16.
import numpy as np
from safetensors import SafetensorError, safe_open

from playground.convert.files import DOWNLOAD_AGAIN, check_real_file
from playground.convert.weights.source import Weights
from playground.errors import PlaygroundError

_FLOATS = ("F64", "F32", "F16", "BF16")


@dataclass(frozen=True)
class SafetensorsTensor:
    """A `StoredTensor` in a safetensors file."""

    path: Path
    key: str
    shape: tuple[int, ...]
    dtype: str

    def rounding(self, weights: Weights) -> float:
        return 0.0

    def read(self) -> Weights:
        if self.dtype not in _FLOATS:
            raise PlaygroundError(
                f"{self.key} in {self.path} is stored as {self.dtype}, so the checkpoint is quantised. "
                'Load the unquantised model, with precision "int8" if it should be small.'
            )
        # Opened afresh each time: a mapping that stayed open would keep every page read so far resident.
        with _opened(self.path) as file:
            return file.get_tensor(self.key).astype(np.float32, copy=False)


def list_tensors(paths: Iterable[Path]) -> dict[str, SafetensorsTensor]:
    tensors = {}
    for path in paths:
        check_real_file(path)
        with _opened(path) as file:
            for key in file.keys():  # noqa: SIM118  It is not a dict.
                header = file.get_slice(key)
                tensors[key] = SafetensorsTensor(path, key, tuple(header.get_shape()), header.get_dtype())
    return tensors


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, framework="numpy") as file:
            yield file
    except SafetensorError as error:
        raise PlaygroundError(f"{path} is truncated, damaged or not safetensors ({error}). {DOWNLOAD_AGAIN}") from None
