"""From nested lists and objects to an array, or to a table where they pair tokens with scores."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from playground.errors import PlaygroundError
from playground.logits.files.contents import Contents, Hints, either, listed, quoted
from playground.logits.files.lists import (
    LARGEST_LOGIT,
    TokenList,
    could_be_ids,
    from_arrays,
    from_lists,
    ids_note,
    rows_of,
)
from playground.logits.files.names import kind_of_name, name_of_scores, pick_name, role_of, with_its_text
from playground.logits.files.text.blocks import headed_blocks, spaced_blocks
from playground.logits.files.text.columns import read_columns
from playground.logits.files.text.table import NARROW, NO_NUMBERS, Table, check_title, not_a_number, to_number
from playground.logits.kinds import ScoreKind
from playground.sampling.maths import Floats

_MAX_DEPTH = 8
_SHAPE_NAMES = ("dims", "shape", "dimensions")


def read_values(labelled: Sequence[tuple[str, Any]], hints: Hints) -> Contents:
    """The values of one text, each with the words before it. Named ones are read as an object, and others as rows."""
    shapes = [_shape(value) for _, value in labelled]
    sizes = {size for shape in shapes for size in (math.prod(shape), math.prod(shape) * (len(shapes) - 1))}
    data = [(label, value) for label, value in labelled if len(labelled) == 1 or not _is_shape(label, value, sizes)]
    data = data or list(labelled)
    named: dict[str, list[Any]] = defaultdict(list)
    for label, value in data:
        words = re.findall(r"[^\W\d]+", label[-200:].rstrip().rpartition("\n")[2])
        is_one_word = words and role_of(words[-1]) and words[-2:-1] not in (["input"], ["prompt"])
        named["_".join(words[-1:] if is_one_word else words[-2:])].append(value)
    kinds = [set(map(type, value)) if isinstance(value, list) else None for _, value in data]
    is_named = len(named) > 1 and (hints.key in named or any(role_of(name) == "score" for name in named))
    if not is_named and kinds in ([{int}, {float}], [{float}, {int}]) and hints.index is not False:
        ids, values = data[kinds.index({int})][1], data[kinds.index({float})][1]
        if len(ids) == len(values) and could_be_ids(_row(ids)):
            if not hints.index and max(ids) <= LARGEST_LOGIT:
                cause = "The list of whole numbers is ambiguous: the other list's token ids, or a position's logits."
                raise either(cause, "index")
            named, is_named = {"ids": [ids], "values": [values]}, True
    if "" in named and len(data) > 1 and (blocks := _blocks_of_tokens(data, hints)):
        contents = _contents(blocks if len(blocks) > 1 else blocks[0], hints, 0)
    elif is_named:
        contents = _contents({name: each[0] if len(each) == 1 else each for name, each in named.items()}, hints, 0)
    elif len(data) == 1:
        contents = _contents(data[0][1], hints, 0)
    else:
        rows = [value[0] if _shape(value)[:-1] == (1,) else value for _, value in data]
        contents = _contents(rows, hints, 0)
        contents = replace(contents, notes=(f"Read the {len(rows):,} values in brackets as rows.", *contents.notes))
    for line in () if hints.header else {line for label, _ in data for line in label.split("\n")}:
        check_title(re.sub(r"^\s*\d{1,3}: *$", "", line), contents.values.shape)
    return replace(contents, kind=contents.kind or (kind_of_name(*named) if len(named) == 1 else None))


def _blocks_of_tokens(data: Sequence[tuple[str, Any]], hints: Hints) -> list[list[Any]] | None:
    """Values such as (7042, 17.2), each of them one token, grouped by the headings or blank lines between them."""
    values = [value for _, value in data]
    are_tuples = all(isinstance(value, list) and len(value) <= NARROW for value in values)
    if not are_tuples and not all(isinstance(it, dict) and _is_record(it) and not _is_map(it) for it in values):
        return None
    layout = "".join(label.replace("\0", "") + "\0 0.0" for label, _ in data)
    blocks = max(headed_blocks(layout), spaced_blocks(layout), key=len)
    rest = iter(values)
    groups = [group for block in blocks if (group := [*islice(rest, block.count("\0"))])]
    if sum(map(len, groups)) < len(values) or len(groups) == len(values):
        return None
    return groups if not are_tuples or (all(values) and _from_tuples(groups[0], hints)) else None


def _shape(value: Any) -> tuple[int, ...]:
    shape = []
    while isinstance(value, list) and value:
        shape.append(len(value))
        value = value[0]
    return tuple(shape)


def _is_shape(label: str, value: Any, sizes: set[int]) -> bool:
    """Such as "torch.Size([1, 1, 32000])" above the array."""
    is_short = isinstance(value, list) and 0 < len(value) < 5 and set(map(type, value)) == {int}
    return is_short and math.prod(value) in sizes and role_of(label.strip()) not in ("id", "token")


def _contents(value: Any, hints: Hints, depth: int) -> Contents:
    if depth > _MAX_DEPTH:
        raise PlaygroundError("The brackets are nested too deeply to be logits.")
    if isinstance(value, dict):
        return _from_object(value, hints, depth)
    if not isinstance(value, list):
        raise PlaygroundError(f"It holds {quoted(json.dumps(value))} where a list of numbers should be.")
    types = set(map(type, value))
    if not types & {list, dict}:
        return Contents(_row(value))
    hints.limits.check_rows(len(value))
    if types == {dict} and all(map(_is_record, value)) and (pick_name([*value[0]], None) or not _is_map(value[0])):
        names = [name for name in dict.fromkeys(chain(*value[:100])) if name != "bytes"]
        return _from_columns(names, [[record.get(name) for record in value] for name in names], hints)
    if types == {list} and (contents := _from_tuples(value, hints)):
        return contents
    parts = [_contents(item, hints, depth + 1) for item in value]
    if any(part.lists for part in parts):
        return from_lists([row for part in parts for row in rows_of(part)], parts[0].kind, parts[0].notes)
    for place, part in enumerate(parts):
        if part.values.shape != parts[0].values.shape:
            raise PlaygroundError(
                f"The rows differ in length: row 1 has the shape {list(parts[0].values.shape)} and row {place + 1} has "
                f"{list(part.values.shape)}. Every position needs one number for each token."
            )
    return replace(parts[0], values=np.stack([part.values for part in parts]))


def _is_record(item: dict[str, Any]) -> bool:
    return not any(isinstance(field, list | dict) for name, field in item.items() if name != "bytes")


def _is_map(members: dict[str, Any]) -> bool:
    """Such as {"7042": 17.2} or {" Paris": -0.76}: every key is a token."""
    types = set(map(type, members.values()))
    is_record = {"id", "score"} <= {role_of(name) for name in list(members)[:NARROW]} and len(members) <= NARROW
    return bool(members) and (all(map(str.isdecimal, members)) or (types <= {int, float} and not is_record))


def _from_columns(names: Sequence[str | None], columns: Sequence[Sequence[Any]], hints: Hints) -> Contents:
    """Values have types, which settle what a table of text leaves open: "4" is a token's text, and 4 is an id."""
    if not columns:
        raise PlaygroundError(NO_NUMBERS)
    typed = [
        ("id" if set(map(type, column)) == {int} else "text") if role_of(name) == "token" else name
        for name, column in zip(names, columns, strict=True)
    ]
    cells = [[_cell(value) for value in row] for row in zip(*columns, strict=True)]
    return read_columns(Table.of(cells, typed), hints)


