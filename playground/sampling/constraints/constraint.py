"""The four kinds of constraint: checking what the user gave, and turning it into one Lark grammar."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from playground.errors import PlaygroundError
from playground.sampling.constraints import compilation
from playground.sampling.constraints.schema import JsonSchema, schema_grammar
from playground.sampling.values import refuse

MAX_CHARACTERS = 100_000
#: Each kind's setting, and what a sentence calls it.
NOUNS: Mapping[str, str] = {
    "json_schema": "the schema",
    "regex": "the regex",
    "choices": "the list of choices",
    "grammar": "the grammar",
}

# Python's meaning of each class, where Rust's differs.
_CLASSES = {r"\w": r"[\pL\pN_]", r"\W": r"[^\pL\pN_]", r"\s": r"[\s\x1c-\x1f]", r"\S": r"[^\s\x1c-\x1f]"}
# Python 3.11 knows Unicode 14, and does not take a newer letter for one.
_NARROWED = {r"\d": "[0-9]", r"\w": r"[[\pL\pN_]&&\p{Age=14.0}]"}
_ESCAPE = r"\\."
_ESCAPE_OR_SET = re.compile(rf"{_ESCAPE}|\[\^?\]?(?:{_ESCAPE}|[^\]\\])*\]", re.DOTALL)


@dataclass(frozen=True)
class Constraint:
    #: The setting that it came from.
    name: str
    lark: str

    @property
    def noun(self) -> str:
        return NOUNS[self.name]


@dataclass(frozen=True)
class ConstraintValue:
    """The kind of value that a constraint's setting has. Checking a value compiles it."""

    accepts: str

    def check(self, name: str, value: Any) -> Any:
        if isinstance(value, str):
            _check_size(name, value)
        checked: JsonSchema | str | tuple[str, ...]
        if name == "json_schema":
            checked = value if isinstance(value, JsonSchema) else JsonSchema.of(value)
        elif name == "choices":
            is_list = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
            checked = tuple(value) if is_list else ()
            if not checked or not all(isinstance(choice, str) and choice for choice in checked):
                raise refuse(name, self.accepts, value)
        elif isinstance(value, str) and value:
            checked = value
        else:
            raise refuse(name, self.accepts, value)
        compile_constraint(name, checked)
        return checked


@lru_cache(maxsize=64)
def compile_constraint(name: str, value: JsonSchema | str | tuple[str, ...]) -> Constraint:
    text = value.text if isinstance(value, JsonSchema) else value
    text = text if isinstance(text, str) else json.dumps(text, ensure_ascii=False)
    _check_size(name, text)
    try:
        text.encode()
    except UnicodeEncodeError:
        raise PlaygroundError(f"{name} has a character that is not valid Unicode. Remove it.") from None
    return Constraint(name, _GRAMMARS[name](text) + compilation.ANY_SPLIT)


def _check_size(name: str, text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise PlaygroundError(f"{name} is too large: it has {len(text):,} characters, and may have {MAX_CHARACTERS:,}.")


def _regex_grammar(regex: str) -> str:
    from llguidance import regex_to_lark

    def lark(pattern: str) -> str:
        return f"start: /{regex_to_lark(pattern, '')}/"

    # The regex is checked as it was given first, so that a mistake's place is one that the user can find.
    for pattern in (regex, _ESCAPE_OR_SET.sub(_portable, regex)):
        if error := compilation.compile_error(lark(pattern)):
            column = compilation.regex_column(error) if pattern is regex else None
            raise _refusal("regex", error, None if column is None else f"character {_unescaped(regex, column) + 1}")
    return lark(pattern)


def _unescaped(regex: str, column: int) -> int:
    """Convert a column in the regex as Lark quotes it, where a slash is two characters, to one in the user's regex."""
    from llguidance import regex_to_lark

    return bisect_right(range(len(regex)), column, key=lambda place: len(regex_to_lark(regex[: place + 1], "")))


def _portable(found: re.Match[str]) -> str:
    r"""An escape or a set that allows only what Python's `re` matches too. \d writes 0 to 9 and no other digits."""
    classes = _CLASSES if found[0].startswith("[^") else _CLASSES | _NARROWED
    return re.sub(_ESCAPE, lambda escape: classes.get(escape[0], escape[0]), found[0], flags=re.DOTALL)


def _choices_grammar(text: str) -> str:
    lark = "start: CHOICE\nCHOICE: " + " | ".join(json.dumps(choice, ensure_ascii=False) for choice in json.loads(text))
    lark = lark.replace("\x7f", r"\u007f")  # JSON leaves this control character bare, and Lark does not take it so.
    if error := compilation.compile_error(lark):
        raise _refusal("list of choices", error, None)
    return lark


def _lark_grammar(lark: str) -> str:
    if lark.lstrip().startswith("{"):
        raise PlaygroundError('The grammar must be in Lark, such as start: "yes" | "no". JSON goes in json_schema.')
    if re.match(r"\s*[\w-]+\s*::=", re.sub(r"(?m)^#.*", "", lark)):
        raise PlaygroundError(
            "The grammar is GBNF, and must be in Lark. python -m llguidance.gbnf_to_lark converts it."
        )
    if error := compilation.compile_error(lark):
        place = compilation.line_and_column(error)
        raise _refusal("grammar", error, place and f"line {place[0]}, near column {place[1]}")
    return lark


def _refusal(what: str, error: str, place: str | None) -> PlaygroundError:
    if compilation.is_over_limit(error):
        return PlaygroundError(f"The {what} is too large or complex ({compilation.cause(error)}). Simplify it.")
    return PlaygroundError(f"The {what} cannot be used{f' at {place}' if place else ''}: {compilation.cause(error)}.")


_GRAMMARS: Mapping[str, Callable[[str], str]] = {
    "json_schema": schema_grammar,
    "regex": _regex_grammar,
    "choices": _choices_grammar,
    "grammar": _lark_grammar,
}
