"""A checkpoint's weights as a graph asks for them: by name and shape, with any adapter merged in."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from playground.convert.names import Progress
from playground.convert.weights.source import StoredTensor, Weights, count_parameters, short_name
from playground.errors import PlaygroundError

if TYPE_CHECKING:  # It brings in ml_dtypes, which is slow to import.
    from playground.convert.weights.lora import Adapter

# Older checkpoints store masks and rotary frequencies, which follow from the config.
BUFFERS = re.compile(r"(\.(attn|attention)\.(masked_)?bias|rotary_emb\.inv_freq)$")
_HEAD = "lm_head"


class Checkpoint:
    """Records which weights were read, because one that is left over means that the graph lacks part of the model."""

    def __init__(
        self,
        tensors: Mapping[str, StoredTensor],
        adapter: "Adapter | None",
        progress: Progress,
        unused: tuple[str, ...] = (),
    ) -> None:
        """`unused` holds the prefixes of weights that may be left over, such as an image encoder's."""
        named = {short_name(key): tensor for key, tensor in tensors.items() if not BUFFERS.search(key)}
        self._tensors = {name: tensor for name, tensor in named.items() if not name.startswith(unused)}
        self._unused = unused
        self._unread = set(self._tensors)
        self._adapter = adapter
        self._progress = progress
        self._sizes = {name: count_parameters([tensor]) for name, tensor in self._tensors.items()}

    def has(self, prefix: str) -> bool:
        """Whether any weight's name starts with this."""
        return any(name.startswith(prefix) for name in self._tensors)

    def tensor(self, name: str, *shape: int) -> Weights:
        return self._adapted(name, self._read(name, shape))

    def vector(self, name: str, size: int) -> Weights:
        return self.tensor(name, size)

    def matrix(self, module: str, rows: int, columns: int, *, transposed: bool = False) -> Weights:
        """The module's weight as [rows, columns]. `transposed` says that it is stored the other way, as GPT-2's are."""
        name = f"{module}.weight"
        stored = self._read(name, (columns, rows) if transposed else (rows, columns))
        return self._adapted(name, stored.T if transposed else stored, transposed=transposed)

    def linear(self, module: str, outputs: int, inputs: int, *, bias: bool) -> list[Weights]:
        """A linear layer's matrix, then its bias if it has one."""
        matrix = self.matrix(module, outputs, inputs)
        return [matrix, self.vector(f"{module}.bias", outputs)] if bias else [matrix]

    def embedding_and_head(self, module: str, rows: int, columns: int, *, tied: bool) -> tuple[Weights, Weights]:
        """The token embedding and the LM head, each [vocab, hidden]. They are the same array when they are equal."""
        table, head = f"{module}.weight", f"{_HEAD}.weight"
        # A tied pair is saved under either name, or both.
        stored_table = self._read(head if tied and table not in self._tensors else table, (rows, columns))
        stored_head = stored_table if tied and head not in self._tensors else self._read(head, (rows, columns))
        if tied and not np.array_equal(stored_table, stored_head):
            raise PlaygroundError(
                f"config.json sets tie_word_embeddings, but the checkpoint's {head} differs from its {table}. "
                "Set tie_word_embeddings to false to use both."
            )
        embedding = self._adapted(table, stored_table)
        return embedding, self._adapted(head, stored_table if tied else stored_head)

    def tied_tables(self, modules: Sequence[str], rows: int, columns: int) -> list[Weights]:
        """The weight of each module, where one that is not stored takes the first that is. Equal ones are one array."""
        names = [f"{module}.weight" for module in modules]
        stored = [name for name in names if name in self._tensors] or names[:1]
        first = self._read(stored[0], (rows, columns))
        tables = []
        for name in names:
            own = self._read(name, (rows, columns)) if name in stored[1:] else first
            tables.append(self._adapted(name, first if np.array_equal(own, first) else own))
        return tables

    def check_all_read(self) -> None:
        if self._unread:
            raise PlaygroundError(
                f"The checkpoint has {len(self._unread)} weights that its config.json does not account for, such as "
                f"{', '.join(sorted(self._unread)[:3])}. Leaving them out would change the logits. "
                "Use the config.json saved with these weights, or export the model to ONNX with Optimum."
            )
        if self._adapter:
            self._adapter.check_all_merged(self._unused)

    def _read(self, name: str, shape: tuple[int, ...]) -> Weights:
        if name not in self._tensors:
            raise PlaygroundError(
                f"The checkpoint has no {name}, which its config.json calls for. "
                "Check that every shard is there, and that the config was saved with these weights."
            )
        tensor = self._tensors[name]
        if tensor.shape != shape:
            raise PlaygroundError(
                f"{name} has the shape {list(tensor.shape)}, but config.json calls for {list(shape)}. "
                "Use the config.json saved with these weights."
            )
        left = sum(self._sizes[unread] for unread in self._unread)
        self._progress("Converting to ONNX", 1 - left / sum(self._sizes.values()))
        self._unread.discard(name)
        return tensor.read()

    def _adapted(self, name: str, weights: Weights, *, transposed: bool = False) -> Weights:
        return self._adapter.merge(name, weights, transposed=transposed) if self._adapter else weights
