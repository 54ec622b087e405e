"""The draw: one random number in [0, 1) picks one token from the probabilities laid end to end, largest first."""

import hashlib
import secrets
from collections.abc import Sequence

import numpy as np

from playground.lazy import lazy
from playground.sampling.maths import Floats, Ids, above, descending, top_ids

MAX_SEED = 2**53 - 1  # the largest integer that JavaScript, and so the page, holds exactly
# Most draws pick a token that is at least this likely, and few tokens are. So those are sorted first.
_LIKELY = 1e-4
# More than the order of adding can move a sum of probabilities, as a share of it.
_MARGIN = 1e-9


def random_number(seed: int, position: int, purpose: str = "draw") -> float:
    """Uniform in [0, 1) and a function of its arguments alone, so any step can be repeated without the others.

    It is a hash, not a generator, so that stored runs give the same tokens under any version of numpy.
    """
    digest = hashlib.blake2b(f"{purpose}:{seed}:{position}".encode(), digest_size=8).digest()
    return (int.from_bytes(digest, "big") >> 11) / 2**53


def fresh_seed() -> int:
    return secrets.randbelow(1_000_000)


class Drawable:
    """The tokens that a draw can pick, in the order of their ids. After a cut they are few, and quick to go through."""

    def __init__(self, probs: Floats) -> None:
        self.ids: Ids = (probs > 0).nonzero()[0]
        self.probs: Floats = probs if len(self.ids) == len(probs) else probs[self.ids]
        self.total = float(self.probs.sum())

    @property
    def likeliest(self) -> int:
        return int(self.ids[self.probs.argmax()]) if len(self.ids) else 0

    def draw(self, number: float) -> int:
        """The token whose stretch of the cumulative bar holds `number`."""
        if len(self.ids) == 0:
            return 0  # Only a faulty sampler gets here, with NaN everywhere; argmax of that is 0 too.
        ranked, ends = self._likely
        place = int(ends.searchsorted((number - _MARGIN) * self.total))
        if place == len(ranked) or ends[place] < (number + _MARGIN) * self.total:
            ranked, ends = self._all  # The number is past the likely tokens, or near the edge of an interval.
            place = min(int(ends.searchsorted(number * ends[-1], side="right")), len(ranked) - 1)
        # Sorting the values is several times quicker than sorting the ids. Equal ones lie in the order of their ids.
        return int(self.ids[self.probs == ranked[place]][place - np.count_nonzero(ranked > ranked[place])])

    @lazy
    def _likely(self) -> tuple[Floats, Floats]:
        ranked = descending(self.probs[self.probs >= _LIKELY])
        return ranked, ranked.cumsum()

    @lazy
    def _all(self) -> tuple[Floats, Floats]:
        ranked = descending(self.probs)
        return ranked, ranked.cumsum()

    def mass_before(self, token: int) -> float:
        """Where the token's stretch starts. One that cannot be drawn has an empty stretch, at the end."""
        place = int(self.ids.searchsorted(token))
        if place == len(self.ids) or self.ids[place] != token:
            return self.total
        return float(self.probs[above(self.probs, place)].sum())


def draw_many(probs: Floats, numbers: Sequence[float]) -> Ids:
    """`Drawable.draw` for each of `numbers`."""
    ranked = top_ids(probs, int(np.count_nonzero(probs > 0)))
    ends = np.cumsum(probs[ranked])
    return ranked[np.searchsorted(ends, np.asarray(numbers) * ends[-1], side="right").clip(max=len(ranked) - 1)]
