"""Recognising logits whose bytes were written as one type of number and read as another."""

from collections.abc import Iterator

import numpy as np

from playground.logits.kinds import LARGE_VOCABULARY
from playground.sampling.maths import Floats

#: In bytes.
SIZES = {"bfloat16": 2, "float16": 2, "float32": 4, "float64": 8}


def decoded(data: bytes, name: str) -> Floats:
    """Little-endian numbers of one of the `SIZES`."""
    if name == "bfloat16":  # the upper half of a float32
        return (np.frombuffer(data, "<u2").astype("<u4") << 16).view("<f4")
    return np.frombuffer(data, f"<f{SIZES[name]}")


def other_readings(row: Floats) -> Iterator[tuple[str, Floats]]:
    """For each way in which the row may have been misread: a sentence on it, and the numbers that were meant."""
    with np.errstate(all="ignore"):
        for read_as, data in _as_bytes(row):
            for name, size in SIZES.items():
                if name != read_as:
                    # A buffer that was sized for the wrong type is left with zeros at its end.
                    meant = np.trim_zeros(decoded(data[: len(data) // size * size], name).astype(np.float32), "b")
                    yield f"The bytes of {name} numbers were read as {read_as}.", meant
        # A NaN does not keep its bytes when it is saved.
        swapped = np.where(np.isnan(row), np.nan, row.astype("<f4").byteswap())
    yield "The bytes of each float32 number were read in the wrong order.", swapped


def misreading(row: Floats) -> str | None:
    """Where the numbers alone show it. Misread bytes are never all of a logit's size, except in pairs of 16 bits."""
    if len(row) < LARGE_VOCABULARY:
        return None
    could_be_logits = _could_be_logits(row)
    for sentence, meant in other_readings(row):
        if _could_be_logits(meant) and (not could_be_logits or len(meant) > len(row)):
            return f"{sentence} Read the buffer as the type and the byte order that the model's output declares."
    return None


def _as_bytes(row: Floats) -> Iterator[tuple[str, bytes]]:
    """The row in each type that holds it exactly."""
    for name, dtype in (("16-bit integers", "<u2"), ("16-bit integers", "<i2"), ("float16", "<f2"), ("float32", "<f4")):
        if np.array_equal(stored := row.astype(dtype), row, equal_nan=True):
            yield name, stored.tobytes()
    halves = row.astype("<f4").view("<u2")
    if not halves[::2].any():
        yield "bfloat16", halves[1::2].tobytes()


def _could_be_logits(values: Floats) -> bool:
    """Many different numbers, nearly all of a logit's size, and alike at even and at odd ids."""
    sizes = np.abs(values[values != -np.inf])
    if len(sizes) < LARGE_VOCABULARY or not np.mean((sizes > 1e-3) & (sizes < 2e3)) > 0.98:
        return False
    even, odd = np.median(sizes[::2]), np.median(sizes[1::2])
    return bool(len(np.unique(sizes)) > 32 and 0.5 < even / odd < 2 and max(even, odd) > 0.1)
