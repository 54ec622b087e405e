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


def json_cause(error: json.JSONDecodeError) -> str:
    """The parser says what it expected. This names what it met, where that is a usual slip."""
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if after.startswith("```"):
        return "remove the Markdown fence around it"
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments"
    if before.endswith(",") and after.startswith(("}", "]")):
        return "remove the comma before this bracket"
    if after.startswith(("'", "“", "”")):
        return 'JSON takes only straight double quotes (")'
    return error.msg.removesuffix(" at")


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
