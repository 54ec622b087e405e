"""Where two replies first part, and how close that choice was under A."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from playground.decoding.prefill import common_length
from playground.diagnosis.compare.difference import PairedCandidate
from playground.models import Tokenizer

#: A choice is close if A finds its own token less than twice as likely as B's.
_CLOSE_MARGIN = math.log(2)
_LISTED = 5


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


def parting_at(
    position: int, pairs: Sequence[PairedCandidate], tokens: tuple[int, int], tokenizer: Tokenizer
) -> Parting:
    """For sides that share a vocabulary. `pairs` are their candidates where they chose `tokens`."""
    choices = {
        pair.token: Choice(tokenizer.label(pair.token), _known(pair.a.prob), _known(pair.b.prob)) for pair in pairs
    }
    return _parting(position, choices, *tokens)


def parting_of_texts(
    mine: Sequence[int], likeliest: Sequence[dict[int, float]], theirs: bytes, tokenizer: Tokenizer
) -> Parting | None:
    """For any two sides. `likeliest` has A's best tokens at each of its steps, and `theirs` is B's reply.

    B's choice is the longest of those tokens that its text goes on with. None if A wrote nothing that B did not.
    """
    pieces = [tokenizer.piece(token) for token in mine]
    shared = common_length(list(b"".join(pieces)), list(theirs))
    position = sum(end <= shared for end in accumulate(map(len, pieces)))
    if position >= len(mine) or mine[position] not in likeliest[position]:
        return None
    rest, probs = theirs[sum(map(len, pieces[:position])) :], likeliest[position]
    fitting = [token for token in probs if tokenizer.piece(token) and rest.startswith(tokenizer.piece(token))]
    other = max(fitting, key=lambda token: len(tokenizer.piece(token)), default=None)
    choices = {token: Choice(tokenizer.label(token), _known(prob), None) for token, prob in probs.items()}
    return _parting(position, choices, mine[position], other)


def _parting(position: int, choices: dict[int, Choice], mine: int, theirs: int | None) -> Parting:
    """`choices` begins with A's likeliest, in order."""
    a, b = choices[mine], None if theirs is None else choices.get(theirs)
    is_bound = b is None or b.prob_a is None
    known = [each.prob_a for each in choices.values() if each.prob_a is not None]
    other = b.prob_a if b and not is_bound else min(known, default=None)
    margin = None if not a.prob_a or other is None else math.log(a.prob_a / other) if other else math.inf
    listed = [each for place, each in enumerate(choices.values()) if place < _LISTED or each is b]
    return Parting(position, a, b, tuple(listed), margin, is_bound)


def _known(prob: float) -> float | None:
    return None if math.isnan(prob) else prob
