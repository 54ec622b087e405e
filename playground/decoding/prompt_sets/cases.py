"""The cases of a prompt set, from a file's records or a Python list."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from playground.decoding.prompt import Prompt
from playground.decoding.prompt_sets.records import (
    as_record,
    naming_the_file,
    notes_with_lines,
    prompt_in,
    split_records,
)
from playground.errors import PlaygroundError
from playground.keywords import closest
from playground.models import Conversation, TemplateOptions
from playground.models.tokenization.conversation import PROMPT_KEYS, text_of
from playground.sampling.formatting import plural
from playground.text_files import read_bytes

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
_USED_KEYS = ("prompt", "messages", "system", "expect")
_NAMES = ("id", "custom_id")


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

    def notes_on(self, prompts: Sequence[Prompt]) -> list[str]:
        """The notes of the cases' encoded prompts, each once, with where it applies."""
        pairs = list(zip(self.cases, prompts, strict=True))
        found = [(note, case.line) for case, prompt in pairs for note in prompt.notes]
        found += [(_CONTINUED, case.line) for case, prompt in pairs if prompt.starts_reply]
        return notes_with_lines(found)[:_MOST_NAMED]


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
            data = read_bytes(name := os.fspath(prompts), MAX_MEGABYTES, "Split it.")
            with naming_the_file(name):
                return self._of_items(split_records(data, name))
        if isinstance(prompts, Mapping | bytes) or not isinstance(prompts, Iterable):
            raise PlaygroundError(f"prompts must be a file's path or a list, not a {type(prompts).__name__}.")
        return self._of_items(list(enumerate(prompts, 1)))

    def parse(self, text: str) -> PromptSet:
        return self._of_items(split_records(text))

    def _of_items(self, items: Sequence[tuple[int, Any]]) -> PromptSet:
        if not items:
            raise PlaygroundError("It has no prompts.")
        if len(items) > self.max_cases:
            raise PlaygroundError(f"It has {len(items):,} prompts, and at most {self.max_cases:,} are run at once.")
        cases = for_each_line(items, self._case)
        return PromptSet(cases, tuple(_unused_keys(cases)))

    def _case(self, line: int, item: Any) -> Case:
        record = as_record(item)
        prompt = prompt_in(record, self.chat, self.system, self.template_options)
        fields = {key: value for key, value in record.items() if key not in (*PROMPT_KEYS, "expect")}
        return Case(line, prompt, _expect(record.get("expect")), fields)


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
        meant = next(filter(None, (closest(str(key).lower(), _USED_KEYS) for key in keys)), None)
        hint = f' Did you mean "{meant}"?' if meant else ""
        yield f"These keys of the prompt set have no effect: {', '.join(map(json.dumps, map(str, keys))):.200}.{hint}"
