"""JSON, JSON Lines, event streams, and the same values as Python prints them."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from playground.diagnosis.logitsfile.contents import (
    Contents,
    Hints,
    choose_name,
    kind_of_name,
    listed,
    pick_name,
    quoted,
)
from playground.diagnosis.logitsfile.lists import (
    ID_ARRAY_NAMES,
    TokenList,
    could_be_ids,
    from_arrays,
    from_lists,
    rows_of,
)
from playground.diagnosis.logitsfile.response import from_response
from playground.diagnosis.logitsfile.text.cells import ELLIPSIS, SHORTENED, Dialect, to_number
from playground.diagnosis.logitsfile.text.literals import parse_literals, without_twins
from playground.diagnosis.logitsfile.text.printed import MAX_DEPTH, stack
from playground.diagnosis.logitsfile.text.table import read_records
from playground.errors import PlaygroundError
from playground.models.servers.responses import is_event_stream, parse_response, split_stream
from playground.sampling.maths import Floats

# Strings are matched too, so that what is inside them is left alone.
_LOOSE = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*+[\]}])|(-?)(?:\binf\b|∞)|(\bnan\b)', re.I)
_HTTP_HEADERS = re.compile(r"\A(?:HTTP/[\d.]++ \d++.*+\n(?:[\w-]++:.*+\n)*+\r?\n)++")
_SHAPE_NAMES = ("dims", "shape", "dimensions")
#: The longest tuple that describes one token, as in (rank, id, text, logit, probability).
_MAX_TUPLE = 5


def read_json(text: str, hints: Hints) -> Contents | None:
    """None unless the text holds objects, strings or tuples: bare arrays are read as printed ones are."""
    text = _HTTP_HEADERS.sub("", text)
    is_json = re.match(r"""\s*+(?:[\[\s]*+\{\s*+["']|\[[^"]*+")""", text)
    if not is_json and is_event_stream(text):
        return from_documents(split_stream(text), hints)
    try:
        documents = _documents(text) if is_json else parse_literals(text)
    except PlaygroundError:
        documents = parse_literals(text) or _documents(
            _LOOSE.sub(_strict, text if '"' in text else text.replace("'", '"'))
        )
    return from_documents(documents, hints) if documents else None


def from_documents(documents: list[Any], hints: Hints) -> Contents:
    if response := parse_response(documents):
        return from_response(response, is_stream=len(documents) > 1)
    return _contents(documents[0] if len(documents) == 1 else documents, hints, 0)


def _documents(text: str) -> list[Any]:
    documents, decoder, space = [], json.JSONDecoder(object_pairs_hook=without_twins), re.compile(r"\s*")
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


def _contents(value: Any, hints: Hints, depth: int) -> Contents:
    if depth > MAX_DEPTH:
        raise PlaygroundError("The JSON is nested too deeply to be logits.")
    if isinstance(value, dict):
        return _from_object(value, hints, depth)
    if not isinstance(value, list):
        raise PlaygroundError(f"The JSON holds {quoted(json.dumps(value))} where a list of numbers should be.")
    types = set(map(type, value))
    if not types & {list, dict}:
        return Contents(np.array(value) if types == {float} else _row(value))
    hints.limits.check_rows(len(value))
    are_records = types == {dict} and all(map(_is_record, value))
    if are_records and (pick_name(list(value[0]), None) or not _is_token_map(value[0])):
        return _from_records(value, hints)
    if types == {list} and _are_tuples_with_text(value):
        return read_records(None, [list(map(_cell, item)) for item in value], hints)
    if types == {list} and hints.index is not False and all(list(map(type, item)) == [int, float] for item in value):
        ids, values = zip(*value, strict=True)
        if could_be_ids(_row(list(ids))):
            return from_lists([TokenList(np.array(values), np.array(ids))])
    parts = [_contents(item, hints, depth + 1) for item in value]
    if any(part.lists for part in parts):
        return from_lists([row for part in parts for row in rows_of(part)], parts[0].kind, parts[0].notes)
    return replace(parts[0], values=stack([part.values for part in parts]))


def _is_record(item: dict[str, Any]) -> bool:
    return not any(isinstance(field, list | dict) for name, field in item.items() if name != "bytes")


def _is_token_map(members: dict[str, Any]) -> bool:
    """Such as {"7042": 17.2} or {" Paris": -0.76}: every key is a token."""
    return bool(members) and (all(map(str.isdecimal, members)) or set(map(type, members.values())) == {float})


def _from_records(records: list[dict[str, Any]], hints: Hints) -> Contents:
    names = [name for name in records[0] if name != "bytes"]
    return read_records(names, [[_cell(record.get(name)) for name in names] for record in records], hints)


def _are_tuples_with_text(items: list[list[Any]]) -> bool:
    """Such as (7042, " Paris", 17.2)."""
    width = len(items[0])
    if not 2 <= width <= _MAX_TUPLE or any(len(item) != width for item in items):
        return False
    columns = list(zip(*items, strict=True))
    if any(isinstance(cell, list | dict) for column in columns for cell in column):
        return False
    texts = [column for column in columns if set(map(type, column)) == {str}]
    return any(to_number(cell) is None for column in texts for cell in column)


def _from_object(members: dict[str, Any], hints: Hints, depth: int) -> Contents:
    if _is_token_map(members):
        return _from_token_map(members, hints)
    if columns := _pandas_columns(members):
        return _from_object(columns, hints, depth)
    shape_name = next((name for name in _SHAPE_NAMES if isinstance(members.get(name), list)), None)
    names = [name for name, item in members.items() if isinstance(item, list | dict) and name != shape_name]
    # A key may name something further in, so that a refusal's advice works at whatever depth it arose.
    holder = next((name for name in names if hints.key and hints.key in _names_in(members[name])), None)
    if hints.key is not None and hints.key not in names and holder is not None:
        return _contents(members[holder], hints, depth + 1)
    name = pick_name(names, hints.key) or (names[0] if len(names) == 1 else None)
    if name is None:
        raise choose_name("The JSON has no list named logits.", [*names, *_names_in(members)])
    contents = _contents(members[name], replace(hints, key=None), depth + 1)
    contents = replace(contents, kind=contents.kind or kind_of_name(name))
    if paired := _with_ids(contents, {other: members[other] for other in names if other != name}, hints):
        return paired
    contents = _with_text(contents, members.get("input_ids", members.get("ids")))
    if len(names) > 1:
        contents = replace(contents, notes=(f"Read {quoted(name)}, of {listed(names)}.", *contents.notes))
    # JavaScript writes a typed array as an object with the keys "0", "1" and so on, which is read as one row.
    is_typed_array = isinstance(members[name], dict) and not contents.lists and contents.values.shape[:-1] == (1,)
    if shape_name and (contents.values.ndim == 1 or is_typed_array):
        try:
            return replace(contents, values=contents.values.reshape(members[shape_name]))
        except (TypeError, ValueError):
            shape = quoted(json.dumps(members[shape_name]))
            raise PlaygroundError(f"There are {contents.values.size:,} numbers, but the shape is {shape}.") from None
    return contents


def _with_text(contents: Contents, ids: Any) -> Contents:
    """The logits with the token ids of their text, if `ids` is a list of them, or a batch of one such list."""
    if isinstance(ids, list) and len(ids) == 1 and isinstance(ids[0], list):
        ids = ids[0]
    if (
        contents.lists
        or not isinstance(ids, list)
        or set(map(type, ids)) != {int}
        or not 0 <= min(ids) <= max(ids) < 2**31
    ):
        return contents
    text = np.array(ids, dtype=np.int64)
    return replace(contents, input_ids=text, text_ids=text)


def _pandas_columns(members: dict[str, Any]) -> dict[str, list[Any]] | None:
    """`DataFrame.to_json` keys each column by row number. Beside a column of ids or text, those are no token ids."""
    columns = list(members.values())
    if not members.keys() & {*ID_ARRAY_NAMES, "token"} or not all(isinstance(column, dict) for column in columns):
        return None
    if not all(list(column) == list(columns[0]) and all(map(str.isdecimal, column)) for column in columns):
        return None
    return {name: list(column.values()) for name, column in members.items()}


def _names_in(value: Any, depth: int = 0) -> Iterator[str]:
    """The keys at any depth. Of a list, only the first item is looked at."""
    if depth < MAX_DEPTH and isinstance(value, list) and value:
        yield from _names_in(value[0], depth + 1)
    elif depth < MAX_DEPTH and isinstance(value, dict) and not _is_token_map(value):
        for name, item in value.items():
            yield name
            yield from _names_in(item, depth + 1)


def _from_token_map(members: dict[str, Any], hints: Hints) -> Contents:
    if not all(map(str.isdecimal, members)):
        pieces = [name.encode(errors="replace") for name in members]
        return from_lists([TokenList(np.array(list(members.values())), None, pieces)])
    items = list(members.values())
    if all(isinstance(item, dict) for item in items):  # as vLLM prints a position
        return _from_records([item | {"id": token} for token, item in members.items()], hints)
    if all(isinstance(item, list) for item in items):
        raise PlaygroundError("The keys are numbers and each holds a list. Put the lists in one list, in their order.")
    return from_lists([TokenList(_row(items), _row(list(members)))])


def _with_ids(contents: Contents, others: dict[str, Any], hints: Hints) -> Contents | None:
    """Values with ids or tokens' text of the same shape beside them, as `topk` returns them."""
    values = contents.values
    if contents.lists or hints.index is False or values.size == 0:
        return None
    texts = others.get("tokens", others.get("token"))
    is_named = isinstance(texts, list) and values.shape == (len(texts),) and set(map(type, texts)) == {str}
    pieces = [text.encode(errors="replace") for text in texts or ()] if is_named else None
    for name in filter(others.__contains__, ID_ARRAY_NAMES):
        try:
            ids = np.array(others[name], dtype=np.float64)
        except (TypeError, ValueError, OverflowError):
            continue
        if ids.shape == values.shape and could_be_ids(ids):
            if pieces:
                return from_lists([TokenList(values, ids, pieces)], contents.kind)
            return from_arrays(values, ids, contents.kind)
    return from_lists([TokenList(values, None, pieces)], contents.kind) if pieces else None


def _cell(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _row(items: list[Any]) -> Floats:
    if set(map(type, items)) <= {int, float} and max(map(abs, items), default=0) < 1e300:
        return np.array(items, dtype=np.float64)
    return Dialect(None).items([_cell(item).strip() for item in items])
