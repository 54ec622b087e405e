"""A server as a side: its tokens, and the distance between two top lists."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import TypeVar

import numpy as np

from playground.diagnosis.compare.difference import TOP, Difference, PairedCandidate, TokenRating
from playground.diagnosis.compare.sides import ModelSide, Side, with_cache
from playground.errors import PlaygroundError
from playground.medium import worded
from playground.models import NoCandidatesError, Tokenizer
from playground.sampling.distribution import HIDDEN_MASS, Distribution
from playground.sampling.maths import log_softmax, rank

LOWER_BOUNDS = (
    "A server lists only its top tokens. Those that both sides list are compared one by one, and all the others as one "
    "group, so each figure marked ≥ is a lower bound."
)
UNLISTED = (
    "A server's other tokens could not be compared, so the true KL may be of any size. To settle it, compare with the "
    "file that the server runs, or with a server that lists every token, as llama-server does."
)

_S = TypeVar("_S", bound=Side)


def with_real_tokens(side: _S, other: Side, given: Tokenizer | None = None) -> _S:
    """A server that gives no token ids gets the `given` tokenizer, or else the other side's."""
    if not isinstance(side, ModelSide) or side.model.can("token_ids"):
        return side
    if given is None and isinstance(other, ModelSide) and other.model.can("token_ids"):
        given = other.model.tokenizer
    if given is None or given.is_ids_only:
        advice = worded("name the model's repo with --tokenizer", "choose “Many prompts”, which needs only its text")
        raise PlaygroundError(f"{side.name} gives no token ids. To compare it, {advice}.")
    return replace(side, model=side.model.with_tokenizer(given))


def first_position(sides: Sequence[Side], ids: Sequence[int]) -> int:
    """A server that takes text cannot be asked what follows the start token alone."""
    for side in sides:
        if isinstance(side, ModelSide) and not side.model.can("whole_vocabulary") and len(ids) > 1:
            try:
                side.model.distribution(ids[:1])
            except NoCandidatesError:
                return 1
    return 0


def distributions(side: Side, ids: list[int], first: int) -> Iterator[Distribution]:
    """Like `side.rows`, as log-probabilities."""
    if isinstance(side, ModelSide) and not side.model.can("whole_vocabulary"):
        model = side.model
        if side.reader is with_cache:
            model.require("cache")
        model.require_budget(ids, first + 1)
        return (model.distribution(ids[: position + 1]) for position in count(first))
    return (Distribution.from_logprobs(log_softmax(Distribution(row).logits)) for row in side.rows(ids, first))


def listed_difference(a: Distribution, b: Distribution) -> Difference:
    """The distance over the tokens that both sides list, with all the others taken as one."""
    width = min(len(a.logits), len(b.logits))
    shared = np.flatnonzero(np.isfinite(a.logits[:width]) & np.isfinite(b.logits[:width]))
    mine, theirs = (np.append(p, max(1 - p.sum(), HIDDEN_MASS)) for p in (a.probs[shared], b.probs[shared]))
    gaps = np.abs(b.logits[shared] - a.logits[shared])
    logs = np.append(a.logits[shared] - b.logits[shared], np.log(mine[-1] / theirs[-1]))
    best = [each.best(TOP).tolist() for each in (a, b)]
    return Difference(
        kl=max(float(mine @ logs), 0.0),
        total_variation=min(float(np.abs(mine - theirs).sum()) / 2, 1.0),
        logit_gap=float(gaps.max()) if len(shared) else None,
        gap_token=int(shared[gaps.argmax()]) if len(shared) else None,
        offset=None,
        rank_changes=sum(one != other for one, other in zip(*best, strict=False)),
        tops=(_top(a, b), _top(b, a)),
        broken=(False, False),
        is_lower_bound=True,
        estimated=(estimate_reason(a) is not None, estimate_reason(b) is not None),
        pairs=tuple(PairedCandidate(t, _score(a, t), _score(b, t)) for t in dict.fromkeys(best[0] + best[1])),
    )


def estimate_reason(raw: Distribution) -> str | None:
    """Why a list may not be the model's own, if it may not."""
    return raw.caveat or next(iter(raw.guessed.values()), None)


def _top(raw: Distribution, other: Distribution) -> int | None:
    """An unnamed top token may be the other side's, unless that one is listed further down."""
    if not has_unnamed_leader(raw):
        return int(raw.best(1)[0])
    theirs = int(other.best(1)[0])
    return None if raw.lists(theirs) or has_unnamed_leader(other) else theirs


def _score(raw: Distribution, token: int) -> TokenRating:
    if token >= len(raw.logits) or not raw.lists(token):
        return TokenRating(np.nan, np.nan, None)
    return TokenRating(float(raw.logits[token]), float(raw.probs[token]), rank(raw.logits, token))


def has_unnamed_leader(raw: Distribution) -> bool:
    """Whether a token that the server could not name may be likelier than the best that it lists."""
    return raw.ceiling > raw.logits[raw.best(1)[0]]
