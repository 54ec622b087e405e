"""Safetensors weights, read one tensor at a time so that a whole model is never in memory."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  Importing it teaches numpy bfloat16.
import numpy as np
from safetensors import SafetensorError, safe_open

from playground.convert.files import DOWNLOAD_AGAIN, check_real_file
from playground.convert.weights.source import StoredTensor, Weights
from playground.errors import PlaygroundError

_FLOATS = ("F64", "F32", "F16", "BF16")


def list_tensors(paths: Iterable[Path]) -> dict[str, StoredTensor]:
    tensors = {}
    for path in paths:
        check_real_file(path)
        with _opened(path) as file:
            for key in file.keys():  # noqa: SIM118  It is not a dict.
                header = file.get_slice(key)
                tensors[key] = StoredTensor(tuple(header.get_shape()), partial(_read, path, key, header.get_dtype()))
    return tensors


def _read(path: Path, key: str, dtype: str) -> Weights:
    if dtype not in _FLOATS:
        raise PlaygroundError(
            f"{key} in {path} is stored as {dtype}, so the checkpoint is quantised. "
            'Load the unquantised model, with precision "int8" if it should be small.'
        )
    # Opened afresh each time: a mapping that stayed open would keep every page read so far resident.
    with _opened(path) as file:
        return file.get_tensor(key).astype(np.float32, copy=False)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, framework="numpy") as file:
            yield file
    except SafetensorError as error:
        raise PlaygroundError(f"{path} is truncated, damaged or not safetensors ({error}). {DOWNLOAD_AGAIN}") from None
