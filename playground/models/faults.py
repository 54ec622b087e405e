"""Experiments that find what is wrong with a model from its outputs alone, whether it is a graph or a function."""

from collections.abc import Callable, Iterable
from typing import TypedDict

import numpy as np

from playground.models.runtime.session import Array

#: Two ways to compute the same logits may differ by this share of the distance between two texts' logits.
ROUGH_TOLERANCE = 0.25
_TOLERANCES = {"fp64": 1e-3, "fp32": 1e-3, "fp16": 0.05}
_NO_EFFECT = 1e-5


class Faults(TypedDict):
    """The fields of `Capabilities` that have these names."""

    is_random: bool
    sees_later_tokens: bool
    ignores_context: bool


def tolerance_of(precision: str) -> float:
    return _TOLERANCES.get(precision, ROUGH_TOLERANCE)


def find_faults(read: Callable[[Array], Array], texts: Iterable[Array], vocab_size: int, share: float) -> Faults:
    """Run each text again, then with its end changed, then with its start changed, and see which logits move.

    `read` gives the logits of one pass over a text: [positions, vocab], or [1, vocab] for the last position alone.
    """
    sees_later = uses_context = has_context = False
    for text in texts:
        half, others = len(text) // 2, (text + 1) % vocab_size
        logits, other_end = read(text), read(np.concatenate([text[:half], others[half:]]))
        scale = distance(logits[half - len(text) :], other_end[half - len(text) :])
        if distance(logits, read(text)) > _TOLERANCES["fp32"] * scale:
            # Noise moves every logit, so it hides the other faults.
            return {"is_random": True, "sees_later_tokens": False, "ignores_context": False}
        if half:
            other_start = read(np.concatenate([others[:-1], text[-1:]]))
            sees_later |= len(logits) > 1 and distance(logits[:half], other_end[:half]) > share * scale
            uses_context |= distance(logits[-1], other_start[-1]) > _NO_EFFECT * scale
            has_context = True
    return {"is_random": False, "sees_later_tokens": sees_later, "ignores_context": has_context and not uses_context}


def are_probs(rows: Array) -> bool:
    return bool(rows.min() >= 0 and np.all(np.abs(rows.sum(axis=-1, dtype=np.float64) - 1) < 0.01))


def are_logprobs(rows: Array) -> bool:
    return bool(rows.max() <= 0 and np.all(np.abs(np.exp(rows.astype(np.float64)).sum(axis=-1) - 1) < 1e-3))


def distance(one: Array, other: Array) -> float:
    """The root mean square, leaving out bans and any shift of a whole row, which changes no probability."""
    if one.size == 0:
        return 0.0
    difference = np.maximum(one, -1e4).astype(np.float64) - np.maximum(other, -1e4)
    return float(np.sqrt(difference.var(axis=-1).mean()))
