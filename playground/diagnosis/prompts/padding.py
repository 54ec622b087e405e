"""Telling the padding round a prompt's ids from the prompt, with no attention mask to go by."""

import re
from collections.abc import Sequence
from itertools import takewhile

from playground.diagnosis.report import Finding, listed
from playground.lessons.pitfalls.bugs.model_call import PADDED_POSITION
from playground.models import Tokenizer
from playground.sampling.formatting import plural

#: Models with no padding token of their own pad with one that ends a text.
_END_OF_TEXT = re.compile(r"end_?of_?text")


def end_runs(ids: Sequence[int]) -> tuple[int, int]:
    """How many times the first id is repeated at the start, and the last at the end. 0 if there is no other id."""
    left, right = (len(list(takewhile(end.__eq__, each))) for end, each in ((ids[0], ids), (ids[-1], reversed(ids))))
    return (0, 0) if left == len(ids) else (left, right)


def padding_of(tokenizer: Tokenizer, ids: Sequence[int]) -> tuple[int, int]:
    """How many ids on the left and on the right are padding. A lone end token may be meant, so it does not count."""
    left, right = end_runs(ids)
    if not (tokenizer.is_special(ids[-1]) and (right > 1 or is_pad_token(tokenizer, ids[-1]))):
        right = 0
    left = left and _left_padding(tokenizer, ids[0], left, ids[left])
    return (left, right) if left + right < len(ids) else (0, 0)


def unmasked_left_padding(ids: Sequence[int], count: int) -> Finding:
    cause = (
        f"The prompt begins with {plural(count, 'padding token')} that no mask hides, so the model reads the padding."
    )
    fix = "Give the attention mask a 0 for each padding token, and number the real tokens from 0."
    return Finding.of(PADDED_POSITION.id, cause, listed(ids), listed(ids[count:]), fix=fix)


def _left_padding(tokenizer: Tokenizer, token: int, count: int, following: int) -> int:
    """How many are padding, of `count` copies of a token that begin the ids."""
    if not tokenizer.is_special(token):
        return count if token == 0 and tokenizer.is_special(following) else 0
    is_filler = is_end_token(tokenizer, token) or (token == 0 and token != tokenizer.bos_id)
    if not (is_pad_token(tokenizer, token) or (is_filler and (count > 1 or tokenizer.is_special(following)))):
        return 0
    starts = tokenizer.encode("")[:1] + (tokenizer.encode("a", chat=True)[:1] if tokenizer.has_chat_template else [])
    if token not in starts:
        return count
    return count - 1 if count > 2 else 0  # The last is the start token, and just two are that token doubled.


def is_end_token(tokenizer: Tokenizer, token: int) -> bool:
    return token == tokenizer.eos_id or (
        tokenizer.is_special(token) and bool(_END_OF_TEXT.search(tokenizer.text(token)))
    )


def is_pad_token(tokenizer: Tokenizer, token: int) -> bool:
    return "pad" in tokenizer.text(token).lower()
