"""The lines of a JSON Lines file, each with its number, so that a bad one can be named."""

import json
from typing import Any

from playground.errors import PlaygroundError
from playground.strict_json import json_cause, parse_json
from playground.text_files import decode_text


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
