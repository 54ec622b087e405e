"""What a table's columns mean. A header decides where there is one, and two possible readings are refused."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from playground.errors import PlaygroundError
from playground.logits.files.contents import Contents, Hints, NeedsHintError, either, quoted
from playground.logits.files.lists import (
    LARGEST_LOGIT,
    TokenList,
    could_be_ids,
    from_arrays,
    from_lists,
    is_descending,
)
from playground.logits.files.names import Role, kind_of_name, pick_name, role_of
from playground.logits.files.text.table import NARROW, Table, counts_up, is_digits, is_missing
from playground.logits.kinds import ScoreKind, kind_of_list, missing_mass
from playground.sampling.maths import Floats, Ids

Columns = defaultdict[Role | None, list[int]]

#: A header with more names than this names tokens, one of which may well be "value".
_MOST_FIELDS = 32
#: A token that is a larger number than this is a round one: tokenizers have short numbers, and years.
_LONGEST_DIGITS = 2100
_TOTAL = re.compile(r"\s*(?:total|sum|average|mean):?", re.I)
_ADD_HEADER = "Add a header with the names step, id, token, logit, logprob or prob."
_MEANINGS: dict[Role, str] = {
    "step": "tells the positions apart",
    "id": "holds the token ids",
    "text": "holds the tokens' text",
    "index": "is an index, not scores",
}


def read_columns(table: Table, hints: Hints) -> Contents:
    """The scores, with the positions and tokens that they belong to."""
    _refuse_totals(table)
    columns = _named_columns(table, hints)
    _add_unnamed_columns(table, columns, hints)
    if not columns["score"]:
        raise PlaygroundError("No column holds scores. Add a column named logit, logprob or prob.")
    notes = ["Commas are read as decimal marks."] if table.has_decimal_commas(columns["score"]) else []
    if notes and hints.decimal_comma is False:
        raise PlaygroundError("Some numbers hold a comma, which is said not to be the decimal mark. Remove the commas.")
    read = _read_grid if len(columns["score"]) > 1 else _read_list
    contents = read(table, columns, hints)
    for role, meaning in _MEANINGS.items():
        guessed = [column for column in columns[role] if role_of(table.names[column]) not in (role, "token")]
        notes += [f"C{table.describe(column)[1:]} {meaning}." for column in guessed]
    if columns[None]:
        unused = ", ".join(map(table.describe, sorted(columns[None])[:12]))
        notes.append(f"Not used: {unused}.")
    return replace(contents, notes=(*notes, *contents.notes))


def _refuse_totals(table: Table) -> None:
    """A token may be named Total, so the row must also hold the sum or the mean of those above it."""
    label = next(filter(_TOTAL.fullmatch, table.cells[-1][:NARROW]), None)
    if label is None or len(table.values) < 3:
        return
    with np.errstate(all="ignore"):
        last, total = table.values[-1], table.values[:-1].sum(axis=0)
        fits = np.isclose(last, [total, total / (len(table.values) - 1)], rtol=1e-3) & np.isfinite(last)
        if fits[:, np.any(table.values % 1 != 0, axis=0)].any():
            raise PlaygroundError(f"The last row is a {quoted(label)} row, or a token that looks like one. Remove it.")


def _whole_columns(table: Table) -> list[int]:
    values = table.values
    return np.flatnonzero(np.all((values >= 0) & (values < np.inf) & (np.floor(values) == values), axis=0)).tolist()


def _named_columns(table: Table, hints: Hints) -> Columns:
    """The columns by what the header calls them. Those of which it says nothing are under None."""
    columns: Columns = defaultdict(list)
    names = [name for name in table.names if name]
    chosen = pick_name(names, hints.key) if hints.key or len(set(names)) <= _MOST_FIELDS else None
    if set(table.names) == {None}:
        return defaultdict(list, {None: list(range(len(table.names)))})
    with np.errstate(invalid="ignore"):
        has_fractions = np.all(np.abs(table.values) % 1 > 0, axis=0)
    for column, name in enumerate(table.names):
        role = "index" if (column, name) == (0, "") else role_of(name)
        is_misnamed = role == "score" or (has_fractions[column] and not (chosen and role in ("token", "text")))
        is_overruled = hints.index is False and role in ("id", "index")
        columns["score" if name == chosen is not None else None if is_misnamed or is_overruled else role].append(column)
    if chosen is None and (series := _numbered_series(table, columns[None])):
        columns["score"], columns[None] = series, sorted({*columns[None]} - {*series})
    if len(columns["id"]) > 1:  # Beside "token_id", "id" is the record's own.
        own = [column for column in columns["id"] if (table.names[column] or "").lower() == "id"]
        columns["id"], columns[None] = sorted({*columns["id"]} - {*own}), columns[None] + own
        if len(columns["id"]) != 1:
            raise _two_candidates(table, columns["id"] or own, "the token ids")
    for column in columns.pop("token", []):
        columns["id" if not columns["id"] and _holds_ids(table, column, chosen, hints) else "text"].append(column)
    return columns


def _numbered_series(table: Table, columns: Sequence[int]) -> list[int]:
    """Columns such as l0, l1, l2, if they are most of these."""
    stems = {
        column: name.rstrip("0123456789") for column in columns if (name := table.names[column] or "")[-1:].isdigit()
    }
    return [*stems] if len({*stems.values()}) == 1 and 2 * len(stems) > max(len(columns), 2) else []


def _holds_ids(table: Table, column: int, scores: str | None, hints: Hints) -> bool:
    """Whether a column named "token", with no column of ids beside it, holds ids and not the text of digits."""
    cells, values = [row[column] for row in table.cells], table.values[:, column]
    if not table.is_number[:, column].all() or not all(re.fullmatch(r"0|[1-9][0-9]*", cell) for cell in cells):
        return False
    if hints.index is not None or "text" in map(role_of, table.names):
        return hints.index is not False
    every_id, are_logits = np.unique(values), kind_of_name(scores) in ("logits", None)
    is_vocabulary = every_id[0] == 0 and counts_up(every_id) and (are_logits or len(every_id) > _LONGEST_DIGITS)
    if is_vocabulary or np.any((values > _LONGEST_DIGITS) & (values % 100 != 0)):
        return True
    if values.max() < 100 or not are_logits:
        return False
    cause = f"The {table.describe(column)} is ambiguous: token ids, or the text of tokens that are digits."
    raise either(cause, "index")


def _add_unnamed_columns(table: Table, columns: Columns, hints: Hints) -> None:
    """Give the columns under None the roles "text", "index" and "score", by what they hold."""
    unknown, wholes = columns.pop(None, []), set(_whole_columns(table))
    share = table.is_number.mean(axis=0)
    mixed = [column for column in unknown if share[column] < 1][:_MOST_FIELDS]
    words = [column for column in mixed if _holds_words(table, column, bool(wholes))]
    numeric = sorted({*unknown} - {*words})
    if columns["score"]:
        columns["index"] += [column for column in numeric if column in wholes and hints.index is not False]
    else:
        columns["index"] += _index_columns(table, numeric, wholes, columns, bool(words or columns["text"]), hints)
        columns["score"] = sorted({*numeric} - {*columns["index"]})
        if _are_one_position(table, columns, bool(words or columns["text"])):
            del columns["score"][1:]
        elif len(columns["score"]) > 1:
            table.numbers([column for column in words if column > columns["score"][0]])
    varied = [column for column in words if len({row[column] for row in table.cells}) >= min(len(table.cells), 2)]
    if len(varied) > 1 and not columns["text"] and not columns["id"] and len(columns["score"]) == 1:
        raise _two_candidates(table, varied, "the tokens' text")
    columns["text"] = columns["text"] or (varied if len(varied) == 1 else [])
    used = {column for role in columns.values() for column in role}
    columns[None] = [column for column in unknown if column not in used]


def _holds_words(table: Table, column: int, has_ids: bool) -> bool:
    """False for a column of numbers with damaged cells. Beside ids, a column of tokens may be mostly digits."""
    cells, is_number = [row[column] for row in table.cells], table.is_number[:, column]
    if len(cells) == 1:
        is_label = column in (0, len(table.names) - 2) and all(map(is_digits, table.cells[0][:column]))
        return is_label and not is_missing(cells[0]) and not re.search(r"\d|\.\.|…", cells[0])
    numbers = [cell for cell, number in zip(cells, is_number, strict=True) if number]
    numbers = [cell for cell in numbers if not (has_ids and is_digits(cell))]
    return 2 * len(numbers) < len(cells) and not (len(set(cells)) == 1 and is_missing(cells[0]))


def _index_columns(
    table: Table, numeric: list[int], wholes: set[int], columns: Columns, has_text: bool, hints: Hints
) -> list[int]:
    """The columns of whole numbers that are no scores, where no name says which the scores are."""
    values, height = table.values, len(table.values)
    if len(numeric) < 2 or hints.index is False:
        return []
    found = [column for column in numeric if column in wholes]
    if len(found) == len(numeric):
        found = found[:1]
    elif len(numeric) > NARROW:
        leading = {column for column, other in zip(found, numeric, strict=False) if column == other}
        found = [column for column in found if column in leading or values[:, column].max() > LARGEST_LOGIT]
    rest = sorted({*numeric} - {*found})
    are_small = not np.any(values[:, rest] > LARGEST_LOGIT, axis=0).all()
    large = [column for column in found if are_small and values[:, column].max() > LARGEST_LOGIT]
    is_named = any(columns[role] for role in ("id", "step", "index"))
    if hints.index:
        return found if is_named or numeric[0] in found else numeric[:1]
    # A writer that gives its scores decimals, and these none, has told them apart.
    sample = [row[column].strip().lstrip("-") for row in table.cells[:100] for column in rest[:100]]
    are_decimals = 4 * sum(map(is_digits, sample)) <= len(sample)
    apart = [column for column in found if are_decimals and is_digits(table.cells[0][column])]
    counting = [column for column in found if height > 1 and counts_up(values[:, column])]
    certain = large if height > 1 or len(rest) > NARROW or has_text else []
    certain = certain + [column for column in counting if column in apart or height > 2 + (len(rest) > 1)]
    if len(rest) == 1 and (has_text or (height > 2 and len(found) == 1)) and are_decimals:
        return found
    if certain or is_named:
        return sorted({*certain, *(apart if certain else ())})
    is_short_list = len(rest) == 1 and (large if height == 1 else len(found) == 1)
    if counting[:1] == numeric[:1] or (apart[:1] == numeric[:1] and (height > 2 or is_short_list)):
        cause = "The whole numbers that start each row are ambiguous: an index or token ids, or the first logits."
        if len(found) > 1 and len(rest) == 1:
            raise _two_candidates(table, found, "the token ids")
        raise either(cause, "index")
    return []


def _are_one_position(table: Table, columns: Columns, has_text: bool) -> bool:
    """Whether two or three columns rank the tokens alike, as a logit and its probability do."""
    scores = table.values[:, columns["score"]]
    has_ids = any(not counts_up(table.values[:, column]) for column in (*columns["id"], *columns["index"]))
    if not 2 <= scores.shape[1] <= 3 or len(scores) < 2 or not (has_ids or has_text or len(scores) > 2 * NARROW):
        return False
    ordered = scores[np.lexsort(scores.T)]
    return bool(np.all(ordered[1:] >= ordered[:-1]) and any(kind_of_list(each) != "logits" for each in scores.T))


def _read_grid(table: Table, columns: Columns, hints: Hints) -> Contents:
    """Several scores in each row. A row is a position, unless the ids beside it show that it is a token."""
    scores, names = table.numbers(columns["score"]), [table.names[column] or "" for column in columns["score"]]
    kind = kind_of_name(names[0]) if len(set(names)) == 1 else None
    if all(map(is_digits, names)) and could_be_ids(ids := np.array(names, dtype=float)) and not counts_up(ids):
        return from_arrays(scores, np.broadcast_to(ids, scores.shape), None, ["The header holds the token ids."])
    numbered = [column for column in columns["index"] if not counts_up(table.values[:, column])]
    for column in [*columns["id"], *([] if hints.index else numbered)][:1]:
        ids = table.numbers([column])[:, 0]
        has_steps = columns["step"] and len(np.unique(table.values[:, columns["step"]], axis=0)) == len(ids)
        may_be_written = ids.max() < scores.shape[1] and not (ids[0] == 0 and counts_up(ids))
        if has_steps or (may_be_written and (len(names) > _MOST_FIELDS or not could_be_ids(ids))):
            columns[None] += columns.pop("id", [])
        elif columns["id"] and could_be_ids(ids) and not columns["step"] and (hints.transpose or not may_be_written):
            pieces = _pieces(table, columns)
            lists = [TokenList(each, ids, pieces) for each in scores.T]
            contents = from_lists(lists, None, ["Each column of scores is read as one position."])
            return replace(contents, values=contents.values.T) if hints.transpose and not contents.lists else contents
        else:
            cause = (
                f"The ids in {table.describe(column)} are ambiguous: each row may be a position, or each row a token "
                f"with several scores. {_ADD_HEADER}"
            )
            raise NeedsHintError(cause, "If they are logits, {verb} {}.", [{"index": False}])
    columns[None] += columns.pop("text", [])
    return Contents(scores, kind=kind)


def _read_list(table: Table, columns: Columns, hints: Hints) -> Contents:
    """One score in each row, and a row for each token at each position."""
    hints.limits.check_rows(len(groups := _positions(table, columns)))
    notes = []
    if len(groups) == 1 and _are_written_tokens(table, columns):
        groups = list(groups[0][:, None])
        notes.append("The probabilities add up to more than 1, so each row is read as one position of a text.")
    _find_ids(table, columns, groups)
    if hints.index and not columns["id"] and columns["index"] and table.values[0, columns["index"][0]] == 0:
        columns["id"].append(columns["index"].pop(0))
    ids = table.numbers(columns["id"][:1])[:, 0] if columns["id"] else None
    pieces = _pieces(table, columns)
    is_partial = ids is not None and ids.max() >= len(groups[0])
    values, kind = _scores(table, columns, prefers_probs=is_partial and hints.key is None)
    if ids is None and not pieces and columns["rank"]:
        raise PlaygroundError("The rows are ranked, but have no token ids. Add a column named id.")
    are_top_tokens = all(is_descending(values[rows]) or missing_mass(values[rows], kind or "logits") for rows in groups)
    if ids is None and not (pieces and (are_top_tokens or columns["rank"] or all(map(bytes.isdigit, pieces)))):
        if len(set(map(len, groups))) > 1:
            raise PlaygroundError("The positions have different numbers of rows. Each needs one for every token.")
        names = {token: pieces[row] for token, row in enumerate(groups[0])} if pieces else {}
        if not pieces or all([pieces[row] for row in rows] == [*names.values()] for rows in groups[1:]):
            return Contents(values[np.stack(groups)], kind=kind, pieces=names)
    # A text with one token at each position does not say whether that token was the likeliest.
    is_text = len(groups) == len(values) > 1
    lists = [
        TokenList(
            values[rows],
            None if ids is None else ids[rows],
            pieces and [pieces[row] for row in rows],
            0 if is_text else None,
        )
        for rows in groups
    ]
    contents = from_lists(lists, kind, notes)
    return replace(contents, token_ids=contents.lists.ids[..., 0]) if is_text and contents.lists else contents


def _are_written_tokens(table: Table, columns: Columns) -> bool:
    """Whether an unsorted list of tokens holds more probability than one position has."""
    (column,) = columns["score"]
    kind, values = _kind(table, column), _values(table, column)
    has_tokens = any(not counts_up(np.sort(table.values[:, id])) for id in columns["id"] or columns["text"])
    if kind not in ("logprobs", "probs") or not has_tokens or is_descending(values) or columns["step"]:
        return False
    probs = np.exp(np.minimum(values, 1)) if kind == "logprobs" else values
    return bool(np.all((probs >= 0) & (probs <= 1)) and probs.sum() > 1.05)


def _positions(table: Table, columns: Columns) -> list[Ids]:
    """The rows of each position. An unnamed column tells them apart if it never falls, and repeats its values."""
    values, height = table.values, len(table.values)
    is_one_list = is_descending(values[:, columns["score"][0]]) or any(counts_up(values[:, id]) for id in columns["id"])
    for column in list(columns["index"]):
        rises = np.diff(values[:, column])
        if np.all(rises >= 0) and not rises.all() and not (is_one_list and rises.any() and table.names[column]):
            columns["index"].remove(column)
            columns["step"].append(column)
    steps = table.numbers(sorted(columns["step"]))
    if not columns["step"] and columns["rank"]:
        steps = np.cumsum(table.numbers(columns["rank"][:1]) == values[0, columns["rank"][0]])[:, None]
    guessed = [column for column in columns["text"] if not role_of(table.names[column])]
    for column in () if is_one_list else (*guessed, *columns[None]):
        # Words that fill runs of one length, such as each position's prompt.
        lengths = [len([*run]) for _, run in groupby(row[column] for row in table.cells)]
        if not table.is_number[:, column].any() and len({*lengths}) == 1 and 1 < lengths[0] < height:
            steps = np.column_stack([np.arange(height) // lengths[0], steps])
            columns["text" if column in guessed else None].remove(column)
            columns["step"].append(column)
    if not steps.size:
        return [np.arange(height)]
    order = np.lexsort(steps.T[::-1])
    starts = np.flatnonzero(np.diff(steps[order], axis=0).any(axis=1)) + 1
    if len(starts) == height - 1 and not (columns["id"] or columns["text"] or columns["index"]):
        return [order]  # With nothing else to name the tokens, "position" is the place in the vocabulary.
    return np.split(order, starts)


def _find_ids(table: Table, columns: Columns, groups: Sequence[Ids]) -> None:
    """Of the columns of whole numbers, those that count are row numbers, and one that does not holds the ids."""
    values = table.numbers(columns["index"])
    counting, others = [], []
    for column, each in zip(columns["index"], values.T, strict=True):
        if counts_up(each) or all(counts_up(each[rows]) for rows in groups):
            counting.append(column)
        elif table.names[column] is None or all(could_be_ids(each[rows]) for rows in groups):
            others.append(column)
    if not columns["id"] and len(others) > 1:
        raise _two_candidates(table, others, "the token ids")
    columns["id"] = columns["id"] or others
    columns[None] += [column for column in columns["index"] if column not in (*counting, *columns["id"])]
    columns["index"] = counting
    if not columns["id"]:
        return
    ids, unnamed = table.numbers(columns["id"][:1])[:, 0], [each for each in counting if table.names[each] is None]
    if (
        unnamed
        and not columns["step"]
        and not counts_up(ids)
        and not is_descending(table.values[:, columns["score"][0]])
    ):
        raise PlaygroundError(
            f"The count in {table.describe(unnamed[0])} is ambiguous: the steps of a text, or the row numbers of one "
            f"position. {_ADD_HEADER}"
        )
    if not all(could_be_ids(ids[rows]) for rows in groups):
        raise NeedsHintError(
            f"The token ids in {table.describe(columns['id'][0])} repeat within a position, or are not whole numbers "
            "from 0 up. If the rows are of several positions, add a column named step.",
            "If they are not ids, {verb} {}.",
            [{"index": False}],
        )


def _scores(table: Table, columns: Columns, prefers_probs: bool) -> tuple[Floats, ScoreKind | None]:
    """For a list of some tokens, probabilities tell more than logits do: they show what is left for the others."""
    (column,) = columns["score"]
    if prefers_probs and _kind(table, column) in ("logits", None):
        usable = {_kind(table, other): other for other in columns[None] if table.is_number[:, other].all()}
        better = usable.get("logprobs", usable.get("probs", column))
        columns[None] = [other for other in (*columns[None], column) if other != better]
        column = better
    return _values(table, column), _kind(table, column)


def _kind(table: Table, column: int) -> ScoreKind | None:
    return "probs" if table.cells[0][column].endswith("%") else kind_of_name(table.names[column])


def _values(table: Table, column: int) -> Floats:
    is_percent = "%" in (table.names[column] or "") and not table.cells[0][column].endswith("%")
    return table.numbers([column])[:, 0] / (100 if is_percent else 1)


def _pieces(table: Table, columns: Columns) -> list[bytes] | None:
    return [row[columns["text"][0]].encode(errors="replace") for row in table.cells] if columns["text"] else None


def _two_candidates(table: Table, columns: Sequence[int], what: str) -> NeedsHintError:
    cause = f"The table is ambiguous: {' or '.join(map(table.describe, columns[:3]))} may hold {what}. {_ADD_HEADER}"
    return NeedsHintError(cause, "If every column holds logits, {verb} {}.", [{"index": False}])
