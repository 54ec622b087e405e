"""What the model panel says about a model."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from playground.convert.files import gigabytes
from playground.convert.weights.source import WeightsSource
from playground.models.runtime.session import TensorSpec
from playground.sampling.recommended import Recommended

#: Stands for the context length of a model that states none, or that crops its text.
UNLIMITED = 2**20
#: Each has the heading of its row in the Model view, where a model lacks it. One with None has no row.
ABILITIES = {
    "graph": None,
    "logits": None,
    "local_tokenizer": None,
    "hidden_states": "No hidden states",
    "lens": "No logit lens",
    "chat": "No chat",
    "positions": "No position ids",
    "cache": "No KV cache",
    "whole_vocabulary": "No whole vocabulary",
    "token_ids": "No token ids",
    "prompt_scores": "No scores for the prompt",
    "continuing": "No continuing a reply",
}


@dataclass(frozen=True)
class LengthLimit:
    """A length that the model's author chose, and may not expect to meet: a block size, or a graph's fixed shape."""

    tokens: int
    note: str


@dataclass(frozen=True)
class ModelInfo:
    """What does not apply to a model is left empty, and gets no row."""

    source: str
    family: str
    runtime: str
    provider: str = ""
    #: The precision that the graph runs in, which may not be the one asked for.
    precision: str = ""
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    cache_layout: str = ""
    #: The size of the weights.
    nbytes: int = 0
    vocabulary: str = ""
    context_length: int = UNLIMITED
    #: Each ability that the model lacks, and why.
    missing: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    #: The notes that bear on every result, such as a KV cache that had to be switched off.
    warnings: tuple[str, ...] = ()
    #: How the GGUF file that the model came from stores its weights, such as "Q8_0".
    quantisation: str | None = None
    #: If an execution provider other than the CPU was asked for: a sentence on how much of the graph it runs.
    placement: str | None = None
    #: For a server: what it lists at each position.
    candidates: str = ""
    #: For a server: which model it runs, and on what, to stand beside an address in a list of models.
    served_as: str = ""
    limit: LengthLimit | None = None
    recommended: Recommended | None = None
    #: Reads the config and the tensors in the model's own files, for a format whose tensors can be told apart.
    weights: Callable[[], WeightsSource] | None = field(default=None, compare=False, repr=False)
    #: Reads the model's own files whole, and gives what is the same for every copy of them.
    digest: Callable[[], str] | None = field(default=None, compare=False, repr=False)

    @property
    def where_it_runs(self) -> str:
        if self.candidates:
            return self.placement or f"This model runs on {self.runtime}, so no execution provider applies."
        return self.placement or f"{self.runtime} runs this model on {self.provider}."

    def rows(self) -> list[tuple[str, str]]:
        on_a_server = [("Server", self.runtime), ("Candidates", self.candidates)]
        here = [
            ("Format", self.family),
            ("Runtime", f"{self.runtime} on {self.provider}"),
            # A provider that runs none of the nodes has a note, which names it.
            ("Nodes", "" if self.provider.startswith("CPU") else self.placement),
            ("GGUF quantisation", self.quantisation),
            ("Precision", self.precision),
        ]
        rows = [
            ("Source", self.source),
            *(on_a_server if self.candidates else here),
            ("Weights", gigabytes(self.nbytes) if self.nbytes else ""),
            ("Vocabulary", self.vocabulary),
            ("Context length", "" if self.context_length == UNLIMITED else f"{self.context_length:,} tokens"),
            ("Recommended settings", str(self.recommended or "")),
            ("Inputs", "\n".join(self.inputs)),
            ("Outputs", "\n".join(self.outputs)),
            ("Cache layout", self.cache_layout),
            *((heading, self.missing.get(ability)) for ability, heading in ABILITIES.items()),
            *(("Warning" if note in self.warnings else "Note", note) for note in self.notes),
            ("Note", self.limit.note if self.limit else ""),
        ]
        return [(heading, text) for heading, text in rows if heading and text]


def summarise(tensors: Iterable[TensorSpec]) -> tuple[str, ...]:
    """A line for each input or output, with those that differ only in their layer's number on one line."""
    groups: dict[str, list[TensorSpec]] = {}
    for tensor in tensors:
        any_layer = TensorSpec(re.sub(r"\d+", "N", tensor.name, count=1), tensor.dtype, tensor.shape)
        groups.setdefault(str(any_layer), []).append(tensor)
    return tuple(f"{line} × {len(group)}" if len(group) > 1 else str(group[0]) for line, group in groups.items())
