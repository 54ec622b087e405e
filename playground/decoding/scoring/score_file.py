"""Scoring a file of records. A line that cannot be scored keeps its place in the results, with the reason."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from playground.decoding.prompt_sets.records import (
    NumberedItems,
    as_record,
    list_in_cell,
    naming_the_file,
    prompt_in,
    split_records,
)
from playground.decoding.scoring.scorer import ContinuationScores, Scorer
from playground.errors import PlaygroundError
from playground.models import TemplateOptions
from playground.models.tokenization.conversation import PROMPT_KEYS
from playground.text_files import UnreadableFileError, read_bytes

_CONTINUATION_KEYS = ("continuations", "continuation", "choices")
_MAX_MEGABYTES = 1024
#: A key in JSON, or a column in a table's header.
_KEY = re.compile(rb'"(prompt|messages|continuations?|choices)"\s*:|\A.{0,200}\b(continuations?|choices)\b', re.I)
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


def read_lines(name: str) -> NumberedItems:
    try:
        data = read_bytes(name, _MAX_MEGABYTES, "Split it.", _check_start)
    except UnreadableFileError as error:
        raise PlaygroundError(f"{error} To score that text, add --prompt.") from None
    with naming_the_file(name):
        return split_records(data, name)


def _check_start(head: bytes) -> None:
    if not _KEY.search(head.replace(b"\0", b"")):  # Without its zeros, ASCII in UTF-16 is ASCII.
        raise PlaygroundError(f"That is not a file of prompts: no line near its start looks like {_SHAPE}.")


def score_line(
    scorer: Scorer, number: int, item: Any, chat: bool, system: str | None, options: TemplateOptions | None
) -> ScoredLine:
    others: dict[str, Any] = {}
    try:
        record = as_record(item)
        others = {key: value for key, value in record.items() if key not in (*PROMPT_KEYS, *_CONTINUATION_KEYS)}
        prompt, key = prompt_in(record, chat, system, options), _continuation_key(record)
        is_cell = isinstance(item, dict) and key != "continuation"
        return ScoredLine(
            number, scorer.score(prompt, list_in_cell(record, key) if is_cell else record[key]), fields=others
        )
    except PlaygroundError as error:
        return ScoredLine(number, error=str(error), fields=others)


def _continuation_key(record: Mapping[str, Any]) -> str:
    given = [key for key in _CONTINUATION_KEYS if record.get(key) is not None]
    if len(given) > 1:
        raise PlaygroundError(f'It has both "{given[0]}" and "{given[1]}". Keep one.')
    if not given:
        raise PlaygroundError(f'It has no "continuations". A line looks like {_SHAPE}.')
    return given[0]
