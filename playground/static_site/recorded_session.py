"""A graph's session that answers from recorded logits, so that the lessons' own code runs with no model.

Its KV cache holds no keys or values. It holds a hash for each token: of the token's inputs, and of the cache that was
fed with it. That hash names the token's logits. So a text has the same names in whatever chunks it is read, and a loop
that feeds a wrong mask, position or cache gets other names, as it would get other logits.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from playground.convert.names import LOGITS
from playground.models.runtime.decoder import Decoder
from playground.models.runtime.graph import CacheSlot, Graph
from playground.models.runtime.session import Array, TensorSpec

#: Where the rows are in a site's folder.
ROWS = "logits"


class NeedsModelError(Exception):
    """No `PlaygroundError`, which a handler might take for a fact about the model or the prompt."""


def row_name(key: int) -> str:
    return f"{key:016x}.bin"


class RecordedSession:
    def __init__(self, decoder: Decoder, read_row: Callable[[str], bytes | None]) -> None:
        """`read_row` gives the float32 logits of that name, if they were recorded."""
        self._decoder, self._graph, self._read_row = decoder, decoder.first, read_row
        session = self._graph.session
        self.runtime, self.provider = session.runtime, session.provider
        self.inputs, self.outputs = session.inputs, session.outputs

    @property
    def decoder(self) -> Decoder:
        """The decoder that it was given, with this session in place of the real one."""
        graph: Graph = replace(self._graph, session=self, slots=tuple(map(_slot_of_hashes, self._graph.slots)))
        return replace(self._decoder, first=graph, later=graph)

    def run(self, feeds: Mapping[str, Array], names: Sequence[str]) -> list[Array]:
        graph = self._graph
        by_role = {role: feeds[name] for name, role in graph.roles.items()}
        presents = [slot.present for slot in graph.slots]
        if len(by_role["input_ids"]) > 1 or not {graph.outputs[LOGITS], *presents}.issuperset(names):
            raise NeedsModelError
        keys, cache = _hashes(by_role, [feeds[slot.past.name][0] for slot in graph.slots])
        kept = 1 if LOGITS in self._decoder.capabilities.last_only else int(by_role.get("num_logits_to_keep", 0))
        outputs = dict(zip(presents, cache[:, None], strict=True))
        outputs[graph.outputs[LOGITS]] = self._logits(keys[-kept:], feeds, cache)
        return [outputs[name] for name in names]

    def _logits(self, keys: list[int], feeds: Mapping[str, Array], cache: Array) -> Array:
        """[1, len(keys), vocab]. `feeds` and `cache`, which is [slots, tokens], are for a subclass that records."""
        rows = []
        for key in keys:
            if (row := self._read_row(row_name(key))) is None:
                raise NeedsModelError
            rows.append(np.frombuffer(row, "<f4"))
        return np.stack(rows)[None]


def _slot_of_hashes(slot: CacheSlot) -> CacheSlot:
    past = TensorSpec(slot.past.name, np.dtype(np.uint64), ("batch", "tokens"))
    return CacheSlot(past, slot.present, (1, 0), row_axis=0, time_axis=1)


def _hashes(by_role: Mapping[str, Array], past: list[Array]) -> tuple[list[int], Array]:
    """Each new token's hash, and the cache with them added. Each slot gets its own number, so that a swap shows."""
    count = by_role["input_ids"].shape[-1]
    cache = np.array(past, np.uint64) if past else np.zeros((0, 0), np.uint64)
    keys: list[int] = []
    for index in range(count):
        digest = hashlib.blake2b(cache.tobytes() if past else repr(keys).encode(), digest_size=7)
        for role in ("input_ids", "position_ids"):
            if role in by_role:
                digest.update(f"{by_role[role][0, index]} ".encode())
        if (mask := by_role.get("attention_mask")) is not None:
            digest.update(mask[0, : mask.shape[1] - (count - 1 - index)].tobytes())
        digest.update(bytes([int(by_role.get("use_long_rope", 0))]))
        keys.append(int.from_bytes(digest.digest()))
        cache = np.hstack([cache, keys[-1] + np.arange(len(past), dtype=np.uint64)[:, None]])
    return keys, cache
