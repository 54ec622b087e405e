"""The cases of a prompt set, from JSON Lines, CSV, text with a prompt on each line, or a Python list."""

import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

from playground.decoding.prompt import Prompt
from playground.errors import PlaygroundError
from playground.keywords import closest
from playground.models import Conversation, TemplateOptions
from playground.models.tokenization.conversation import PROMPT_KEYS, prompt_of, text_of
from playground.sampling.formatting import and_more, plural
from playground.strict_json import numbered_lines, parse_line
from playground.text_files import read_text

Item = TypeVar("Item")
Value = TypeVar("Value")
#: How many bad lines a message names, and how many notes on prompts are kept.
_MOST_NAMED = 5
_CONTINUED = (
    "The last message is the assistant's, so only what follows it is written, which may be nothing. "
    "To get a whole reply, leave that message out."
)

MAX_MEGABYTES = 64
MAX_CASES = 100_000
_COLUMNS = ("prompt", "messages", "system", "expect")
_NAMES = ("id", "custom_id")
_TABLES = (".csv", ".tsv")
#: A title, or Excel's "sep=;", may come before the line that names the columns. That line is among the first so many.
_HEADER_LINES = 10
#: A table of one column has no delimiter, and a spreadsheet may leave its commas unquoted.
_NO_DELIMITER = "\x1f"
_JSON_START = re.compile(r"""\s*(\[\s*)*(\{\s*["'“]|\[\s*")""")
_JSON_KEY = re.compile(r'"(prompt|messages)"\s*:')
#: Anywhere in the text, so that a Markdown fence or a comment does not turn JSON into plain prompts.
_JSON_LINE = re.compile(r'^\{ *"(prompt|messages)" *:', re.MULTILINE)
_SHAPE = '{"prompt": "What is 2 + 2?", "expect": "4|four"}'


@dataclass(frozen=True)
class Case:
    #: Counted from 1, blank lines included. In a list or a JSON array, the place of the item.
    line: int
    #: Text, a `Conversation` or token ids.
    prompt: Any
    #: A regular expression that is searched for in the reply.
    expect: str | None = None
    #: The line's other keys, such as an id.
    fields: Mapping[str, Any] = field(default_factory=dict)

    @property
    def title(self) -> str:
        """The prompt, or a conversation's last message from the user."""
        if not isinstance(self.prompt, Conversation):
            return str(self.prompt)
        asked = [message for message in self.prompt.messages if message["role"] == "user"]
        return text_of((asked or self.prompt.messages)[-1])

    @property
    def turns(self) -> list[tuple[str, str]]:
        """Each message's role and text. Plain text has the role "prompt"."""
        if isinstance(self.prompt, Conversation):
            return [(message["role"], text_of(message)) for message in self.prompt.messages]
        return [("prompt", self.title)]

    def to_dict(self) -> dict[str, Any]:
        messages = list(self.prompt.messages) if isinstance(self.prompt, Conversation) else None
        given = {"prompt": self.title, "messages": messages, "expect": self.expect, "fields": dict(self.fields)}
        return {"line": self.line, **given}


@dataclass(frozen=True)
class PromptSet:
    cases: Sequence[Case]
    notes: tuple[str, ...] = ()

    @property
    def has_expectations(self) -> bool:
        return any(case.expect is not None for case in self.cases)

    def map(self, function: Callable[[Case], Value]) -> list[Value]:
        return for_each_line(((case.line, case) for case in self.cases), lambda _, case: function(case))

    def notes_on(self, prompts: Sequence[Prompt]) -> Iterator[str]:
        """The notes of the cases' encoded prompts, each once, with where it applies."""
        pairs = list(zip(self.cases, prompts, strict=True))
        found = [(note, case.line) for case, prompt in pairs for note in prompt.notes]
        found += [(_CONTINUED, case.line) for case, prompt in pairs if prompt.starts_reply]
        first_lines = dict(reversed(found))
        for note, count in Counter(note for note, _ in found).most_common(_MOST_NAMED):
            yield f"{lines_from(first_lines[note], count)}: {note}"


def lines_from(first: int, count: int) -> str:
    return f"Line {first}{and_more(count - 1)}"


def for_each_line(lines: Iterable[tuple[int, Item]], function: Callable[[int, Item], Value]) -> list[Value]:
    """The function's results, or one error that names the first few lines on which it failed."""
    results: list[Value] = []
    failed: dict[str, list[int]] = {}
    rest = ""
    for number, item in lines:
        try:
            results.append(function(number, item))
        except PlaygroundError as error:
            failed.setdefault(str(error), []).append(number)
            if sum(map(len, failed.values())) == _MOST_NAMED:
                rest = f"\nThe check stopped after {plural(_MOST_NAMED, 'bad line')}."
                break
    if failed:
        named = (f"Line {', line '.join(map(str, numbers))}: {message}" for message, numbers in failed.items())
        raise PlaygroundError("\n".join(named) + rest)
    return results


#: A file's path, or its items: texts, lists of messages, or dictionaries like the lines of a file.
Prompts = str | os.PathLike[str] | Iterable[Any] | PromptSet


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
        lines = list(io.StringIO(text, newline=None))
        if header := _header(lines, suffix in _TABLES):
            return self._of_items(list(_records(lines, *header)))
        if suffix in _TABLES:
            raise PlaygroundError('Its first line must name the columns, and one must be "prompt" or "messages".')
        if suffix in (".yaml", ".yml"):
            raise PlaygroundError(f"YAML is not read. Save it as JSON Lines, with lines such as {_SHAPE}.")
        return self._of_items([(number, line.rstrip()) for number, line in enumerate(lines, 1) if line.strip()])

    def _read_file(self, name: str) -> PromptSet:
        text = read_text(name, MAX_MEGABYTES, "Split it.")
        try:
            return self.parse(text, Path(name).suffix.lower())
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
        if "url" in record and isinstance(body := record.get("body"), Mapping):  # A line of OpenAI's batch files.
            record = {**body, **{key: record[key] for key in record if key not in ("body", "method", "url")}}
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
    keys = [key for key in dict.fromkeys(key for case in cases for key in case.fields) if key not in _NAMES]
    if keys:
        meant = next(filter(None, (closest(str(key).lower(), _COLUMNS) for key in keys)), None)
        hint = f' Did you mean "{meant}"?' if meant else ""
        yield f"These keys of the prompt set have no effect: {', '.join(map(json.dumps, map(str, keys))):.200}.{hint}"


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
    names = [name.strip().lower() if name.strip().lower() in _COLUMNS else name.strip() for name in header]
    if twice := next((name for name in _COLUMNS if names.count(name) > 1), None):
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
    csv.field_size_limit(max(csv.field_size_limit(), MAX_MEGABYTES * 2**20))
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