def _from_tuples(items: list[list[Any]], hints: Hints) -> Contents | None:
    """Such as (7042, " Paris", 17.2). None if they are rows of an array."""
    if not 2 <= len(items[0]) <= NARROW or any(len(item) != len(items[0]) for item in items):
        return None
    columns = list(zip(*items, strict=True))
    types = [set(map(type, column)) for column in columns]
    if any(each & {list, dict} for each in types) or all(each == {str} for each in types):
        return None
    names: list[str | None] = ["text" if each == {str} else None for each in types]
    if hints.index is not False and sorted(map(str, types)) == [str({float}), str({int})]:
        place = types.index({int})
        names[place] = "id" if could_be_ids(_row(list(columns[place]))) and (place == 0 or len(items) > 2) else None
    has_ids = {float} in types and any(
        max(columns[at]) > LARGEST_LOGIT for at, each in enumerate(types) if each == {int}
    )
    if not any(names) and not has_ids:
        return None
    contents = _from_columns(names, columns, hints)
    return replace(contents, notes=(*contents.notes, ids_note())) if "id" in names else contents


def _from_object(members: dict[str, Any], hints: Hints, depth: int) -> Contents:
    if _is_map(members):
        return _from_map(members, hints)
    if _is_record(members) and pick_name([*members], None):
        return _contents([members], hints, depth + 1)
    members = _without_pandas_layout(members)
    shape = next((members[name] for name in _SHAPE_NAMES if isinstance(members.get(name), list)), None)
    names = [name for name, item in members.items() if isinstance(item, list | dict) and item is not shape]
    # A key may name something further in, so that a refusal's advice works at whatever depth it arose.
    holder = next((name for name in names if hints.key and hints.key in _names_in(members[name])), None)
    if hints.key not in names and holder is not None:
        return _contents(members[holder], hints, depth + 1)
    name = name_of_scores(names, hints.key, _names_in(members))
    contents = _contents(members[name], replace(hints, key=None), depth + 1)
    contents = replace(contents, kind=contents.kind or kind_of_name(name))
    if paired := _with_tokens(contents, name, {other: members[other] for other in names}, hints):
        return paired
    source = ["source"] if isinstance(members.get("source"), str) else []
    contents = with_its_text(contents, name, [*names, *source], members.get)
    # JavaScript writes a typed array as an object with the keys "0", "1" and so on, which is read as one row.
    if shape and not contents.lists and contents.values.shape[:-1] in ((), (1,)):
        try:
            return replace(contents, values=contents.values.reshape(shape))
        except (TypeError, ValueError):
            cause = f"There are {contents.values.size:,} numbers, but the shape is {quoted(json.dumps(shape))}."
            raise PlaygroundError(cause) from None
    return contents


