"""Reading a file of records that each hold a prompt: JSON Lines, CSV, or text with a prompt on each line.

`compare`, `sweep` and `score` all read theirs here.
"""

import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

from playground.errors import PlaygroundError
from playground.models.tokenization.conversation import PROMPT_KEYS, TemplateOptions, prompt_of
from playground.sampling.formatting import and_more
from playground.strict_json import parse_json
from playground.text_files import START_BYTES, decode_text

#: Each item with its line, counted from 1, or with its place in a JSON array. JSON is still bytes: see `as_record`.
NumberedItems = list[tuple[int, Any]]

_KNOWN_COLUMNS = ("prompt", "messages", "system", "expect", "continuations", "continuation", "choices")
_TABLES = (".csv", ".tsv")
#: A title, or Excel's "sep=;", may come before the line that names the columns. That line is among the first so many.
_HEADER_LINES = 10
#: A table of one column has no delimiter, and a spreadsheet may leave its commas unquoted.
_NO_DELIMITER = "\x1f"
_JSON_START = re.compile(r"""\s*(\[\s*)*(\{\s*["'“]|\[\s*")""")
_JSON_KEY = re.compile(r'"(prompt|messages)"\s*:')
#: Anywhere in the text, so that a Markdown fence or a comment does not turn JSON into plain prompts.
_JSON_LINE = re.compile(r'^\{ *"(prompt|messages)" *:', re.MULTILINE)
_SHAPE = '{"prompt": "What is 2 + 2?"}'


def split_records(data: bytes | str, name: str = "") -> NumberedItems:
    """The start of the data shows its format. The suffix of a file's `name` settles what that leaves open."""
    start = data if isinstance(data, str) else data[:START_BYTES].decode(json.detect_encoding(data), "replace")
    suffix = Path(name).suffix.lower()
    if "\0" in start:
        raise PlaygroundError("It is not text. Save a spreadsheet as CSV first.")
    looks_like_json = _JSON_START.match(start) and (suffix != ".txt" or _JSON_KEY.search(start))
    if looks_like_json or _JSON_LINE.search(start) or suffix in (".jsonl", ".ndjson", ".json"):
        items = _json_items(data.encode(errors="replace") if isinstance(data, str) else data)
    else:
        items = _text_items(data if isinstance(data, str) else decode_text(data), suffix)
    if not items:
        raise PlaygroundError("It has no prompts.")
    return items


@contextmanager
def naming_the_file(name: str) -> Iterator[None]:
    try:
        yield
    except PlaygroundError as error:
        raise PlaygroundError(f"{'The input' if name == '-' else name} cannot be used. {error}") from None


def as_record(item: Any) -> Mapping[str, Any]:
    """One of `split_records`' items, or of a Python list's, by its keys. A bad line of JSON fails only here."""
    record = parse_json(decode_text(item)) if isinstance(item, bytes) else item
    if isinstance(record, str | list | tuple | os.PathLike):
        return {"prompt": record}
    if not isinstance(record, Mapping):
        raise PlaygroundError(f"A case is a prompt's text, or an object such as {_SHAPE}.")
    if "url" in record and isinstance(body := record.get("body"), Mapping):  # A line of OpenAI's batch files.
        return {**body, **{key: record[key] for key in record if key not in ("body", "method", "url")}}
    return record


def prompt_in(record: Mapping[str, Any], chat: bool, system: str | None, options: TemplateOptions | None) -> Any:
    """Text, a `Conversation` or token ids. The other arguments apply unless the record says otherwise."""
    request = {key: record[key] for key in PROMPT_KEYS if record.get(key) is not None}
    if isinstance(request.get("messages"), str):
        request["messages"] = list_in_cell(request, "messages")
    if system is not None and not _has_system(request):
        request["system"] = system
    return prompt_of(request, chat, options)


def list_in_cell(record: Mapping[str, Any], key: str) -> Any:
    """A table's cell holds a list as JSON."""
    try:
        return parse_json(record[key])
    except PlaygroundError as error:
        raise PlaygroundError(f'"{key}" must be a list of {key} in JSON. {error}') from None


def notes_with_lines(notes: Iterable[tuple[str, int]]) -> list[str]:
    """From each note with a line that it applies to: each note once, with where it applies. The commonest is first."""
    found = list(notes)
    first_lines, counts = dict(reversed(found)), Counter(note for note, _ in found)
    return [f"{lines_from(first_lines[note], count)}: {note}" for note, count in counts.most_common()]


