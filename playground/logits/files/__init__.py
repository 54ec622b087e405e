"""Reading logits as people really save them. What could mean two things is refused, with the cause."""

import math
import re
import stat
import sys
from collections.abc import Callable, Collection
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from playground.errors import PlaygroundError
from playground.files import user_path
from playground.logits.files.binary import read_npy, read_npz, read_raw
from playground.logits.files.contents import Contents, Hints, NeedsHintError, ReadLimits, parse_shape
from playground.logits.files.ids import ids_from_bytes, parse_ids, read_ids
from playground.logits.files.lists import unpaired
from playground.logits.files.text import parse_text
from playground.text_files import decode_text

__all__ = [
    "Contents",
    "Hints",
    "ReadLimits",
    "ids_from_bytes",
    "parse_ids",
    "parse_shape",
    "read_array",
    "read_bytes",
    "read_file",
    "read_ids",
    "read_text",
]

_RAW_SUFFIXES = (".bin", ".raw", ".f32", ".f16")
_CONTROL = r"[\x00-\x08\x0e-\x1f]"
_NO_HINTS = Hints()
#: A refusal's flags are tried on input up to this size. Larger input is not read again for each of them.
_RETRY_BYTES = 2**21


def read_file(path: str | Path, hints: Hints = _NO_HINTS) -> Contents:
    """Any supported file, told apart by what is in it. "-" is standard input."""
    try:
        if str(path) == "-":
            return _read_stream(_buffered(sys.stdin.buffer, hints), "", hints)
        with user_path(path).open("rb") as file:
            is_regular = stat.S_ISREG(user_path(path).stat().st_mode)
            return _read_stream(file if is_regular else _buffered(file, hints), Path(path).suffix.lower(), hints)
    except OSError as error:
        raise PlaygroundError(
            f"Cannot read {path}: {error.strerror or error}. Give the path of a logits file."
        ) from None


def read_bytes(data: bytes, name: str, hints: Hints = _NO_HINTS) -> Contents:
    """An upload. Its name is used only for its suffix."""
    return _read_stream(BytesIO(data), Path(name).suffix.lower(), hints)


def read_text(text: str, hints: Hints = _NO_HINTS) -> Contents:
    hints.limits.check_text(len(text))
    return _with_tried_advice(lambda hints: _shaped(parse_text(text, hints), hints), hints, len(text))


def read_array(values: NDArray[Any], hints: Hints = _NO_HINTS) -> Contents:
    return _shaped(Contents(values), hints)


def _with_tried_advice(read: Callable[[Hints], Contents], hints: Hints, size: int) -> Contents:
    """Read, and if that is refused, suggest only the hints with which it would succeed."""

    def works(hints: Hints, given: Collection[str]) -> bool:
        """After the hints that were `given`, one more may be needed, which must not take them back."""
        try:
            read(hints)
        except NeedsHintError as error:
            changes = [change for change in error.choices if given and not {"key", *given} & change.keys()]
            return any(works(replace(hints, **change), ()) for change in changes)
        except PlaygroundError:
            return False
        return True

    try:
        return read(hints)
    except NeedsHintError as error:
        if size > _RETRY_BYTES:
            raise
        working = [change for change in error.choices if works(replace(hints, **change), change)]
        raise NeedsHintError(error.cause, error.advice, working, error.otherwise) from None


def _buffered(pipe: BinaryIO, hints: Hints) -> BinaryIO:
    data = pipe.read(hints.limits.text_bytes + 1)
    if len(data) > hints.limits.text_bytes:
        raise PlaygroundError(f"The limit for a pipe is {hints.limits.text_bytes / 2**20:g} MB. Save it as a file.")
    return BytesIO(data)


def _read_stream(file: BinaryIO, suffix: str, hints: Hints) -> Contents:
    size = file.seek(0, 2)
    file.seek(0)
    start = file.read(4096)
    file.seek(0)
    if start.startswith(b"\x93NUMPY"):
        return _shaped(Contents(read_npy(file, size, hints.limits)), hints)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _with_tried_advice(lambda hints: _shaped(read_npz(file, hints), hints), hints, size)
    if suffix in (".pkl", ".pickle", ".pt", ".pth"):
        raise PlaygroundError("This is a pickle, which can run code, so it is never opened. Save with numpy.save.")
    if hints.shape and suffix in _RAW_SUFFIXES:
        return _shaped(read_raw(file, size, hints), hints)
    try:
        text = decode_text(file.read() if size <= hints.limits.text_bytes else start)
    except PlaygroundError:
        if not hints.shape and _is_text(start.decode("latin-1")):
            hints.limits.check_text(size)
            raise
    else:
        if _is_text(text):
            hints.limits.check_text(size)
            return read_text(text, hints)
    if suffix in (".npy", ".npz"):
        raise PlaygroundError(
            f"This is not a real {suffix} file: it may be damaged, or a pickle. Save with numpy.save."
        )
    file.seek(0)
    return _shaped(read_raw(file, size, hints), hints)


def _is_text(text: str) -> bool:
    """False for raw floats. Some of those decode, but to few digits among many control and non-ASCII characters."""
    digits, controls, others = (len(re.findall(each, text[:4096])) for each in ("[0-9]", _CONTROL, r"[^\x00-\x7f]"))
    return digits >= controls + others / 20


def _shaped(contents: Contents, hints: Hints) -> Contents:
    values = contents.values
    hints.limits.check_values(values.shape)
    if values.size == 0:
        raise PlaygroundError(f"There are no numbers in it: its shape is {list(values.shape)}.")
    contents = unpaired(contents, hints)
    if contents.lists:
        return contents if hints.allows_lists else contents.whole()
    values = contents.values
    if hints.shape:
        known = abs(math.prod(hints.shape))
        if values.size % known or (-1 not in hints.shape and known != values.size):
            raise PlaygroundError(f"There are {values.size:,} numbers, which do not fit the shape {list(hints.shape)}.")
        values = values.reshape(hints.shape)
    while values.ndim > 3 and 1 in values.shape[:-1]:
        values = values.squeeze(values.shape.index(1))
    if values.ndim > 3:
        raise PlaygroundError(
            f"The shape is {list(values.shape)}, but logits are [vocab], [positions, vocab] or "
            "[batch, positions, vocab]. Is this another of the model's outputs?"
        )
    values = values.reshape((1,) * (3 - values.ndim) + values.shape)
    if hints.transpose or values.shape[2] == 1:
        values = values.swapaxes(1, 2)
    if values.shape[2] == 1:
        raise PlaygroundError("There is only one number for each position, but logits have one for every token.")
    hints.limits.check_rows(values.shape[0] * values.shape[1])
    if values.shape[-1] != contents.values.shape[-1] and len(contents.pieces) != values.shape[-1]:
        contents = replace(contents, pieces={})
    if contents.token_ids is not None and contents.token_ids.shape != values.shape[:2]:
        contents = replace(contents, token_ids=None)
    return replace(contents, values=values.astype(np.promote_types(values.dtype, np.float32), copy=False))
