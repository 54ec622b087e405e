"""JSON that a user wrote. Python's parser keeps the last of two equal keys in silence, and this one refuses them."""

import json
import re
from collections import Counter
from typing import Any

from playground.errors import PlaygroundError
from playground.text_files import decode_text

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


def numbered_lines(data: bytes) -> list[tuple[int, bytes]]:
    """The lines that are not blank. The items of a JSON array count as lines, and so does one indented object."""
    try:
        # Bytes that are not Unicode are kept, so that one odd line cannot change how the others are read.
        data = data.decode(json.detect_encoding(data), "surrogateescape").encode(errors="surrogateescape")
    except UnicodeError:
        raise PlaygroundError("It is not text, or it was cut off in the middle of a character.") from None
    lines = [(number, line) for number, line in enumerate(data.splitlines(), 1) if line.strip()]
    first = lines[0][1].strip() if lines else b""
    if first == b"{" or (first.startswith(b"[") and (len(lines) == 1 or not first.endswith(b"]"))):
        document = parse_line(data)
        items = document if isinstance(document, list) else [document]
        lines = [(number, json.dumps(item).encode()) for number, item in enumerate(items, 1)]
    if not lines:
        raise PlaygroundError("It is empty.")
    return lines


def parse_line(data: bytes) -> Any:
    try:
        return parse_json(decode_text(data))
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}" if "\n" in error.doc else f"column {error.colno}"
        raise PlaygroundError(f"It is not JSON at {place}: {json_cause(error)}.") from None
    except RecursionError:
        raise PlaygroundError("It is nested too deeply.") from None
    except ValueError as error:
        raise PlaygroundError(f"It cannot be read: {str(error).partition(';')[0]}.") from None
