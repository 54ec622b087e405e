"""What the model panel says about a model."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from playground.convert.files import gigabytes
from playground.models.runtime.session import TensorSpec

ABILITIES = {
    "hidden_states": "No hidden states",
    "lens": "No logit lens",
    "chat": "No chat",
    "positions": "No position ids",
    "cache": "No KV cache",
}


@dataclass(frozen=True)
class ModelInfo:
    source: str
    family: str
    runtime: str
    provider: str
    precision: str
    """What really runs, whatever was asked for."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    cache_layout: str
    nbytes: int
    """Of the weights."""
    vocabulary: str
    context_length: int
    missing: Mapping[str, str]
    """Each ability that the model lacks, and why."""
    notes: tuple[str, ...]

    def rows(self) -> list[tuple[str, str]]:
        return [
            ("Source", self.source),
            ("Format", self.family),
            ("Runtime", f"{self.runtime} on {self.provider}"),
            ("Precision", self.precision),
            ("Weights", gigabytes(self.nbytes)),
            ("Vocabulary", self.vocabulary),
            ("Context length", f"{self.context_length:,} tokens"),
            ("Inputs", "\n".join(self.inputs)),
            ("Outputs", "\n".join(self.outputs)),
            ("Cache layout", self.cache_layout),
            *((ABILITIES[ability], reason) for ability, reason in self.missing.items()),
            *(("Note", note) for note in self.notes),
        ]


def summarise(ports: Iterable[TensorSpec]) -> tuple[str, ...]:
    """One line for the ports that differ only in their layer's number."""
    groups: dict[str, list[TensorSpec]] = {}
    for port in ports:
        groups.setdefault(str(TensorSpec(re.sub(r"\d+", "N", port.name, count=1), port.dtype, port.shape)), []).append(
            port
        )
    return tuple(f"{line} × {len(group)}" if len(group) > 1 else str(group[0]) for line, group in groups.items())
