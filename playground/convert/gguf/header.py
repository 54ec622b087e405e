"""The header of a GGUF file: its metadata, and where each tensor is.

`gguf.GGUFReader` makes several arrays for each string, which takes many seconds and much memory on a large
vocabulary, and it does not notice that a file is cut short. So the header is read here, with that package's constants.
"""

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import numpy as np
from gguf import GGML_QUANT_SIZES, GGUF_DEFAULT_ALIGNMENT, GGMLQuantizationType, GGUFReader, GGUFValueType, dequantize

from playground.convert.files import DOWNLOAD_AGAIN, GGUF_MAGIC, check_real_file, gigabytes
from playground.convert.weights.source import Weights, block_rounding
from playground.errors import PlaygroundError

_VERSIONS = (2, 3)
_MOST_ITEMS = 2**24
_MOST_DIMENSIONS = 4
_WEIGHTS_AT_ONCE = 2**20
_QUANTISE_AGAIN = "Use another quantisation of the model, such as Q4_K_M or Q8_0."


@dataclass(frozen=True)
class GGUFTensor:
    """A tensor in a GGUF file, in llama.cpp's layout."""

    path: Path
    name: str
    shape: tuple[int, ...]
    type_id: int
    offset: int

    @property
    def type(self) -> GGMLQuantizationType:
        try:
            return GGMLQuantizationType(self.type_id)
        except ValueError:
            raise self._unreadable(f"type number {self.type_id}") from None

    @property
    def nbytes(self) -> int:
        block_weights, block_bytes = GGML_QUANT_SIZES[self.type]
        if self.shape[-1] % block_weights:
            raise PlaygroundError(
                f"{self.path} is damaged: the rows of {self.name} do not fill blocks of {self.type.name}. "
                f"{DOWNLOAD_AGAIN}"
            )
        return math.prod(self.shape) // block_weights * block_bytes

    def rounding(self, weights: Weights) -> float:
        bits = 8 * self.nbytes / math.prod(self.shape)
        return block_rounding(bits, weights) if bits < 16 else 0.0

    def rows(self, start: int, count: int) -> "GGUFTensor":
        """A slice along the first axis."""
        return replace(self, shape=(count, *self.shape[1:]), offset=self.offset + self.nbytes * start // self.shape[0])

    def read(self) -> Weights:
        """Dequantised a few rows at a time, since `dequantize` holds several copies of what it is given."""
        weights = np.empty(self.shape, np.float32)
        rows = weights.reshape(-1, self.shape[-1])
        row_bytes, step = self.nbytes // len(rows), max(1, _WEIGHTS_AT_ONCE // self.shape[-1])
        with self.path.open("rb") as file:
            file.seek(self.offset)
            for start in range(0, len(rows), step):
                part = rows[start : start + step]
                stored = np.frombuffer(file.read(len(part) * row_bytes), np.uint8).reshape(len(part), row_bytes)
                try:
                    with np.errstate(all="ignore"):
                        part[:] = dequantize(stored, self.type)
                except NotImplementedError:
                    raise self._unreadable(self.type.name) from None
                if not np.isfinite(part).all():
                    raise PlaygroundError(f"{self.path} is damaged: {self.name} holds NaN or inf. {DOWNLOAD_AGAIN}")
        return weights

    def _unreadable(self, kind: str) -> PlaygroundError:
        return PlaygroundError(
            f"{self.path} stores {self.name} as {kind}, which the gguf package cannot dequantise. {_QUANTISE_AGAIN}"
        )


@dataclass(frozen=True)
class GgufHeader:
    path: Path
    metadata: Mapping[str, Any]
    tensors: Mapping[str, GGUFTensor]

    def check_complete(self) -> None:
        needed = max((tensor.offset + tensor.nbytes for tensor in self.tensors.values()), default=0)
        if (size := self.path.stat().st_size) < needed:
            raise PlaygroundError(
                f"{self.path} is truncated: it has {gigabytes(size)}, and {needed - size:,} more bytes of weights "
                f"should follow. {DOWNLOAD_AGAIN}"
            )


def read_header(path: Path) -> GgufHeader:
    check_real_file(path, is_gguf=True)
    with path.open("rb") as file:
        return _Parser(path, file).header()


class _Parser:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._file, self._left = path, file, path.stat().st_size

    def header(self) -> GgufHeader:
        self._check_format()
        tensor_count, key_count = self._count(), self._count()
        metadata = {}
        for _ in range(key_count):
            key = self._string()
            metadata[key] = self._value(self._uint32())
        entries = [self._tensor_entry() for _ in range(tensor_count)]
        alignment = metadata.get("general.alignment", GGUF_DEFAULT_ALIGNMENT)
        if type(alignment) is not int or alignment < 1:
            self._damaged(f"general.alignment is {alignment!r:.40}")
        start = self._file.tell() + -self._file.tell() % alignment
        tensors = {name: GGUFTensor(self._path, name, shape, kind, start + at) for name, shape, kind, at in entries}
        return GgufHeader(self._path, metadata, tensors)

    def _check_format(self) -> None:
        magic = self._take(4)
        if magic[::-1] in (b"ggml", b"ggmf", b"ggjt"):
            raise PlaygroundError(f"{self._path} is in GGML, the format before GGUF. Get a GGUF file of the model.")
        if magic != GGUF_MAGIC:
            raise PlaygroundError(f"{self._path} is not a GGUF file: it starts with {magic!r}. {DOWNLOAD_AGAIN}")
        version = self._uint32()
        if version >> 24 in _VERSIONS:
            raise PlaygroundError(
                f"{self._path} is a big-endian GGUF file. Convert it with `gguf-convert-endian FILE little`."
            )
        if version not in _VERSIONS:
            raise PlaygroundError(
                f"{self._path} is GGUF version {version}, and only versions 2 and 3 can be read. "
                "Get a file that a current llama.cpp wrote."
            )

    def _tensor_entry(self) -> tuple[str, tuple[int, ...], int, int]:
        name, rank = self._string(), self._uint32()
        if rank > _MOST_DIMENSIONS:
            self._damaged(f"{name:.80} has {rank:,} dimensions")
        # ggml lists the innermost dimension first.
        shape = tuple(self._uint64() for _ in range(rank))[::-1] or (1,)
        return name, shape, self._uint32(), self._uint64()

    def _value(self, kind: int) -> Any:
        if kind != GGUFValueType.ARRAY:
            return self._values(kind, 1)[0]
        return self._values(self._uint32(), self._count())

    def _values(self, kind: int, count: int) -> list[Any]:
        if kind == GGUFValueType.STRING:
            return [self._string() for _ in range(count)]
        scalar = next((dtype for known, dtype in GGUFReader.gguf_scalar_to_np.items() if known == kind), None)
        if scalar is None:
            self._damaged(f"a value has the type number {kind}")
        dtype = np.dtype(scalar).newbyteorder("<")
        return np.frombuffer(self._take(count * dtype.itemsize), dtype).tolist()

    def _string(self) -> str:
        return self._take(self._uint64(), limit=_MOST_ITEMS * 4).decode(errors="replace")

    def _count(self) -> int:
        if (count := self._uint64()) > _MOST_ITEMS:
            self._damaged(f"a list has {count:,} items")
        return count

    def _uint32(self) -> int:
        return struct.unpack("<I", self._take(4))[0]

    def _uint64(self) -> int:
        return struct.unpack("<Q", self._take(8))[0]

    def _take(self, count: int, limit: float = math.inf) -> bytes:
        if count > limit:
            self._damaged(f"a string has {count:,} bytes")
        if count > self._left:
            raise PlaygroundError(f"{self._path} is a truncated GGUF file: it ends in its header. {DOWNLOAD_AGAIN}")
        self._left -= count
        return self._file.read(count)

    def _damaged(self, sign: str) -> NoReturn:
        raise PlaygroundError(f"{self._path} has a damaged GGUF header: {sign}. {DOWNLOAD_AGAIN}")