def _without_pandas_layout(members: dict[str, Any]) -> dict[str, Any]:
    """`DataFrame.to_json` keys each column by row number, or lists the rows under the columns' names."""
    names, rows = members.get("columns"), members.get("data")
    if isinstance(names, list) and _shape(rows)[1:] == (len(names),) and "score" in map(role_of, map(str, names)):
        return {"data": [dict(zip(map(str, names), row, strict=False)) for row in rows or () if isinstance(row, list)]}
    columns = list(members.values())
    is_keyed = all(isinstance(column, dict) and [*column] == [*columns[0]] and _is_map(column) for column in columns)
    if is_keyed and {"id", "token", "text"} & set(map(role_of, members)):
        return {name: list(column.values()) for name, column in members.items()}
    return members


def _with_tokens(contents: Contents, name: str, members: dict[str, Any], hints: Hints) -> Contents | None:
    """Scores with ids or tokens' text of the same shape beside them, as `topk` returns them."""
    values = contents.values
    if contents.lists or hints.index is False or values.size == 0:
        return None
    alike = {other: item for other, item in members.items() if _shape(item) == values.shape}
    tokens = [other for other in alike if other != name and role_of(other) in ("id", "token", "text", "index")]
    if not tokens:
        return None
    arrays = [np.array(item, dtype=object) for item in alike.values()]
    if any(array.shape != values.shape for array in arrays):
        raise PlaygroundError(f"The rows of {listed([*alike])} differ in length. Give each score one token.")
    if values.ndim == 3 and len(values) > 1:
        return from_arrays(
            values, _row(arrays[[*alike].index(tokens[0])].ravel().tolist()).reshape(values.shape), contents.kind
        )
    hints.limits.check_rows(values.size)
    steps = {"step": (np.arange(values.size) // values.shape[-1]).tolist()} if values.ndim > 1 else {}
    columns = {other: array.ravel().tolist() for other, array in zip(alike, arrays, strict=True)} | steps
    return _from_columns(
        [*columns], [*columns.values()], hints if hints.key or role_of(name) else replace(hints, key=name)
    )


def _names_in(value: Any, depth: int = 0) -> Iterator[str]:
    """The keys at any depth. Of a list, only the first item is looked at."""
    if depth < _MAX_DEPTH and isinstance(value, list) and value:
        yield from _names_in(value[0], depth + 1)
    elif depth < _MAX_DEPTH and isinstance(value, dict) and not _is_map(value):
        for name, item in value.items():
            yield name
            yield from _names_in(item, depth + 1)


def _from_map(members: dict[str, Any], hints: Hints) -> Contents:
    items = list(members.values())
    if not all(map(str.isdecimal, members)):
        return from_lists([TokenList(_row(items), None, [name.encode(errors="replace") for name in members])])
    if all(isinstance(item, dict) and _is_record(item) for item in items):  # as vLLM prints a position
        has_ids = "id" in map(role_of, items[0])
        return _contents(items if has_ids else [item | {"id": key} for key, item in members.items()], hints, 0)
    if any(isinstance(item, list | dict) for item in items):
        raise PlaygroundError("The keys are numbers and each holds a list. Put the lists in one list, in their order.")
    kind: ScoreKind | None = "probs" if str(items[0]).endswith("%") else None
    return from_lists([TokenList(_row(items), _row(list(members)))], kind)


def _cell(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _row(items: list[Any]) -> Floats:
    types = set(map(type, items))
    if types <= {float} or (types <= {int, float} and max(map(abs, items)) < 1e300):
        return np.array(items, dtype=np.float64)
    numbers = [to_number(_cell(item)) for item in items]
    if None in numbers:
        raise not_a_number(json.dumps(items[numbers.index(None)]).strip('"'), f"Item {numbers.index(None)}")
    return np.array(numbers, dtype=np.float64)
