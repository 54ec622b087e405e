"""The stages that adjust or ban particular tokens. They read the history and keep no state, so undo is free."""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from playground.errors import PlaygroundError
from playground.sampling.maths import Floats, Ids
from playground.sampling.stage import SamplerContext
from playground.sampling.values import BiasTable

# DRY grows exponentially; past this it is as good as a ban, and it stays finite.
MAX_DRY_PENALTY = 1e30


def logit_bias(logits: Floats, biases: Mapping[int, float], context: SamplerContext) -> Floats:
    tokens, amounts = (biases if isinstance(biases, BiasTable) else BiasTable(biases.items())).arrays
    if len(tokens) and tokens[-1] >= len(logits):
        token = tokens[np.searchsorted(tokens, len(logits))]
        raise PlaygroundError(f"logit_bias names token {token}, but ids end at {len(logits) - 1}. Remove it.")
    result = logits.copy()
    result[tokens] += amounts.astype(logits.dtype)
    return result


def repetition_penalty(logits: Floats, penalty: float, context: SamplerContext) -> Floats:
    """Push each token seen so far down once, whichever its sign (Keskar et al. 2019, corrected)."""
    result = logits.copy()
    seen = context.recent  # A token that is there twice is given the same value twice.
    result[seen] = np.where(logits[seen] > 0, logits[seen] / penalty, logits[seen] * penalty)
    return result


def frequency_penalty(logits: Floats, penalty: float, context: SamplerContext) -> Floats:
    counts = np.bincount(context.counted, minlength=len(logits))
    return subtract(logits, penalty * counts, context)


def presence_penalty(logits: Floats, penalty: float, context: SamplerContext) -> Floats:
    counts = np.bincount(context.counted, minlength=len(logits))
    return subtract(logits, penalty * (counts > 0), context)


def subtract(logits: Floats, amounts: Floats, context: SamplerContext) -> Floats:
    if context.engine.adds_below_zero:
        return np.where(logits >= 0, logits - amounts, logits + amounts)
    return logits - amounts


def dry(logits: Floats, multiplier: float, context: SamplerContext) -> Floats:
    """Don't repeat yourself: penalise the token that would extend a repeat, exponentially in the repeat's length."""
    result = logits.copy()
    for token, length in repeat_lengths(context).items():
        excess = length - context.settings.dry_allowed_length
        if excess >= 0:
            with np.errstate(over="ignore"):
                result[token] -= min(multiplier * np.float64(context.settings.dry_base) ** excess, MAX_DRY_PENALTY)
    return result


def repeat_lengths(context: SamplerContext) -> dict[int, int]:
    """For each token, how long a repeat it would extend: the longest suffix of the text that it has followed before."""
    window = context.settings.dry_penalty_last_n
    backwards = context.history[::-1][: window if window >= 0 else None].tolist()
    since_breaker = next((back for back, token in enumerate(backwards) if token in context.breaker_ids), len(backwards))
    lengths: dict[int, int] = {}
    for back, matched in enumerate(_common_prefix_lengths(backwards)):
        follower = backwards[back - 1]
        if matched and follower not in context.breaker_ids:
            lengths[follower] = max(lengths.get(follower, 0), min(matched, since_breaker))
    return lengths


def _common_prefix_lengths(items: list[int]) -> list[int]:
    """The Z algorithm: how far `items[i:]` agrees with `items`, for every i but 0, in linear time."""
    lengths = [0] * len(items)
    left = right = 0
    for i in range(1, len(items)):
        length = min(right - i, lengths[i - left]) if i < right else 0
        while i + length < len(items) and items[length] == items[i + length]:
            length += 1
        lengths[i] = length
        if i + length > right:
            left, right = i, i + length
    return lengths


def no_repeat_ngram(logits: Floats, n: int, context: SamplerContext) -> Floats:
    if len(context.history) < n:
        return logits
    ngrams = sliding_window_view(context.history, n)
    ending = context.history[len(context.history) - n + 1 :]
    repeats = (ngrams[:, :-1] == ending).all(axis=1)
    return ban(logits, ngrams[repeats, -1])


def min_new_tokens(logits: Floats, minimum: int, context: SamplerContext) -> Floats:
    return ban(logits, context.eos_ids) if len(context.history) - context.prompt_length < minimum else logits


def min_length(logits: Floats, minimum: int, context: SamplerContext) -> Floats:
    return ban(logits, context.eos_ids) if len(context.history) < minimum else logits


def ban(logits: Floats, tokens: Ids | Collection[int]) -> Floats:
    result = logits.copy()
    result[list(tokens)] = -np.inf
    return result
