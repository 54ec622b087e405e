"""Which of a table's columns hold scores, and which only say what they are the scores of."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from playground.diagnosis.kinds import ScoreKind
from playground.diagnosis.logitsfile.contents import (
    Contents,
    Hints,
    NeedsHintError,
    either,
    kind_of_name,
    pick_name,
    plain_name,
    quoted,
)
from playground.diagnosis.logitsfile.lists import (
    TokenList,
    could_be_ids,
    from_lists,
    has_fractions,
    is_descending,
    rows_of,
)
from playground.diagnosis.logitsfile.text.cells import Dialect, is_missing
from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.sampling.maths import Floats

_ID_NAMES = ("tokenid", "tokenids", "tokenindex", "vocabid", "id", "ids")
TEXT_NAMES = ("token", "tokenstr", "tokstr", "tokentext", "decodedtoken", "text", "piece", "word", "tok", "str")
#: The widest table that is taken for a list of tokens because it is sorted.
_MAX_LISTING = 6
_POSITION_NAMES = ("position", "pos", "step")
_INDEX_NAMES = ("", "index", "idx", "i", "row", "unnamed0", "no", "n", "token", *_POSITION_NAMES)


@dataclass(frozen=True)
class CellRow:
    line: int
    cells: list[str]


@dataclass(frozen=True)
class CellTable:
    header: list[str] | None
    rows: Sequence[CellRow]
    dialect: Dialect
    row_noun: str = "Line"
    #: [rows, columns], if every cell is already known to be a number. `rows` may then hold only the first few.
    values: Floats | None = None

    @lazy
    def _parsed(self) -> tuple[Floats, NDArray[np.bool_]]:
        if self.values is not None:
            return self.values, np.ones(self.values.shape, dtype=bool)
        values, are_numbers = self.dialect.numbers([cell for row in self.rows for cell in row.cells])
        return values.reshape(self.height, -1), are_numbers.reshape(self.height, -1)

    @property
    def width(self) -> int:
        return len(self.rows[0].cells)

    @property
    def height(self) -> int:
        return len(self.rows if self.values is None else self.values)

    def pieces(self, column: int | None) -> list[bytes] | None:
        """A column of tokens' text, as bytes."""
        return None if column is None else [row.cells[column].encode(errors="replace") for row in self.rows]

    def is_numeric(self, column: int) -> bool:
        return bool(2 * self._parsed[1][:, column].sum() >= self.height)

    def numbers(self, columns: Sequence[int]) -> Floats:
        """[rows, columns]. A cell that is not a number is refused."""
        values, are_numbers = self._parsed[0][:, columns], self._parsed[1][:, columns]
        if not are_numbers.all():
            place, column = divmod(int(np.argmin(are_numbers)), len(columns))
            row = self.rows[place]
            where = f"{self.row_noun} {row.line}" + (f", column {columns[column] + 1}," if self.width > 1 else "")
            raise self.dialect.refuse(row.cells[columns[column]], where)
        return values

    def column(self, column: int) -> Floats:
        return self.numbers([column])[:, 0]

    def named(self, names: Sequence[str]) -> int | None:
        """The numeric column that has the earliest of these names."""
        plain = [plain_name(name) for name in self.header or ()]
        return next((plain.index(name) for name in names if name in plain and self.is_numeric(plain.index(name))), None)


def is_whole(cell: str) -> bool:
    return cell.isdecimal() and len(cell) < 16


def _are_whole(values: Floats) -> bool:
    return bool(np.isfinite(values).all()) and not has_fractions(values)


def counts_up(values: Floats) -> bool:
    """0, 1, 2... or 1, 2, 3..."""
    return bool(values[0] in (0, 1) and np.array_equal(values, values[0] + np.arange(len(values))))


def read_columns(table: CellTable, hints: Hints) -> Contents:
    if table.width == 0:
        raise PlaygroundError("There are no numbers in it. Give one number for each token.")
    _refuse_totals(table)
    name = pick_name(table.header or [], hints.key)
    if name is not None and table.header and table.header.count(name) == 1 and not _is_titled_row(table, hints):
        return _read_named(table, table.header.index(name), hints)
    return _read_sorted(table, hints) or _read_unnamed(table, hints)


def _is_titled_row(table: CellTable, hints: Hints) -> bool:
    """One row of numbers whose title happens to have as many words, "logits" among them."""
    return hints.key is None and table.height == 1 and table.width > 1 and table.named(_ID_NAMES) is None


def _refuse_totals(table: CellTable) -> None:
    last = table.rows[-1]
    if table.width > 1 and last.cells[0].rstrip(":") in ("Total", "TOTAL", "Sum", "Average", "Mean"):
        raise PlaygroundError(f"{table.row_noun} {last.line} is a {quoted(last.cells[0])} row, not logits. Remove it.")


