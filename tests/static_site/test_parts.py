"""A file that Python splits is the same file once JavaScript has joined it."""

import hashlib
import io
import zlib

import numpy as np

from playground.resources import ASSETS
from playground.static_site import parts
from tests.node import run_node

JOIN = """
const { joinParts } = await import(input.script);
const { readFileSync } = await import("node:fs");
const { createHash } = await import("node:crypto");
const blobs = new Map(input.file.parts.map(({ name }) => [name, new Blob([readFileSync(`${input.folder}/${name}`)])]));
return createHash("sha256").update(await joinParts(input.file, blobs)).digest("hex");
"""


def test_every_16_bit_value_survives_in_16_bits_and_all_else_as_it_is(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PART_BLOCKS", 2)
    every = np.arange(2**16, dtype="<u4")
    halves = every.astype("<u2").view("<f2")
    as_bfloat16, as_float16 = (every << 16).tobytes(), np.where(np.isfinite(halves), halves, 1).astype("<f4").tobytes()
    content = 3 * as_bfloat16 + as_float16 + np.float32(every / 3).tobytes() + b"odd"
    file = parts.split(io.BytesIO(content), tmp_path)
    found = [(part["encoding"], len(zlib.decompress((tmp_path / part["name"]).read_bytes()))) for part in file["parts"]]
    assert found == [("bfloat16", 2**18), ("bfloat16", 2**17), ("float16", 2**17), ("bytes", 2**18 + 3)]
    script = (ASSETS / "js/site/parts.js").as_uri()
    assert (
        run_node(JOIN, {"script": script, "file": file, "folder": str(tmp_path)}) == hashlib.sha256(content).hexdigest()
    )


def test_no_part_can_reach_the_100_mb_that_hosts_allow():
    assert parts.PART_BLOCKS * parts.BLOCK_BYTES * 1.01 < 100e6
