"""The YAML at the top of a lesson's file. Each value keeps its line, so that a mistake can be pointed at."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import yaml

from playground.errors import PlaygroundError
from playground.keywords import closest

_MAX_DEPTH = 6


class LineError(PlaygroundError):
    """A mistake in a lesson's file. Whoever opened the file adds its name."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def unknown(noun: str, name: str, known: Collection[str]) -> str:
    meant = closest(name, known)
    return f"There is no {noun} {name[:80]!r}. " + (
        f"Did you mean {meant}?" if meant else f"Choose from {', '.join(known)}."
    )


@dataclass(frozen=True)
class Field:
    name: str
    #: In the whole file, from 1.
    line: int
    node: yaml.Node

    def error(self, message: str) -> LineError:
        return LineError(self.line, message)

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Give this field's line to a mistake that other code finds."""
        try:
            yield
        except PlaygroundError as error:
            raise self.error(str(error)) from None

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    def value(self) -> Any:
        try:
            return yaml.SafeLoader("").construct_document(self.node)
        except (yaml.YAMLError, ValueError, LookupError, AttributeError):
            raise self.error(f"The value of {self.name} cannot be read.") from None

    def text(self) -> str:
        """As it is written, so that `1984` and `yes` are text too."""
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error(f"{self.name} must be text. Put it in quotes.")
        if not self.node.value.encode(errors="ignore").decode() == self.node.value:
            raise self.error(f"{self.name} holds half of a character. Type the character itself.")
        return str(self.node.value)

    def names(self, noun: str, known: Collection[str]) -> tuple[str, ...]:
        """A list of names from `known`, or one such name."""
        nodes = self.node.value if isinstance(self.node, yaml.SequenceNode) else [self.node]
        names: list[str] = []
        for item in (Field(f"Each entry of {self.name}", _line(node.start_mark), node) for node in nodes):
            if (name := item.text()) not in known:
                raise item.error(unknown(noun, name, known))
            if name in names:
                raise item.error(f"{self.name} lists {name} twice.")
            names.append(name)
        return tuple(names)

    def fields(self, noun: str, known: Collection[str] | None) -> dict[str, "Field"]:
        """The entries of a mapping, whose names must be among `known`."""
        if not self.is_mapping:
            raise self.error(f"{self.name} must be a set of `name: value` lines.")
        fields: dict[str, Field] = {}
        for key, node in self.node.value:
            line = _line(key.start_mark)
            name = Field("A name", line, key).text()
            if known is not None and name not in known:
                raise LineError(line, unknown(noun, name, known))
            if name in fields:
                raise LineError(line, f"{name} is given twice. The first is on line {fields[name].line}.")
            fields[name] = Field(name, line, node)
        return fields


def parse_front_matter(source: str) -> Field:
    """`source` starts on the file's second line."""
    try:
        _refuse_heavy_yaml(source)
        node = yaml.compose(source, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        # A quote or a bracket that is never closed is noticed at the end, but the mistake is where it opens.
        mark = error.context_mark if "stream" in str(error.problem) else error.problem_mark
        message = f"This is not valid YAML: {error.problem}. Text with a colon in it needs quotes."
        raise LineError(_line(mark or error.problem_mark), message) from None
    except yaml.reader.ReaderError as error:
        raise LineError(source.count("\n", 0, error.position) + 2, "This line has a control character.") from None
    return Field("The front matter", 1, node or yaml.MappingNode("", []))


def _refuse_heavy_yaml(source: str) -> None:
    depth = 0
    for event in yaml.parse(source, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if isinstance(event, yaml.AliasEvent):
            raise LineError(_line(event.start_mark), "A lesson has no YAML aliases. Put text with * in quotes.")
        if depth > _MAX_DEPTH:
            raise LineError(_line(event.start_mark), f"This is nested more than {_MAX_DEPTH} deep.")


def _line(mark: Any) -> int:
    return int(mark.line) + 2 if mark else 1
