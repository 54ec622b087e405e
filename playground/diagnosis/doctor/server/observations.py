"""A completion as arrays: at each position, the listed tokens, what is known of their repeats, and the one drawn."""

import re
from collections import defaultdict
from dataclasses import dataclass, fields
from functools import cache, lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from playground.diagnosis.doctor.server.endpoint import Completion
from playground.lazy import lazy
from playground.sampling.maths import Mask
from playground.servers.responses import ResponsePosition

Matrix = NDArray[np.float64]

#: Log-probabilities this close may be in either order, and a token this close to a cut may be on either side.
TIE = 0.02
_SPECIAL = re.compile(rb"<.+>|\[.+\]|bytes?:.*", re.S)
#: No penalty that is sent lifts a token that is this far below the top one.
_FAR_BEHIND = 8.0
#: The log-probability of a place in a list that the server left empty.
_ABSENT = -200.0


@dataclass(frozen=True, eq=False)
class Observations:
    """The arrays are [positions, listed + 1]. The last column is the likeliest that an unlisted token can be."""

    logprobs: Matrix
    #: Whether a draw of this token would be reported for certain. Servers drop the end of text and parts of characters.
    reported: Mask
    #: How often the token was written so far.
    written: Matrix
    #: How often it occurs in the prompt, at most.
    prompted: Matrix
    #: The first and the last place that the token may have among the listed ones, given ties. The top is 0.
    best_rank: NDArray[np.intp]
    worst_rank: NDArray[np.intp]
    #: [positions]: the column of the token that was drawn.
    drawn: NDArray[np.intp]

    @classmethod
    def of(cls, completion: Completion, listed: int) -> Self:
        """It stops at a token that may be misreported, since the history is in doubt from there on.

        A position is left out if its list stops short while its tokens are still likely, or is missing.
        """
        cells: list[float] = []
        drawn, in_prompt = [], cache(completion.context.count)
        written: defaultdict[bytes, int] = defaultdict(int)
        for position in completion.positions:
            token, top = position.token.piece or b"", position.top[:listed]
            pieces = [each.piece or b"" for each in top]
            if not is_plain(token) or pieces.count(token) > 1:
                break
            if not top or (len(top) < listed and top[0].logprob - top[-1].logprob < _FAR_BEHIND):
                written[token] += 1
                continue
            plain = [*map(is_plain, pieces)]
            row: tuple[list[Any], ...] = (
                [each.logprob for each in top],
                [is_whole and pieces.count(piece) == 1 for piece, is_whole in zip(pieces, plain, strict=True)],
                [written[piece] for piece in pieces],
                [in_prompt(piece) if is_whole else 9 for piece, is_whole in zip(pieces, plain, strict=True)],
            )
            for column, rest in zip(row, (top[-1].logprob, False, 0, 0), strict=True):
                cells += [*column, *[rest] * (listed + 1 - len(top))]
            drawn.append(pieces.index(token) if token in pieces else listed)
            written[token] += 1
        logprobs, reported, counts, prompted = np.array(cells, float).reshape(-1, 4, listed + 1).swapaxes(0, 1)
        logprobs = logprobs.clip(_ABSENT, 0)
        behind = logprobs[:, None, :] - logprobs[:, :, None]
        ranks = (behind > TIE).sum(axis=2), (behind >= -TIE).sum(axis=2) - 1
        return cls(logprobs, reported > 0, counts, prompted, *ranks, np.array(drawn, dtype=np.intp))

    def __len__(self) -> int:
        return len(self.drawn)

    @lazy
    def gaps(self) -> Matrix:
        """How far each token's log-probability is below the top token's."""
        return self.logprobs[:, :1] - self.logprobs

    @property
    def may_repeat(self) -> Mask:
        return self.written + self.prompted > 0

    @property
    def passed_over(self) -> Mask:
        """The tokens that were clearly likelier than the drawn one."""
        return self.logprobs > self.logprobs[np.arange(len(self)), self.drawn, None] + TIE

    def without_repeats(self) -> Self:
        """The positions where a penalty could touch none of the likely tokens."""
        keep = ~(self.may_repeat & (self.gaps < 3)).any(axis=1)
        return type(self)(*(getattr(self, field.name)[keep] for field in fields(self)))


@lru_cache(maxsize=4096)
def is_plain(piece: bytes) -> bool:
    is_whole = "\ufffd" not in piece.decode(errors="replace")
    return bool(piece) and is_whole and not _SPECIAL.fullmatch(piece)


def same_tokens(first: Completion, second: Completion) -> int:
    """How many tokens the two begin with in common."""
    pairs = list(zip(first.positions, second.positions, strict=False))
    return next((at for at, (a, b) in enumerate(pairs) if a.token.piece != b.token.piece), len(pairs))


def list_difference(first: Completion, second: Completion) -> float:
    """The most that the five best tokens move against one another, wherever the two texts have the same history."""
    pairs = list(zip(first.positions, second.positions, strict=False))[: same_tokens(first, second) + 1]
    return max((_movement(a, b) for a, b in pairs), default=np.inf)


def list_scale(first: ResponsePosition, second: ResponsePosition) -> float | None:
    """The one factor by which the gaps between the five best tokens have grown, as under a temperature. Else None."""
    after = {each.piece: each.logprob for each in reversed(second.top)}
    pairs = [(each.logprob, after.get(each.piece, -np.inf)) for each in first.top[:5]]
    with np.errstate(invalid="ignore"):
        before, changed = (np.array(pairs[:1]) - np.array(pairs)).T
    if len(pairs) < 3 or not np.isfinite(changed).all() or before.max() < 0.1:
        return None
    scale = float(before @ changed / (before @ before))
    return scale if scale > 0 and np.abs(changed / scale - before).max() < 0.05 * before.max() else None


def _movement(first: ResponsePosition, second: ResponsePosition) -> float:
    if not first.top or len(second.top) < len(first.top[:5]):
        return np.inf
    after = {each.piece: each.logprob for each in reversed(second.top)}
    before = {each.piece: each.logprob for each in reversed(first.top[:5])}
    unlisted = second.top[-1].logprob
    return float(np.ptp([max(after.get(piece, unlisted), _ABSENT) - max(before[piece], _ABSENT) for piece in before]))
