"""What decoding needs of a model. A local graph is one kind; anything else that has these members works as well."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from playground.models.tokenization.conversation import Conversation
from playground.models.tokenization.tokenizer import Tokenizer


@dataclass(frozen=True)
class ModelOutput:
    #: [rows, new tokens or 1, vocab]
    logits: NDArray[np.float32]
    #: [rows, new tokens, hidden]
    hidden: NDArray[np.float32] | None = None
    #: [rows, layers, vocab], at the last position
    lens: NDArray[np.float32] | None = None


class ModelContext(Protocol):
    """A batch of equally long token sequences, and what the model caches for them. It serves one caller at a time."""

    @property
    def ids(self) -> NDArray[np.int64]:
        """[rows, length]"""

    @property
    def length(self) -> int: ...

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""

    def feed(
        self, tokens: Any, *, all_logits: bool = False, hidden: bool = False, positions: Any = None, lens: bool = False
    ) -> ModelOutput:
        """Append `tokens`, shaped [rows, n] or a flat list for one row, and return the logits after the last of them.

        `all_logits` asks for the logits after every new token. If the call fails, the sequences are as they were.
        """

    def truncate(self, length: int) -> None:
        """Go back to the first `length` tokens."""

    def select(self, rows: Sequence[int]) -> None:
        """Keep, reorder or repeat rows, as beam search does after each step."""

    def copy(self) -> Self: ...

    def batch_size(self, length: int) -> int:
        """How many sequences of this length are best stepped together. 1 if a batch is no quicker, or not as exact."""


class LanguageModel(Protocol):
    name: str
    tokenizer: Tokenizer
    #: How many logits there are at each position.
    vocab_size: int
    context_length: int
    eos_ids: tuple[int, ...]
    bos_id: int | None
    #: What was found wrong with the model or worked round. Every result repeats them in its notes.
    warnings: tuple[str, ...]

    def encode(self, text: str | Conversation, chat: bool = False) -> list[int]: ...

    def decode(self, ids: Iterable[int]) -> str: ...

    def start(self) -> ModelContext:
        """A context that holds no tokens yet."""

    def require(self, ability: str) -> None:
        """Raise a `PlaygroundError` that says why, if the model lacks an ability such as "hidden_states"."""
