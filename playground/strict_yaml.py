"""YAML that a user wrote: a catalogue, or a lesson's front matter.

PyYAML keeps the last of two equal keys, and reads 0123456 as an octal number and `no` as false where text is meant.
Here a key may come only once, a number is what it looks like, and a caller that wants text gets it as it was typed.
"""

import re
from typing import Any

import yaml

from playground.errors import PlaygroundError

# A thousand entries of a catalogue have well under a million characters.
_MAX_CHARACTERS = 2_000_000
_TAG = "tag:yaml.org,2002:"
_DECIMAL = re.compile(r"[-+]?[0-9]+")
_EXPONENT = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)[eE][-+]?[0-9]+")
_SLIPS = {
    r"^ *\t": " Indent with spaces, not tabs.",
    r"(^ *|[:-])\xa0": " Replace the no-break spaces, which come from a web page, with ordinary ones.",
    r"^```": " Remove the Markdown fence around it.",
}


class LineError(PlaygroundError):
    """A mistake at a line of a file. Whoever opened the file adds its name."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        #: From 1.
        self.line = line


class _TextLoader(yaml.SafeLoader):
    """Every scalar but null is text."""


class _ValueLoader(yaml.SafeLoader):
    """Scalars are read as in YAML 1.2: 010 is ten, 1e-3 is a number, and 1:30, 2026-01-31 and `no` are text."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if isinstance(node, yaml.ScalarNode) and node.style is None:
            if _DECIMAL.fullmatch(node.value):
                return int(node.value)
            if _EXPONENT.fullmatch(node.value):
                return float(node.value)
            if ":" in node.value or node.tag == f"{_TAG}timestamp" or node.value.lower() in ("yes", "no", "on", "off"):
                return node.value
        return super().construct_object(node, deep)


for _kind in ("bool", "int", "float", "timestamp", "value"):
    _TextLoader.add_constructor(f"{_TAG}{_kind}", lambda _, node: node.value)


def compose(text: str, *, max_depth: int, allows_aliases: bool) -> yaml.Node | None:
    """The document, in which each value still has its line and its text. None if it is empty."""
    try:
        _check(text, max_depth, allows_aliases)
        node: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        raise _invalid(error, text) from None
    except yaml.reader.ReaderError as error:
        raise LineError(text.count("\n", 0, error.position) + 1, "This line has a control character.") from None
    return node


def construct(node: yaml.Node, *, as_text: bool) -> Any:
    """Lists, dictionaries and scalars. With `as_text`, each scalar is the text that was typed, or None."""
    try:
        return (_TextLoader if as_text else _ValueLoader)("").construct_document(node)
    except yaml.MarkedYAMLError as error:
        raise _invalid(error) from None
    except (ValueError, LookupError, AttributeError) as error:
        raise LineError(line_of(node), f"A value cannot be read ({error!s:.100}).") from None


def flag(value: object) -> bool | None:
    """What a scalar that was read as text says, if it says true or false."""
    return yaml.SafeLoader.bool_values.get(str(value).lower())


def line_of(item: yaml.Node | yaml.Event) -> int:
    return int(item.start_mark.line) + 1 if item.start_mark else 1


def _invalid(error: yaml.MarkedYAMLError, text: str = "") -> LineError:
    # A quote or a bracket that is never closed is noticed at the end, but the mistake is where it opens.
    mark = (error.context_mark if "stream" in str(error.problem) else None) or error.problem_mark
    hint = " Text with a colon in it needs quotes." if "mapping values" in str(error.problem) else ""
    # The parser may notice a slip a line after it.
    nearby = "\n".join(text.splitlines()[max(mark.line - 1, 0) : mark.line + 1]) if mark else ""
    hint = next((advice for slip, advice in _SLIPS.items() if re.search(slip, nearby, re.MULTILINE)), hint)
    return LineError(mark.line + 1 if mark else 1, f"This is not valid YAML: {error.problem}.{hint}")


def _check(text: str, max_depth: int, allows_aliases: bool) -> None:
    """Refuse a key that comes twice, and YAML that is too deep or that its aliases make huge. Nothing is built."""
    total = 0
    anchored: dict[str | None, int] = {}  # The size of what each anchor names.
    opened: list[tuple[yaml.CollectionStartEvent, int, list[yaml.Event]]] = []  # With `total` then, and what it holds.
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.NodeEvent) and opened:
            opened[-1][2].append(event)
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event, total, []))
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            start, before, items = opened.pop()
            anchored[start.anchor] = total - before
            if isinstance(start, yaml.MappingStartEvent):
                _check_keys(items[::2])
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = 1 + len(event.value)
            total += anchored[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            if not allows_aliases:
                raise LineError(line_of(event), "This file can have no YAML aliases. Put text with * in quotes.")
            total += anchored.get(event.anchor, 1)
        if len(opened) > max_depth:
            raise LineError(line_of(event), f"This is nested more than {max_depth} levels deep.")
        if total > _MAX_CHARACTERS:
            size = f"more than {_MAX_CHARACTERS:,} characters"
            raise LineError(line_of(event), f"With its aliases (*name) written out, the file has {size}.")


def _check_keys(keys: list[yaml.Event]) -> None:
    seen: dict[str, yaml.Event] = {}
    for key in keys:
        if isinstance(key, yaml.ScalarEvent) and key.value != "<<" and seen.setdefault(key.value, key) is not key:
            first = line_of(seen[key.value])
            raise LineError(line_of(key), f"{key.value[:80]} is given twice. The first is on line {first}.")
