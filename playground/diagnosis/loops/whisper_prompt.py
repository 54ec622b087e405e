"""The control tokens that open the text of Whisper's decoder. Its tokenizer adds only some of them."""

import re
from collections.abc import Sequence

from playground.models import Tokenizer

#: In the order that the model was trained on: the start, the language, the task, and whether to leave out timestamps.
_SLOTS = [
    re.compile(rf"<\|({name})\|>")
    for name in ("startoftranscript", "[a-z]{2,3}", "transcribe|translate", "notimestamps")
]
_NEEDED = {0, 1, 2}
_TIMESTAMP = re.compile(r"<\|\d+\.\d+\|>")


def whisper_opening(tokenizer: Tokenizer, ids: Sequence[int]) -> list[int]:
    """The first ids in their right order, if they are a start, a language and a task, with or without the last slot."""
    by_slot: dict[int, int] = {}
    for token in ids:
        slot = next((slot for slot, name in enumerate(_SLOTS) if name.fullmatch(tokenizer.text(token))), None)
        if slot is None:
            break
        if slot in by_slot:
            return []
        by_slot[slot] = token
    return [by_slot[slot] for slot in sorted(by_slot)] if by_slot.keys() >= _NEEDED else []


def may_follow(tokenizer: Tokenizer, opening: Sequence[int], token: int) -> bool:
    """False for a timestamp after an opening that asks for none."""
    return len(opening) < len(_SLOTS) or not _TIMESTAMP.fullmatch(tokenizer.text(token))
