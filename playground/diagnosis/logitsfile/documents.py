"""JSON and JSON Lines."""

import json
import re
from dataclasses import replace
from typing import Any

import numpy as np

from playground.diagnosis.logitsfile.cells import ELLIPSIS, SHORTENED, Dialect
from playground.diagnosis.logitsfile.contents import Contents, Hints, listed, pick_name, quoted
from playground.diagnosis.logitsfile.printed import MAX_DEPTH, stack
from playground.diagnosis.logitsfile.table import read_records
from playground.errors import PlaygroundError
from playground.sampling.maths import Floats

# Strings are matched too, so that what is inside them is left alone.
_LOOSE = re.compile(r'("(?:[^"\\]|\\.)*+")|,(?=\s*+[\]}])|(-?)(?:\binf\b|∞)|(\bnan\b)', re.I)


def read_json(text: str, hints: Hints) -> Contents | None:
    """None unless the text holds objects or strings: bare arrays are read as printed ones are."""
    if not re.match(r"""\s*+(?:[\[\s]*+\{\s*+["']|\[[^"]*+")""", text):
        return None
    documents = _documents(text if '"' in text else text.replace("'", '"'))
    return _contents(documents[0] if len(documents) == 1 else documents, hints, 0)


def _documents(text: str) -> list[Any]:
    text = _LOOSE.sub(_strict, text)
    documents, decoder, space = [], json.JSONDecoder(object_pairs_hook=_without_twins), re.compile(r"\s*")
    place = len(text) - len(text.lstrip())
    while place < len(text):
        try:
            document, end = decoder.raw_decode(text, place)
        except json.JSONDecodeError as error:
            if ELLIPSIS.match(text, error.pos):
                raise PlaygroundError(SHORTENED) from None
            raise PlaygroundError(f"The JSON is broken or cut short at line {error.lineno}: {error.msg}.") from None
        except (RecursionError, ValueError):
            raise PlaygroundError("The JSON is nested too deeply, or holds an absurdly long number.") from None
        documents.append(document)
        place = gap.end() if (gap := space.match(text, end)) else end
    return documents


def _strict(match: re.Match[str]) -> str:
    if match[1]:
        return match[1]
    return "NaN" if match[3] else "" if match[2] is None else f"{match[2]}Infinity"


def _without_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise PlaygroundError("A JSON object has the same key twice, so one value would be lost. Keep one.")
    return members


def _contents(value: Any, hints: Hints, depth: int) -> Contents:
    if depth > MAX_DEPTH:
        raise PlaygroundError("The JSON is nested too deeply to be logits.")
    if isinstance(value, dict):
        return _from_object(value, hints, depth)
    if not isinstance(value, list):
        raise PlaygroundError(f"The JSON holds {quoted(json.dumps(value))} where a list of numbers should be.")
    if not any(isinstance(item, list | dict) for item in value):
        return Contents(_row(value))
    if all(isinstance(item, dict) and not any(isinstance(x, list | dict) for x in item.values()) for item in value):
        names = list(value[0])
        return read_records(names, [[_cell(item.get(name)) for name in names] for item in value], hints)
    parts = [_contents(item, hints, depth + 1) for item in value]
    return Contents(stack([part.values for part in parts]), parts[0].notes)


def _from_object(members: dict[str, Any], hints: Hints, depth: int) -> Contents:
    if members and all(name.isdecimal() for name in members):  # as JavaScript writes a Float32Array
        return read_records(["id", "value"], [[name, _cell(item)] for name, item in members.items()], hints)
    names = [name for name, item in members.items() if isinstance(item, list | dict)]
    shape_name = next((name for name in ("dims", "shape", "dimensions") if name in names), None)
    names = [name for name in names if name != shape_name]
    name = pick_name(names, hints.key) or (names[0] if len(names) == 1 else None)
    if name is None:
        raise PlaygroundError(f"The JSON has no list named logits. Choose one with --key: {listed(names)}.")
    contents = _contents(members[name], replace(hints, key=None), depth + 1)
    if len(names) > 1:
        contents = replace(contents, notes=(f"Read {quoted(name)}, of {listed(names)}.", *contents.notes))
    if shape_name and contents.values.ndim == 1:
        try:
            return replace(contents, values=contents.values.reshape(members[shape_name]))
        except (TypeError, ValueError):
            shape = quoted(json.dumps(members[shape_name]))
            raise PlaygroundError(f"There are {contents.values.size:,} numbers, but the shape is {shape}.") from None
    return contents


def _cell(value: Any) -> str:
    return value.strip() if isinstance(value, str) else json.dumps(value)


def _row(items: list[Any]) -> Floats:
    if all(type(item) is float for item in items):
        return np.array(items)
    return Dialect(None).items([_cell(item) for item in items])