def _read_named(table: CellTable, column: int, hints: Hints) -> Contents:
    """One score in each row, as in "position,id,token,logit"."""
    values = table.column(column)
    ids = table.named(_ID_NAMES) if hints.index is not False else None
    if ids is None and hints.index is not False:
        ids = table.named(("token", *_INDEX_NAMES[: -len(_POSITION_NAMES)]))
    positions = table.named(_POSITION_NAMES)
    is_row_number = ids is not None and ids != table.named(_ID_NAMES) and counts_up(table.column(ids))
    if hints.index is not False and (ids is None or is_row_number):
        other = _id_column(table, skip=(column, positions, table.named(("rank",))))
        # Beside sorted scores and tokens' text, a column that counts the rows is their rank.
        is_rank = is_descending(values) and _text_column(table, column) is not None and table.height > 2
        ids = other if other is not None or is_rank else ids
    text = _text_column(table, column)
    if ids is None and text is None and table.named(("rank",)) is not None:
        raise PlaygroundError("The rows are ranked, but have no token ids. Add a column named id.")
    steps = np.zeros(len(values)) if positions is None else table.column(positions)
    if len(np.unique(steps)) == len(steps):
        steps = np.zeros(len(values))  # It numbers the tokens, not the positions of a text.
    order = np.argsort(steps, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(steps[order])) + 1)
    hints.limits.check_rows(len(groups))
    if hints.key is None and ids is not None and table.column(ids).max() > len(groups[0]):
        column = _probability_column(table, column)
    name = (table.header or [])[column]
    notes = [f"Read the column {quoted(name)}."] * (table.width > 2)
    return _by_token(table, groups, column, ids, text, kind_of_name(name), notes)


def _probability_column(table: CellTable, column: int) -> int:
    """For a list of some tokens, probabilities tell more than logits do: they show what is left for the others."""
    kinds = [kind_of_name(name) for name in table.header or ()]
    better = (kinds.index(kind) for kind in ("logprobs", "probs") if kind in kinds)
    return next((other for other in better if table.is_numeric(other) and kinds[column] == "logits"), column)


def _id_column(table: CellTable, skip: Sequence[int | None]) -> int | None:
    """The one column of different whole numbers that does not just count the rows."""
    if table.width > _MAX_LISTING or table.height < 2:
        return None
    found = [
        column
        for column in range(table.width)
        if column not in skip and all(is_whole(row.cells[column].strip()) for row in table.rows)
        if could_be_ids(table.column(column)) and not counts_up(table.column(column))
    ]
    return found[0] if len(found) == 1 else None


def _text_column(table: CellTable, scores: int) -> int | None:
    """The column that is named as tokens' text, or else the only column of words, if they mostly differ."""
    wordy = [column for column in range(table.width) if column != scores and not table.is_numeric(column)]
    named = [column for column in wordy if table.header and plain_name(table.header[column]) in TEXT_NAMES]
    if named or len(wordy) != 1:
        return named[0] if named else None
    is_varied = 2 * len({row.cells[wordy[0]] for row in table.rows}) > len(table.rows)
    return wordy[0] if is_varied else None


def _by_token(
    table: CellTable,
    groups: Sequence[NDArray[np.intp]],
    column: int,
    ids: int | None,
    text: int | None,
    kind: ScoreKind | None,
    notes: Sequence[str],
) -> Contents:
    """A column of scores, with the columns that hold their tokens' ids and text. Each group of rows is a position."""
    values, pieces = table.column(column), table.pieces(text)
    if ids is None and (pieces is None or not all(is_descending(values[group]) for group in groups)):
        if len({len(group) for group in groups}) > 1:
            raise PlaygroundError("The positions have different numbers of rows. Each needs one for every token.")
        names = {token: pieces[row] for token, row in enumerate(groups[0])} if pieces else {}
        return Contents(np.stack([values[group] for group in groups]), tuple(notes), kind=kind, pieces=names)
    numbers = None if ids is None else table.column(ids)
    if numbers is not None and all(_is_numbered_from_one(numbers[group]) for group in groups):
        numbers, notes = numbers - 1, [*notes, "The rows are numbered from 1; row 1 is read as token 0."]
    if numbers is not None and not all(could_be_ids(numbers[group]) for group in groups):
        raise NeedsHintError(
            f"Column {(ids or 0) + 1} looks like token ids, but they repeat, or are not whole numbers from 0 up.",
            "If it holds no ids, pass {}.",
            {"--no-index": {"index": False}},
        )
    rows = [
        TokenList(values[group], None if numbers is None else numbers[group], pieces and [pieces[row] for row in group])
        for group in groups
    ]
    return from_lists(rows, kind, notes)


def _is_numbered_from_one(ids: Floats) -> bool:
    """A few ids out of order that happen to run from 1 are a list of those tokens."""
    return bool(ids.min() == 1 and counts_up(np.sort(ids) if len(ids) > 1000 else ids))


