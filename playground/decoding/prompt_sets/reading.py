"""A prompt set from JSON Lines, CSV, text with a prompt on each line, or a Python list."""

import csv
import io
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from playground.decoding.json_lines import numbered_lines, parse_line
from playground.decoding.prompt_sets.cases import Case, PromptSet, for_each_line
from playground.errors import PlaygroundError
from playground.keywords import closest
from playground.models import TemplateOptions
from playground.models.tokenization.conversation import PROMPT_KEYS, prompt_of
from playground.text_files import decode_text

#: A file's path, or its items: texts, lists of messages, or dictionaries like the lines of a file.
Prompts = str | os.PathLike[str] | Iterable[Any] | PromptSet

MAX_BYTES = 64 * 2**20
MAX_CASES = 100_000
_COLUMNS = ("prompt", "messages", "system", "expect")
_JSON_START = re.compile(r"""\s*(\[\s*)*(\{\s*["'“]|\[\s*")""")
_JSON_KEY = re.compile(r'"(prompt|messages)"\s*:')
#: Anywhere in the text, so that a Markdown fence or a comment does not turn JSON into plain prompts.
_JSON_LINE = re.compile(r'^\{ *"(prompt|messages)" *:', re.MULTILINE)
_SHAPE = '{"prompt": "What is 2 + 2?", "expect": "4|four"}'


@dataclass(frozen=True)
class PromptSetReader:
    """Holds what applies to every case that does not say otherwise."""

    chat: bool = False
    system: str | None = None
    template_options: TemplateOptions | None = None
    max_cases: int = MAX_CASES

    def read(self, prompts: Prompts) -> PromptSet:
        if isinstance(prompts, PromptSet):
            return prompts
        if isinstance(prompts, str | os.PathLike):
            return self._read_file(os.fspath(prompts))
        if isinstance(prompts, Mapping | bytes) or not isinstance(prompts, Iterable):
            raise PlaygroundError(f"prompts must be a file's path or a list, not a {type(prompts).__name__}.")
        return self._of_items(list(enumerate(prompts, 1)))

    def parse(self, text: str, suffix: str = "") -> PromptSet:
        """The text's start shows its format. A file's `suffix` settles what that leaves open."""
        if "\0" in text:
            raise PlaygroundError("It is not text. Save a spreadsheet as CSV first.")
        if not text.strip():
            raise PlaygroundError("It has no prompts.")
        looks_like_json = _JSON_START.match(text) and (suffix != ".txt" or _JSON_KEY.search(text))
        if looks_like_json or _JSON_LINE.search(text) or suffix in (".jsonl", ".ndjson", ".json"):
            return self._of_items(numbered_lines(text.encode(errors="replace")))
        if delimiter := _delimiter(text):
            return self._of_items(list(_records(text, delimiter)))
        if suffix in (".csv", ".tsv"):
            raise PlaygroundError('Its first line must name the columns, and one must be "prompt" or "messages".')
        lines = enumerate(io.StringIO(text, newline=None), 1)
        return self._of_items([(number, line.rstrip()) for number, line in lines if line.strip()])

    def _read_file(self, name: str) -> PromptSet:
        try:
            with sys.stdin.buffer if name == "-" else Path(name).expanduser().open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise PlaygroundError(f"Cannot read the prompts in {name:.200}: {error.strerror}.") from None
        try:
            if len(data) > MAX_BYTES:
                raise PlaygroundError(f"It is larger than {MAX_BYTES // 2**20} MB. Split it.")
            return self.parse(decode_text(data), Path(name).suffix.lower())
        except PlaygroundError as error:
            raise PlaygroundError(f"{'The input' if name == '-' else name} cannot be used. {error}") from None

    def _of_items(self, items: Sequence[tuple[int, Any]]) -> PromptSet:
        if not items:
            raise PlaygroundError("It has no prompts.")
        if len(items) > self.max_cases:
            raise PlaygroundError(f"It has {len(items):,} prompts, and at most {self.max_cases:,} are run at once.")
        cases = for_each_line(items, self._case)
        return PromptSet(cases, tuple(_unused_keys(cases)))

    def _case(self, line: int, item: Any) -> Case:
        record = parse_line(item) if isinstance(item, bytes) else item
        if isinstance(record, str | list | tuple | os.PathLike):
            record = {"prompt": record}
        if not isinstance(record, Mapping):
            raise PlaygroundError(f"A case is a prompt's text, or an object such as {_SHAPE}.")
        request = {key: record[key] for key in PROMPT_KEYS if record.get(key) is not None}
        if isinstance(messages := request.get("messages"), str):
            request["messages"] = _messages_in(messages)
        if self.system is not None and not _has_system(request):
            request["system"] = self.system
        fields = {key: value for key, value in record.items() if key not in (*PROMPT_KEYS, "expect")}
        return Case(line, prompt_of(request, self.chat, self.template_options), _expect(record.get("expect")), fields)


