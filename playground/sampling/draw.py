"""The draw: one random number in [0, 1) picks one token from the probabilities laid end to end, largest first."""

import hashlib
import secrets
from collections.abc import Sequence

import numpy as np

from playground.sampling.maths import Floats, Ids, descending, top_ids

MAX_SEED = 2**53 - 1  # the largest integer that JavaScript, and so the page, holds exactly


def random_number(seed: int, position: int, purpose: str = "draw") -> float:
    """Uniform in [0, 1) and a function of its arguments alone, so any step can be repeated without the others.

    It is a hash, not a generator, so that stored runs give the same tokens under any version of numpy.
    """
    digest = hashlib.blake2b(f"{purpose}:{seed}:{position}".encode(), digest_size=8).digest()
    return (int.from_bytes(digest, "big") >> 11) / 2**53


def fresh_seed() -> int:
    return secrets.randbelow(1_000_000)


def draw(probs: Floats, number: float) -> int:
    """The token whose stretch of the cumulative bar holds `number`."""
    ranked = descending(probs[probs > 0])
    if len(ranked) == 0:
        return 0  # Only a faulty sampler gets here, with NaN everywhere; argmax of that is 0 too.
    ends = np.cumsum(ranked)
    place = min(int(np.searchsorted(ends, number * ends[-1], side="right")), len(ranked) - 1)
    equals = np.flatnonzero(probs == ranked[place])
    return int(equals[place - np.count_nonzero(ranked > ranked[place])])


def draw_many(probs: Floats, numbers: Sequence[float]) -> Ids:
    """`draw` for each of `numbers`."""
    ranked = top_ids(probs, int(np.count_nonzero(probs > 0)))
    ends = np.cumsum(probs[ranked])
    return ranked[np.searchsorted(ends, np.asarray(numbers) * ends[-1], side="right").clip(max=len(ranked) - 1)]
