"""The YAML at the top of a lesson's file. Each value keeps its line, so that a mistake can be pointed at."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import yaml

from playground.errors import PlaygroundError
from playground.keywords import no_such
from playground.strict_yaml import LineError, compose, construct, line_of

_MAX_DEPTH = 6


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

    def value(self, *, as_text: bool = False) -> Any:
        try:
            return construct(self.node, as_text=as_text)
        except LineError:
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
        for item in (Field(f"Each entry of {self.name}", line_of(node), node) for node in nodes):
            if (name := item.text()) not in known:
                raise item.error(no_such(noun, name, known))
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
            line = line_of(key)
            name = Field("A name", line, key).text()
            if known is not None and name not in known:
                raise LineError(line, no_such(noun, name, known))
            fields[name] = Field(name, line, node)
        return fields


def parse_front_matter(source: str) -> Field:
    """`source` starts at the file's first line."""
    node = compose(source, max_depth=_MAX_DEPTH, allows_aliases=False)
    return Field("The front matter", 1, node or yaml.MappingNode("", []))
