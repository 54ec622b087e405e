"""Which of a table's columns hold scores, and which only say what they are the scores of."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from playground.diagnosis.logitsfile.cells import Dialect, is_missing
from playground.diagnosis.logitsfile.contents import Contents, Hints, pick_name, plain_name, quoted
from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.sampling.maths import Floats

_ID_NAMES = ("tokenid", "tokenids", "tokenindex", "vocabid", "id", "ids")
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

    @lazy
    def _parsed(self) -> tuple[Floats, NDArray[np.bool_]]:
        values, are_numbers = self.dialect.numbers([cell for row in self.rows for cell in row.cells])
        return values.reshape(len(self.rows), -1), are_numbers.reshape(len(self.rows), -1)

    @property
    def width(self) -> int:
        return len(self.rows[0].cells)

    def is_numeric(self, column: int) -> bool:
        return bool(2 * self._parsed[1][:, column].sum() >= len(self.rows))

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
    return _read_unnamed(table, hints)


def _is_titled_row(table: CellTable, hints: Hints) -> bool:
    """One row of numbers whose title happens to have as many words, "logits" among them."""
    return hints.key is None and len(table.rows) == 1 and table.width > 1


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
    notes = (f"Read the column {quoted((table.header or [])[column])}.",) if table.width > 2 else ()
    if ids is None and table.named(("rank",)) is not None:
        raise PlaygroundError("The rows are ranked, but have no token ids. Add a column named id.")
    steps = np.zeros(len(values)) if positions is None else table.column(positions)
    if len(np.unique(steps)) == len(steps):
        steps = np.zeros(len(values))  # It numbers the tokens, not the positions of a text.
    order = np.argsort(steps, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(steps[order])) + 1)
    if len({len(group) for group in groups}) > 1:
        raise PlaygroundError("The positions have different numbers of rows. Each needs one for every token.")
    if ids is None:
        return Contents(np.stack([values[group] for group in groups]), notes)
    numbers = table.column(ids)
    rows = [values[group][_order_by_id(numbers[group])] for group in groups]
    return Contents(np.stack(rows), (*notes, *_numbering_note(numbers)))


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
    if index is None:
        return Contents(table.numbers(columns), tuple(notes))
    numbers = table.column(index)
    columns.remove(index)
    values = table.numbers(columns)
    notes.append(f"Column {index + 1} is an index, not scores.")
    if len(columns) == 1 or index == table.named(_ID_NAMES):
        notes += ["Each of the other columns is read as one position."] * (len(columns) > 1)
        values = values[_order_by_id(numbers)]
        return Contents(values if hints.transpose else values.T, (*notes, *_numbering_note(numbers)))
    return Contents(values, tuple(notes))


def _label_columns(table: CellTable) -> list[int]:
    """A first column of names, or the tokens' text beside an index and a score. Any other text is refused."""
    if table.width == 3 and len(table.rows) > 2:
        wordy = [column for column in range(3) if not table.is_numeric(column)]
        if len(wordy) == 1 and not all(is_missing(row.cells[wordy[0]]) for row in table.rows):
            return wordy
    first = table.rows[0].cells[0]
    if table.width == 1 or table.is_numeric(0) or is_missing(first):
        return []
    return [0] if len(table.rows) > 2 or re.fullmatch(r"[^\W\d][\w ]*(?<! \d)", first) else []


def _index_column(table: CellTable, columns: Sequence[int], hints: Hints) -> int | None:
    if len(columns) == 1 or hints.index is False:
        return None
    if hints.index:
        return columns[0]
    named = table.named((*_ID_NAMES, *_INDEX_NAMES))
    if named in (columns[0], columns[-1]) and named is not None and np.all(table.column(named) % 1 == 0):
        return named
    if len(table.rows) == 1:
        return None
    first, rest = table.column(columns[0]), table.numbers(columns[1:])
    with np.errstate(invalid="ignore"):
        rest_is_whole = bool(np.all(rest[np.isfinite(rest)] % 1 == 0))
        could_be_ids = len(columns) == 2 and np.all(first % 1 == 0) and first.min() >= 0 and not rest_is_whole
    if counts_up(first):
        is_written_apart = all(is_whole(row.cells[columns[0]]) for row in table.rows) and not rest_is_whole
        if is_written_apart or len(first) > 3 or (len(first) == 3 and len(columns) == 2):
            return columns[0]
    elif could_be_ids and len(first) > 2:
        return columns[0]
    else:
        is_last = len(columns) == 2 and len(first) > 3 and counts_up(rest[:, 0])
        return columns[1] if is_last else None
    raise PlaygroundError(
        "The first column counts up, which is ambiguous: an index, or the logits of token 0. "
        "Say which with --index or --no-index."
    )


def _order_by_id(ids: Floats) -> NDArray[np.intp]:
    order = np.argsort(ids, kind="stable")
    if not counts_up(ids[order]):
        raise PlaygroundError(
            f"The {len(ids):,} ids run from {ids.min():g} to {ids.max():g} with gaps or repeats. Probabilities need "
            "every token once, not only the top ones. If that column holds no ids, pass --no-index."
        )
    return order


def _numbering_note(ids: Floats) -> tuple[str, ...]:
    return ("The rows are numbered from 1; row 1 is read as token 0.",) if ids.min() == 1 else ()
