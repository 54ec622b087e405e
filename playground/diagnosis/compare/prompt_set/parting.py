"""Where two replies first part, and how close that choice was under A."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from playground.decoding.samples import SampleWriter
from playground.models.readers import common_length

#: A choice is close if A finds its own token less than twice as likely as B's.
_CLOSE_MARGIN = math.log(2)
_LISTED = 5

#: At one step of A's reply: its likeliest tokens in order, and then B's, each with its probability under A and B.
Probs = dict[int, tuple[float | None, float | None]]


class Choice(NamedTuple):
    """A token with its probability under each side. None is not known."""

    token: str
    prob_a: float | None
    prob_b: float | None


@dataclass(frozen=True, slots=True)
class Parting:
    #: How many of A's tokens the replies share.
    position: int
    a: Choice
    #: None if B goes on in a way that none of A's likeliest tokens spells, as it can with another tokenizer.
    b: Choice | None
    #: A's likeliest tokens, and B's choice.
    candidates: tuple[Choice, ...]
    #: Under A, the log-probability of its token less that of B's, in nats. None if that is not known.
    margin: float | None
    #: B's token is not among those that A lists, so the margin is at least this.
    is_lower_bound: bool = False

    @property
    def is_close(self) -> bool | None:
        if self.margin is not None and self.margin >= _CLOSE_MARGIN:
            return False
        return None if self.margin is None or self.is_lower_bound else True


def find_parting(a: SampleWriter, b: SampleWriter, probs: Sequence[Probs], share_ids: bool) -> Parting | None:
    """None if neither chose anything that the other did not, as when one only stops sooner."""
    mine, theirs = a.sample.token_ids, b.sample.token_ids
    position = common_length(mine, theirs)
    if share_ids and position < len(theirs):
        other: int | None = theirs[position]
    else:
        position, other = _by_text(a, b, probs)
    if position >= len(mine) or mine[position] not in probs[position]:
        return None
    choices = {token: Choice(a.model.tokenizer.label(token), *pair) for token, pair in probs[position].items()}
    chosen = None if other is None else choices.get(other)
    return _parting(position, choices[mine[position]], chosen, list(choices.values()))


def _by_text(a: SampleWriter, b: SampleWriter, probs: Sequence[Probs]) -> tuple[int, int | None]:
    """A's first token that B's text does not follow, and the longest of A's candidates there that it does follow."""
    piece, ended = a.model.tokenizer.piece, b.sample.finish == "eos"
    pieces = list(map(piece, a.sample.token_ids))
    theirs = b"".join(map(b.model.tokenizer.piece, b.sample.token_ids[: -1 if ended else None]))
    if ended and a.model.eos_ids:
        theirs += piece(a.model.eos_ids[0])
    shared = common_length(list(b"".join(pieces)), list(theirs))
    position = sum(end <= shared for end in accumulate(map(len, pieces)))
    if position == len(pieces) or (shared == len(theirs) and not ended):
        return len(pieces), None
    rest = theirs[sum(map(len, pieces[:position])) :]
    fitting = [token for token in probs[position] if piece(token) and rest.startswith(piece(token))]
    return position, max(fitting, key=lambda token: len(piece(token)), default=None)


def _parting(position: int, a: Choice, b: Choice | None, choices: Sequence[Choice]) -> Parting:
    is_bound = b is None or b.prob_a is None
    known = [each.prob_a for each in choices if each.prob_a is not None]
    other = b.prob_a if b and not is_bound else min(known, default=None)
    margin = None if not a.prob_a or other is None else math.log(a.prob_a / other) if other else math.inf
    listed = [each for place, each in enumerate(choices) if place < _LISTED or each is b]
    return Parting(position, a, b, tuple(listed), margin, is_bound)
