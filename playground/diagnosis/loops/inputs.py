"""Checks of one sequence's attention mask, position ids and new tokens against the past that they are fed with."""

import numpy as np

from playground.diagnosis.loops.history import FedToken
from playground.diagnosis.loops.report import CheckResults
from playground.diagnosis.report import listed
from playground.lessons.pitfalls.bugs.kv_cache import MASK_NOT_EXTENDED, WRONG_POSITION_IDS
from playground.models.runtime.session import Array
from playground.sampling.formatting import plural


def zero_bits(mask: Array) -> int:
    """Bit i is set if entry i is 0."""
    return int.from_bytes(np.packbits(mask == 0, bitorder="little").tobytes(), "little")


def check_mask_length(results: CheckResults, call: int, length: int, cached: int, new: int) -> None:
    relation = "shorter" if length < cached + new else "longer"
    cause = f"The attention mask is {relation} than the cached tokens and the new ones together."
    expected = f"length {cached + new}: {cached} cached + {new} new"
    results.add_bug(MASK_NOT_EXTENDED.id, call, cause, f"attention_mask of length {length}", expected)


def check_cached_mask(results: CheckResults, call: int, mask: Array, parent: FedToken) -> bool:
    """Whether the mask treats the cached tokens as they were treated when they were fed."""
    zeros = zero_bits(mask[: parent.length])
    if zeros == parent.padding:
        return True
    right = [1 - (parent.padding >> column & 1) for column in range(parent.length)] + [1] * (len(mask) - parent.length)
    fed = f"attention_mask {listed(mask.astype(int).tolist())}"
    if parent.padding & ~zeros:
        cause = "The attention mask has 1 for padding that an earlier call masked out."
        fix = "Keep the prompt's mask, with its zeros, and append a 1 for each new token."
        results.add_bug(MASK_NOT_EXTENDED.id, call, cause, fed, listed(right), fix)
    elif zeros.bit_count() == parent.length:
        results.add_bug(MASK_NOT_EXTENDED.id, call, "The attention mask hides every cached token.", fed, listed(right))
    else:
        hidden = plural((zeros & ~parent.padding).bit_count(), "cached token")
        results.add_doubt("hidden", f"Call {call}'s mask hides {hidden}. That is right only if you mean to drop them.")
    return False


def check_positions(
    results: CheckResults, call: int, positions: Array, is_real: Array, parent: FedToken | None
) -> None:
    """Real tokens count up by one. Padding may have any position."""
    fed = positions[is_real].astype(int)
    if not len(fed) or (parent and parent.real_count and parent.position is None):
        return
    results.checked.add("position ids")
    start = parent.position + 1 if parent and parent.position is not None else 0
    expected = start + np.arange(len(fed))
    if np.array_equal(fed, expected):
        return
    cached = parent.length if parent else 0
    is_first = not (parent and parent.real_count)
    if is_first and np.all(np.diff(fed) == 1) and (fed[0] > 1 or fed[0] == cached + is_real.argmax()):
        why = "its padding is counted" if fed[0] == cached + is_real.argmax() else "nothing comes before it"
        results.add_doubt(
            "shifted",
            f"In call {call} a sequence starts at position {fed[0]}, as {why}. Rotary embeddings, as in Llama, do not "
            "mind. Learned ones, as in GPT-2, need the first real token at 0.",
        )
        return
    place = int((fed != expected).argmax())
    if fed[place] == 0:
        cause = (
            "The position ids go back to 0 after the cached tokens." if place == 0 else "The position ids stay at 0."
        )
    elif abs(fed[place] - expected[place]) == 1:
        cause = f"The position ids are one too {'high' if fed[place] > expected[place] else 'low'}."
    else:
        cause = "The position ids do not go on from the tokens before them."
    if parent and parent.padding and fed[0] == cached:
        cause = "The position ids count the padding, which earlier calls did not."
    fix = "Number the real tokens from 0: a token's position id is the count of real tokens before it."
    results.add_bug(
        WRONG_POSITION_IDS.id, call, cause, f"position_ids {listed(fed.tolist())}", listed(expected.tolist()), fix
    )


def repeated_tokens(ids: list[int], parent: FedToken) -> int:
    """How many of the new tokens, from the first, the cache already ends in, if the text is being fed again."""
    if len(ids) < 3:
        return 0
    if len(ids) > parent.real_count >= 2:
        text = parent.text()
        if ids[: len(text)] == text and len(set(ids)) > 1:
            return len(text)
    # Once the cache holds two copies, or if the prompt is left out, each call repeats the one before and adds a token.
    before = []
    for token in parent.lineage():
        if token.call != parent.call:
            earlier = token
            break
        before.append(token.id)
    else:
        return 0
    is_growing = ids[:-1] == before[::-1] and earlier.id == ids[-3] and len(set(ids)) > 1
    return len(before) if is_growing else 0
