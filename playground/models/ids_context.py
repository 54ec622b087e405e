"""The context of a model that is given whole texts: a server, or an object in Python."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from playground.errors import PlaygroundError
from playground.models.model import Model, ModelOutput, as_rows, check_truncation, checked_selection
from playground.models.runtime.session import Array


class IdsContext(ABC):
    """It holds the ids, and a subclass says how to get their logits."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.ids: NDArray[np.int64] = np.zeros((1, 0), np.int64)

    @abstractmethod
    def _read(self, ids: Array, count: int, hidden: bool) -> ModelOutput:
        """The outputs at the last `count` positions of each row."""

    @property
    def length(self) -> int:
        return self.ids.shape[1]

    @property
    def nbytes(self) -> int:
        return self.ids.nbytes

    def feed(
        self, tokens: Any, *, all_logits: bool = False, hidden: bool = False, positions: Any = None, lens: bool = False
    ) -> ModelOutput:
        for ability, wanted in (("hidden_states", hidden), ("lens", lens), ("positions", positions is not None)):
            if wanted:
                self._model.require(ability)
        new = as_rows(tokens, "Token ids", self._model.vocab_size)
        if self.length and len(new) != len(self.ids):
            raise PlaygroundError(f"The context has {len(self.ids)} rows, but was given tokens for {len(new)}.")
        ids = np.hstack([self.ids, new]) if self.length else new.copy()
        output = self._read(ids, new.shape[1] if all_logits or hidden else 1, hidden)
        self.ids = ids
        return output if all_logits else ModelOutput(output.logits[:, -1:], output.hidden)

    def batch_size(self, length: int) -> int:
        return 1

    def truncate(self, length: int) -> None:
        check_truncation(length, self.length)
        self.ids = self.ids[:, :length]

    def select(self, rows: Sequence[int]) -> None:
        chosen = checked_selection(rows, len(self.ids))
        self.ids = self.ids[chosen]

    def copy(self) -> Self:
        return copy.copy(self)
