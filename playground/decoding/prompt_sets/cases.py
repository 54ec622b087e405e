"""The cases of a prompt set, and their prompts as one model's ids."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from playground.decoding.prompt import Prompt
from playground.errors import PlaygroundError
from playground.models import Conversation
from playground.models.tokenization.conversation import text_of
from playground.sampling.formatting import and_more, plural

Item = TypeVar("Item")
Value = TypeVar("Value")
#: How many bad lines a message names, and how many notes on prompts are kept.
_MOST_NAMED = 5
_CONTINUED = (
    "The last message is the assistant's, so only what follows it is written, which may be nothing. "
    "To get a whole reply, leave that message out."
)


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