def _read_sorted(table: CellTable, hints: Hints) -> Contents | None:
    """Tokens listed from best to worst, under any header or none. None if the table is not that."""
    if not 2 <= table.width <= _MAX_LISTING or table.height < 2 or hints.index is not None or hints.transpose:
        return None
    numeric = [column for column in range(table.width) if table.is_numeric(column)]
    scores = [column for column in numeric if has_fractions(table.column(column))]
    if not scores or not all(is_descending(table.column(column)) for column in scores):
        return None
    ids, text = _id_column(table, skip=scores), _text_column(table, scores[0])
    others = [column for column in numeric if column not in (*scores, ids)]
    is_text = text is not None and not all(is_missing(row.cells[text]) for row in table.rows)
    if ids is None and (not is_text or len(scores) > 1 or (others and table.column(others[0])[0] == 0)):
        return None
    if not all(counts_up(table.column(column)) for column in others) or len(numeric) + is_text < table.width:
        return None
    if table.height == 2 and not is_text and (ids is None or table.column(ids).max() < 200):
        return None
    notes = [f"The rows are sorted by column {scores[0] + 1}, which is read as the scores."]
    notes += [f"Column {(ids or 0) + 1} holds the token ids."] * (ids is not None)
    return _by_token(table, [np.arange(table.height)], scores[0], ids, text if is_text else None, None, notes)


def _read_unnamed(table: CellTable, hints: Hints) -> Contents:
    if table.width == 1 and table.named(_ID_NAMES) is not None:
        raise PlaygroundError("The only column holds token ids. Add a column of logits.")
    columns = list(range(table.width))
    notes: list[str] = []
    labels = _label_columns(table)
    if labels:
        columns = [column for column in columns if column not in labels]
        notes.append(f"Column {labels[0] + 1} holds labels, such as {quoted(table.rows[0].cells[labels[0]])}.")
    index = _index_column(table, columns, hints)
    text = labels[0] if labels else None
    if index is None:
        names = dict(enumerate(table.pieces(text) or ())) if len(columns) == 1 else {}
        return Contents(table.numbers(columns), tuple(notes), pieces=names)
    columns.remove(index)
    values = table.numbers(columns)
    notes.append(f"Column {index + 1} is an index, not scores.")
    if len(columns) == 1 or index == table.named(_ID_NAMES):
        notes += ["Each of the other columns is read as one position."] * (len(columns) > 1)
        parts = [_by_token(table, [np.arange(table.height)], column, index, text, None, notes) for column in columns]
        contents = (
            from_lists([row for part in parts for row in rows_of(part)], None, parts[0].notes)
            if parts[1:]
            else parts[0]
        )
        return replace(contents, values=contents.values.T) if hints.transpose and not contents.lists else contents
    return Contents(values, tuple(notes))


def _label_columns(table: CellTable) -> list[int]:
    """A first column of names, or the tokens' text beside an index and a score. Any other text is refused."""
    if table.width == 3 and table.height > 2:
        wordy = [column for column in range(3) if not table.is_numeric(column)]
        if len(wordy) == 1 and not all(is_missing(row.cells[wordy[0]]) for row in table.rows):
            return wordy
    first = table.rows[0].cells[0]
    if table.width == 1 or table.is_numeric(0) or is_missing(first):
        return []
    return [0] if table.height > 2 or re.fullmatch(r"[^\W\d][\w ]*(?<! \d)", first) else []


def _index_column(table: CellTable, columns: Sequence[int], hints: Hints) -> int | None:
    if len(columns) == 1 or hints.index is False:
        return None
    if hints.index:
        return columns[0]
    named = table.named((*_ID_NAMES, *_INDEX_NAMES))
    if named in (columns[0], columns[-1]) and named is not None and _are_whole(table.column(named)):
        return named
    if table.height == 1:
        return None
    first, rest = table.column(columns[0]), table.numbers(columns[1:])
    with np.errstate(invalid="ignore"):
        rest_is_whole = bool(np.all(rest[np.isfinite(rest)] % 1 == 0))
        may_be_ids = len(columns) == 2 and np.all(first % 1 == 0) and first.min() >= 0 and not rest_is_whole
    if counts_up(first):
        is_written_apart = all(is_whole(row.cells[columns[0]]) for row in table.rows) and not rest_is_whole
        if is_written_apart or len(first) > 3 or (len(first) == 3 and len(columns) == 2):
            return columns[0]
    elif may_be_ids and len(first) > 2:
        return columns[0]
    else:
        is_last = len(columns) == 2 and len(first) > 3 and counts_up(rest[:, 0])
        return columns[1] if is_last else None
    cause = "The first column counts up, which is ambiguous: an index, or the logits of token 0."
    raise either(cause, "index", "--index", "--no-index")
