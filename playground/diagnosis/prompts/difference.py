"""How a prompt's ids differ from the right ones, whatever the cause."""

import difflib
from collections.abc import Iterator
from itertools import zip_longest

from playground.diagnosis.prompts.report import TokenPair
from playground.diagnosis.report import Finding, listed
from playground.diagnosis.token_text import quoted
from playground.models import Tokenizer
from playground.models.readers import common_length

#: Lining up two lists takes quadratic time, so a longer stretch of differences is shown side by side as it is.
_MAX_ALIGNED = 2_000


def difference(tokenizer: Tokenizer, fed: list[int], expected: list[int]) -> Finding:
    start = common_length(fed, expected)
    end = common_length(fed[start:][::-1], expected[start:][::-1])
    mine, theirs = (ids[start : len(ids) - end] for ids in (fed, expected))
    if tokenizer.decode(fed) == tokenizer.decode(expected):
        cause = f"The text is right, but {quoted(tokenizer, mine)} is split into other tokens than the tokenizer's."
    elif mine and theirs:
        cause = f"The ids have {quoted(tokenizer, mine)} where the prompt has {quoted(tokenizer, theirs)}."
    else:
        cause = f"The ids {'have an extra' if mine else 'lack'} {quoted(tokenizer, mine or theirs)}."
    actual, wanted = side_by_side(tokenizer, fed, expected)
    return Finding(cause, position=start, input_name="input_ids", actual=actual, expected=wanted)


def side_by_side(tokenizer: Tokenizer, fed: list[int], expected: list[int]) -> tuple[str, str]:
    """Each one's tokens, from just before they part."""
    first = max(0, common_length(fed, expected) - 1)
    mine, theirs = (listed([tokenizer.label(token) for token in ids[first:]]) for ids in (fed, expected))
    return (f"... {mine}", f"... {theirs}") if first else (mine, theirs)


def token_pairs(tokenizer: Tokenizer, fed: list[int], expected: list[int]) -> Iterator[TokenPair]:
    start = common_length(fed, expected)
    is_long = max(len(fed), len(expected)) - start > _MAX_ALIGNED
    end = common_length(fed[start:][::-1], expected[start:][::-1]) if is_long else 0
    mine, theirs = len(fed) - end, len(expected) - end
    middle = [(start, mine, start, theirs)]
    if max(mine, theirs) - start <= _MAX_ALIGNED:
        matcher = difflib.SequenceMatcher(None, fed[start:mine], expected[start:theirs], autojunk=False)
        middle = [(start + a, start + b, start + c, start + d) for _, a, b, c, d in matcher.get_opcodes()]
    blocks = [(0, start, 0, start), *middle, (mine, len(fed), theirs, len(expected))]
    for first, stop, other_start, other_stop in blocks:
        for place, wanted in zip_longest(range(first, stop), expected[other_start:other_stop]):
            token = None if place is None else fed[place]
            labels = ["" if each is None else tokenizer.label(each) for each in (token, wanted)]
            yield TokenPair(place, token, labels[0], wanted, labels[1])
