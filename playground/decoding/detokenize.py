"""Turning generated ids into text. A token cannot be decoded alone: a character's bytes may span several tokens, and
some tokenizers drop the space that starts a text."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

#: What bytes decode to when they are not a whole character.
REPLACEMENT = "\ufffd"
# A tokenizer that cleans up spaces takes this one back if a full stop, "n't" or the like follows.
_UNSETTLED = re.compile(r" (n'?|'[vr]?)?\Z")


class DecodedText(NamedTuple):
    prompt: str
    completion: str


def detokenize(decode: Callable[[Sequence[int]], str], ids: Sequence[int], prompt_length: int) -> DecodedText:
    """Decode all the ids together, and split the text where the prompt ends.

    A character that starts in the prompt's ids and ends in the new ones belongs to the completion.
    """
    whole, prompt = decode(ids), decode(ids[:prompt_length])
    for start in (prompt, whole_characters(prompt)):
        if whole.startswith(start):
            return DecodedText(start, whole[len(start) :])
    # Byte-fallback tokenizers blank out a whole series of byte tokens when its end is invalid, the prompt's included.
    return DecodedText(prompt, decode(ids[prompt_length:]))


def whole_characters(text: str) -> str:
    """The text without a last character whose bytes are still to come."""
    return text.rstrip(REPLACEMENT)


def settled(text: str) -> str:
    """The start of the text that no later token can change. Print this while tokens are streaming."""
    return _UNSETTLED.sub("", whole_characters(text))
