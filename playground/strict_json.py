"""JSON that a user wrote. Python's parser keeps the last of two equal keys in silence, and this one refuses them."""

import json
import re
from collections import Counter
from typing import Any

_BLANKS = re.compile(r"\s*")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {json.dumps(key[:80], ensure_ascii=False)} is given twice")
    return found


def parse_json(text: str) -> Any:
    """Raises `ValueError`."""
    return json.loads(text, object_pairs_hook=_unique)


def parse_json_lines(text: str) -> list[Any]:
    """The values that follow one another in the text, each on one line or several. Raises `ValueError`."""
    decoder, values, end = json.JSONDecoder(object_pairs_hook=_unique), [], 0
    while (blanks := _BLANKS.match(text, end)) and blanks.end() < len(text):
        value, end = decoder.raw_decode(text, blanks.end())
        values.append(value)
    return values