def lines_from(first: int, count: int) -> str:
    return f"Line {first}{and_more(count - 1)}"


def _json_items(data: bytes) -> NumberedItems:
    """The lines that are not blank. The items of a JSON array count as lines, and so does one indented object."""
    try:
        # Bytes that are not Unicode are kept, so that one odd line cannot change how the others are read.
        data = data.decode(json.detect_encoding(data), "surrogateescape").encode(errors="surrogateescape")
    except UnicodeError:
        raise PlaygroundError("It is not text, or it was cut off in the middle of a character.") from None
    lines = [(number, line) for number, line in enumerate(data.splitlines(), 1) if line.strip()]
    first = lines[0][1].strip() if lines else b""
    if first == b"{" or (first.startswith(b"[") and (len(lines) == 1 or not first.endswith(b"]"))):
        document = parse_json(decode_text(data))
        items = document if isinstance(document, list) else [document]
        return [(number, json.dumps(item).encode()) for number, item in enumerate(items, 1)]
    return lines


def _text_items(text: str, suffix: str) -> NumberedItems:
    lines = list(io.StringIO(text, newline=None))
    if header := _header(lines, suffix in _TABLES):
        return list(_records(lines, *header))
    if suffix in _TABLES and text.strip():
        raise PlaygroundError('Its first line must name the columns, and one must be "prompt" or "messages".')
    if suffix in (".yaml", ".yml"):
        raise PlaygroundError(f"YAML is not read. Save it as JSON Lines, with lines such as {_SHAPE}.")
    return [(number, line.rstrip()) for number, line in enumerate(lines, 1) if line.strip()]


def _has_system(request: Mapping[str, Any]) -> bool:
    messages = request.get("messages", request.get("prompt"))
    listed = messages if isinstance(messages, list | tuple) else ()
    return "system" in request or any(isinstance(each, Mapping) and each.get("role") == "system" for each in listed)


def _header(lines: Sequence[str], is_table: bool) -> tuple[int, str] | None:
    """The place of the line that names the columns, and its delimiter. In plain text, a prompt must not pass for it."""
    for (place, line), delimiter in product(enumerate(lines[:_HEADER_LINES]), ",;\t|"):
        names = [name.strip().strip('"').strip().lower() for name in line.split(delimiter)]
        is_sentence = f"{delimiter} " in line and any(" " in name for name in names) and "expect" not in names
        is_later_word = len(names) == 1 and any(map(str.strip, lines[:place]))
        if {"prompt", "messages"} & set(names) and (is_table or not (is_sentence or is_later_word)):
            return place, delimiter if len(names) > 1 else _NO_DELIMITER
    return None


def _records(lines: Sequence[str], place: int, delimiter: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row by its columns' names, with the number of the line that it starts on. Empty cells are left out."""
    rows = _rows(lines, place, delimiter)
    start, header = next(rows)
    names = [name.strip().lower() if name.strip().lower() in _KNOWN_COLUMNS else name.strip() for name in header]
    if twice := next((name for name in _KNOWN_COLUMNS if names.count(name) > 1), None):
        raise PlaygroundError(f'Line {start}: Two columns are named "{twice}".')
    for line, cells in rows:
        if any(cells[len(names) :]):
            raise PlaygroundError(
                f"Line {line}: It has {len(cells)} cells, and the first line names {len(names)}. "
                f"Put a cell that holds {delimiter!r} in double quotes."
            )
        if cells != header:  # Files that were joined repeat it.
            yield line, {name: cell for name, cell in zip(names, cells, strict=False) if name and cell.strip()}


def _rows(lines: Sequence[str], place: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
    # "prompt, expect" has a space after each delimiter, and so will its rows. In other files a space is the prompt's.
    is_spaced = f"{delimiter} " in lines[place]
    reader, start = csv.reader(lines[place:], delimiter=delimiter, skipinitialspace=is_spaced, strict=True), place + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield start, cells
            start = place + reader.line_num + 1
    except csv.Error as error:
        raise PlaygroundError(
            f"Line {start}: It is not CSV: {error}. A quoted cell ends in a quote, and any quote inside it is doubled."
        ) from None