def _messages_in(cell: str) -> Any:
    try:
        return parse_line(cell.encode(errors="replace"))
    except PlaygroundError as error:
        raise PlaygroundError(f'"messages" must be a list of messages in JSON. {error}') from None


def _has_system(request: Mapping[str, Any]) -> bool:
    messages = request.get("messages", request.get("prompt"))
    listed = messages if isinstance(messages, list | tuple) else ()
    return "system" in request or any(isinstance(each, Mapping) and each.get("role") == "system" for each in listed)


def _expect(given: Any) -> str | None:
    if given is None or given == "":
        return None
    if not isinstance(given, str):
        raise PlaygroundError(f'"expect" must be a regular expression in quotes, not {given!r:.60}.')
    if "\b" in given:
        raise PlaygroundError(
            '"expect" holds a backspace, which is what \\b means here. For a word\'s edge, write \\\\b.'
        )
    return given


def _unused_keys(cases: Sequence[Case]) -> Iterator[str]:
    keys = [key for key in dict.fromkeys(key for case in cases for key in case.fields) if key != "id"]
    if keys:
        meant = next(filter(None, (closest(str(key).lower(), _COLUMNS) for key in keys)), None)
        hint = f' Did you mean "{meant}"?' if meant else ""
        yield f"These keys of the prompt set have no effect: {', '.join(map(json.dumps, map(str, keys))):.200}.{hint}"


def _delimiter(text: str) -> str | None:
    """The one that splits the first line into names of which one is "prompt" or "messages". None if none does."""
    first = next((line for line in io.StringIO(text, newline=None) if line.strip() and not _is_excel_hint(line)), "")
    for delimiter in ",;\t":
        if {name.strip(' "\n').lower() for name in first.split(delimiter)} & {"prompt", "messages"}:
            return delimiter
    return None


def _is_excel_hint(line: str) -> bool:
    return re.fullmatch(r"sep=.\n", line) is not None


def _records(text: str, delimiter: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row by its columns' names, with the number of the line that it starts on. Empty cells are left out."""
    rows = _rows(text, delimiter)
    start, header = next(rows)
    names = [name.strip().lower() if name.strip().lower() in _COLUMNS else name.strip() for name in header]
    if twice := next((name for name in _COLUMNS if names.count(name) > 1), None):
        raise PlaygroundError(f'Line {start}: Two columns are named "{twice}".')
    for line, cells in rows:
        if any(cells[len(names) :]):
            raise PlaygroundError(
                f"Line {line}: It has {len(cells)} cells, and the first line names {len(names)}. "
                f"Put a cell that holds {delimiter!r} in double quotes."
            )
        yield line, {name: cell for name, cell in zip(names, cells, strict=False) if name and cell.strip()}


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    lines = ["\n" if _is_excel_hint(line) else line for line in io.StringIO(text, newline=None)]
    # "prompt, expect" has a space after each delimiter, and so will its rows. In other files a space is the prompt's.
    is_spaced = f"{delimiter} " in next(line for line in lines if line.strip())
    reader, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_spaced, strict=True), 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise PlaygroundError(
            f"Line {start}: It is not CSV: {error}. A quoted cell ends in a quote, and any quote inside it is doubled."
        ) from None
