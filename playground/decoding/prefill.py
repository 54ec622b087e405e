"""Running tokens that are already known through a model, a chunk at a time."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from playground.sampling.maths import Floats, Ids

if TYPE_CHECKING:
    from playground.models import Model

#: Positions in one model call while scoring, and so the most whose full logits are held at once.
CHUNK = 64


def common_length(first: Sequence[int] | Ids, second: Sequence[int] | Ids) -> int:
    """How many tokens two sequences share at their start."""
    length = min(len(first), len(second))
    differences = np.flatnonzero(np.not_equal(first[:length], second[:length]))
    return int(differences[0]) if len(differences) else length


def common_characters(first: str, second: str) -> int:
    return common_length(list(map(ord, first)), list(map(ord, second)))


def logits_by_position(model: "Model", ids: list[int], first: int, size: int = CHUNK) -> Iterator[Floats]:
    """Yield the logits after `ids[first]`, after `ids[first + 1]` and so on.

    The ids already in the list are prefilled `size` at a time. The caller may append a token between two yields, and
    that token is then decoded through the KV cache.
    """
    context = model.start()
    if first:
        context.feed(ids[:first])
    while True:
        yield from context.feed(ids[context.length : context.length + size], all_logits=True).logits[0]
