"""A model's files in parts that any host takes, with each weight in 16 bits where that loses nothing.

assets/js/site/parts.js puts them together again, byte for byte.
"""

import hashlib
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np
from typing_extensions import TypedDict

Encoding = Literal["bfloat16", "float16", "bytes"]

#: Each block of a file is given the smallest encoding that is exact for all of it.
BLOCK_BYTES = 2**18
#: A part holds at most 32 MiB of a file, so a download that breaks off loses little.
PART_BLOCKS = 128


class Part(TypedDict):
    #: Its file's name, which is a hash of its contents.
    name: str
    encoding: Encoding
    #: To download.
    size: int


class SplitFile(TypedDict):
    size: int
    parts: list[Part]


def split(source: BinaryIO, folder: Path) -> SplitFile:
    """Write the parts into `folder`. Each is in the zlib format, whose checksum shows a damaged download."""
    parts: list[Part] = []
    for encoding, blocks in groupby(_encoded_blocks(source), key=lambda block: block[0]):
        while content := b"".join(data for _, data in islice(blocks, PART_BLOCKS)):
            # Weights have no repeated strings to look for, but some of their bytes are far commoner than others.
            strategy = zlib.Z_DEFAULT_STRATEGY if encoding == "bytes" else zlib.Z_HUFFMAN_ONLY
            compressor = zlib.compressobj(level=1, strategy=strategy)
            packed = compressor.compress(content) + compressor.flush()
            name = f"{hashlib.sha256(packed).hexdigest()[:24]}.bin"
            (folder / name).write_bytes(packed)
            parts.append({"name": name, "encoding": encoding, "size": len(packed)})
    return {"size": source.tell(), "parts": parts}


def _encoded_blocks(source: BinaryIO) -> Iterator[tuple[Encoding, bytes]]:
    return map(_encoded, iter(partial(source.read, BLOCK_BYTES), b""))


def _encoded(block: bytes) -> tuple[Encoding, bytes]:
    if len(block) % 4 == 0:
        low, high = np.frombuffer(block, "<u2").reshape(-1, 2).T
        if not low.any():
            return "bfloat16", high.tobytes()
        with np.errstate(all="ignore"):
            halves = np.frombuffer(block, "<f4").astype("<f2")
        if np.isfinite(halves).all() and halves.astype("<f4").tobytes() == block:
            return "float16", halves.tobytes()
    return "bytes", block
