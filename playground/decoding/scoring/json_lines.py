"""Scoring a JSON Lines file. A line that cannot be scored keeps its place in the results, with the reason."""

import json
from dataclasses import dataclass, field
from typing import Any

from playground.decoding.scoring.result import ContinuationScores
from playground.decoding.scoring.scorer import Scorer
from playground.errors import PlaygroundError
from playground.models import TemplateOptions

_PROMPT_KEYS = ("prompt", "messages")
_CONTINUATION_KEYS = ("continuations", "continuation", "choices")
_SHAPE = '{"prompt": "The sky is", "continuations": [" blue", " green"]}'


@dataclass(frozen=True)
class ScoredLine:
    #: Counted from 1, blank lines included.
    line: int
    scores: ContinuationScores | None = None
    error: str | None = None
    #: The line's other keys, such as an id or the right answer.
    fields: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        found = self.scores.to_dict() if self.scores else {"scores": []}
        return {"line": self.line, "error": self.error, "fields": self.fields} | found


def numbered_lines(data: bytes) -> list[tuple[int, bytes]]:
    """The lines that are not blank. PowerShell's `>` writes UTF-16, so that is read too."""
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        data = data.decode("utf-16", errors="replace").encode()
    lines = data.removeprefix(b"\xef\xbb\xbf").splitlines()
    return [(number, line) for number, line in enumerate(lines, 1) if line.strip()]


def score_line(
    scorer: Scorer, number: int, line: bytes, chat: bool = False, options: TemplateOptions | None = None
) -> ScoredLine:
    others: dict[str, Any] = {}
    try:
        record = _parsed(line)
        others = {key: value for key, value in record.items() if key not in (*_PROMPT_KEYS, *_CONTINUATION_KEYS)}
        prompt, continuations = _one_of(record, _PROMPT_KEYS), _one_of(record, _CONTINUATION_KEYS)
        return ScoredLine(number, scorer.score(prompt, continuations, chat, options), fields=others)
    except PlaygroundError as error:
        return ScoredLine(number, error=str(error), fields=others)


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        record = json.loads(line.decode())
    except UnicodeDecodeError as error:
        raise PlaygroundError(f"Byte {error.start + 1} is not UTF-8.") from None
    except json.JSONDecodeError as error:
        raise PlaygroundError(f"It is not JSON: {error.msg.removesuffix(' at')} at column {error.colno}.") from None
    except (ValueError, RecursionError):
        raise PlaygroundError("It is nested too deeply, or holds a number that is too long.") from None
    if not isinstance(record, dict):
        raise PlaygroundError(f"A line must be one object, such as {_SHAPE}.")
    return record


def _one_of(record: dict[str, Any], keys: tuple[str, ...]) -> Any:
    given = [key for key in keys if record.get(key) is not None]
    if len(given) > 1:
        raise PlaygroundError(f'It has both "{given[0]}" and "{given[1]}". Keep one.')
    if not given:
        raise PlaygroundError(f'It has no "{keys[0]}". A line looks like {_SHAPE}.')
    return record[given[0]]
