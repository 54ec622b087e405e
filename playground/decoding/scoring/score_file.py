"""Scoring a JSON Lines file. A line that cannot be scored keeps its place in the results, with the reason."""

import re
from dataclasses import dataclass, field
from typing import Any

from playground.decoding.scoring.scorer import ContinuationScores, Scorer
from playground.errors import PlaygroundError
from playground.models import TemplateOptions
from playground.models.tokenization.conversation import PROMPT_KEYS, prompt_of
from playground.strict_json import parse_line

_CONTINUATION_KEYS = ("continuations", "continuation", "choices")
_KEY = re.compile(rb'"(prompt|messages|continuations?|choices)"\s*:')
_SHAPE = '{"prompt": "The sky is", "continuations": [" blue", " green"]}'


@dataclass(frozen=True)
class ScoredLine:
    #: Counted from 1, blank lines included. In a JSON array, the place of the item.
    line: int
    scores: ContinuationScores | None = None
    error: str | None = None
    #: The line's other keys, such as an id or the right answer.
    fields: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        found = self.scores.to_dict() if self.scores else {"scores": []}
        return {"line": self.line, "error": self.error, "fields": self.fields} | found


def check_start(head: bytes) -> None:
    """Refuse a long file of another kind from its first bytes, so that the rest need not be read."""
    if not _KEY.search(head.replace(b"\0", b"")):  # Without its zeros, ASCII in UTF-16 is ASCII.
        raise PlaygroundError(f"It is not a file of prompts: no line near its start looks like {_SHAPE}.")


def score_line(
    scorer: Scorer, number: int, line: bytes, chat: bool = False, options: TemplateOptions | None = None
) -> ScoredLine:
    others: dict[str, Any] = {}
    try:
        if not isinstance(record := parse_line(line), dict):
            raise PlaygroundError(f"A line must be one object, such as {_SHAPE}.")
        others = {key: value for key, value in record.items() if key not in (*PROMPT_KEYS, *_CONTINUATION_KEYS)}
        prompt = prompt_of({key: record[key] for key in PROMPT_KEYS if key in record}, chat, options)
        return ScoredLine(number, scorer.score(prompt, _one_of(record, _CONTINUATION_KEYS)), fields=others)
    except PlaygroundError as error:
        return ScoredLine(number, error=str(error), fields=others)


def _one_of(record: dict[str, Any], keys: tuple[str, ...]) -> Any:
    given = [key for key in keys if record.get(key) is not None]
    if len(given) > 1:
        raise PlaygroundError(f'It has both "{given[0]}" and "{given[1]}". Keep one.')
    if not given:
        raise PlaygroundError(f'It has no "{keys[0]}". A line looks like {_SHAPE}.')
    return record[given[0]]
