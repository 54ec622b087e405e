"""JSON that a user wrote. Python's parser keeps the last of two equal keys in silence, and this one refuses them."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from playground.errors import PlaygroundError

_BLANKS = re.compile(r"\s*")


class JsonError(PlaygroundError, ValueError):
    """A caller who knows what the text is can word it again, with that name before the `problem`."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"It {problem}.")
        self.problem = problem


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {json.dumps(key[:80], ensure_ascii=False)} is given twice")
    return found


def _cause(error: json.JSONDecodeError) -> str:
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
    with _explaining():
        return json.loads(text, object_pairs_hook=_unique)


def parse_json_lines(text: str) -> list[Any]:
    """The values that follow one another in the text, each on one line or several."""
    decoder, values, end = json.JSONDecoder(object_pairs_hook=_unique), [], 0
    while (blanks := _BLANKS.match(text, end)) and blanks.end() < len(text):
        with _explaining():
            value, end = decoder.raw_decode(text, blanks.end())
        values.append(value)
    return values


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}" if "\n" in error.doc else f"column {error.colno}"
        raise JsonError(f"is not JSON at {place}: {_cause(error)}") from None
    except RecursionError:
        raise JsonError("is nested too deeply, more than 100 levels") from None
    except ValueError as error:
        raise JsonError(f"cannot be read: {str(error).partition(';')[0]}") from None
