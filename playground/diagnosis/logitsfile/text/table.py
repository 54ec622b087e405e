"""Rows of cells: finding where the numbers start, and what stands above them."""

import csv
import io
import math
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from playground.diagnosis.logitsfile.contents import (
    Contents,
    Hints,
    NeedsHintError,
    either,
    pick_name,
    plain_name,
    quoted,
)
from playground.diagnosis.logitsfile.text.cells import ELLIPSIS, SHORTENED, Dialect, detect_dialect, is_missing
from playground.diagnosis.logitsfile.text.columns import (
    TEXT_NAMES,
    CellRow,
    CellTable,
    counts_up,
    is_whole,
    read_columns,
)
from playground.errors import PlaygroundError

_BLANK = re.compile(r'[\s,;]*+|(?:""[,;\t])++(?:"")?|[-|:= ]{3,}+')
# "logits[3] = 1.5", "[3] 1.5", "token 3: 1.5" and "3: 1.5", as printf loops and debuggers list an array.
_LISTED = re.compile(
    r"\s*+(?:\w*+\[(\d++)\]\s*+[:=]?|(?:[a-zA-Z]++ #?)?(\d++)\s*+[:=])\s*+(\S+?)[,;]?(?:\s++(?:float|double))?\s*+"
)
_QUOTED = re.compile(r'(?<![^,;\t\n])"(?:[^"]|""){0,200}+"(?![^,;\t\n])')
_LABEL = re.compile(r"\s*+[^\W\d][\w ]{0,40}+[:=]\s*+")
_WORD = re.compile(r"\b(?!(?:inf|infinity|nan|ind)\b)[^\W\d_]{2}|_[^\W\d]", re.I)
_ENDS_IN_SCORE = re.compile(r"\s-?\d++\.\d++\s*+$")
#: Lines that are looked at to tell the layout. All are checked when they are read.
_SAMPLE = 40
#: With this many decimals under it, a lone whole number is no logit by chance.
_MANY = 16
#: A text longer than this is first tried as plain numbers, which NumPy reads in one go.
_LONG = 2**16
#: The most cells in a table that is not plain numbers.
_MAX_CELLS = 2**22


def read_table(text: str, hints: Hints) -> Contents:
    if len(text) > _LONG and (contents := _read_plain_numbers(text, hints)):
        return contents
    cells = max(*map(text.count, ",;\t|"), len(text.split(None, _MAX_CELLS)))
    if text.count("\n") > hints.limits.rows or cells > _MAX_CELLS:
        raise PlaygroundError(
            f"A table of over {hints.limits.rows:,} rows or {_MAX_CELLS:,} cells must hold only numbers with decimal "
            "points below its header, and this one does not. Save fewer positions, or .npy."
        )
    lines = [(place, line) for place, line in _records(text) if not _BLANK.fullmatch(line)]
    if not any(re.search(r"\d|inf|nan|∞", line, re.I) for _, line in lines):
        raise PlaygroundError("There are no numbers in it. Give one number for each token.")
    lines = [(place, line) for place, line in _without_labels(lines) if line.strip()] or lines
    dialect = _dialect([line for _, line in lines], hints)
    rows = _trimmed([CellRow(place, dialect.split(line)) for place, line in lines])
    if hints.shape and all(dialect.numbers(row.cells)[1].all() for row in rows) and _is_ragged(rows):
        return Contents(dialect.numbers([cell for row in rows for cell in row.cells])[0])

    start = _first_data_row(rows, dialect, hints)
    above, body = rows[:start], rows[start:]
    for row in body:
        if len(row.cells) != len(body[0].cells):
            raise _ragged(row, body[0], rows)
    return _read_body(above, CellTable(None, body, dialect), hints)


def _read_plain_numbers(text: str, hints: Hints) -> Contents | None:
    """The quick way to read a table that holds only numbers below its header. The first lines tell the layout."""
    head = text.split("\n", 2 * _SAMPLE)[: 2 * _SAMPLE]
    lines = [(place, line) for place, line in enumerate(head, 1) if not _BLANK.fullmatch(line)]
    is_wide = bool(lines) and len(lines[-1][1]) > _LONG // 16
    try:
        # The start of a long line is enough to tell the separator.
        dialect = _dialect(
            [line[:1000].rpartition(",")[0] or line[:1000] if is_wide else line for _, line in lines], hints
        )
        if dialect.decimal_comma or dialect.separator == ", ":
            return None
        rows = [CellRow(place, dialect.split(line)) for place, line in lines[: 3 if is_wide else None]]
        start = _first_data_row(rows, dialect, hints)
        with warnings.catch_warnings(action="ignore"):
            options = {"delimiter": dialect.separator, "comments": None, "skiprows": rows[start].line - 1}
            values = np.loadtxt(io.BytesIO(text.encode(errors="replace")), ndmin=2, **options)  # type: ignore[call-overload]
    except (PlaygroundError, ValueError, IndexError):
        return None
    if values.shape[1] == 1 and is_whole(rows[start].cells[0]) and values[0, 0] == len(values) - 1:
        return None  # It may be a count above the column.
    return _read_body(rows[:start], CellTable(None, rows[start:], dialect, values=values), hints)


def read_token_csv(text: str, hints: Hints) -> Contents | None:
    """A well-formed CSV file whose header names a column of scores and one of tokens' text. None for any other."""
    first = text[:1000].partition("\n")[0].rstrip("\r")
    separator = max(",;\t", key=first.count)
    header = [name.strip().strip('"') for name in first.split(separator)]
    has_text = any(plain_name(name) in TEXT_NAMES for name in header)
    if not has_text or hints.header is False or not pick_name(header, None) or first.startswith(("{", "[")):
        return None
    hints.limits.check_rows(text.count("\n"))
    try:
        records = list(filter(None, csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)))[1:]
        if not records or any(len(record) != len(header) for record in records):
            return None
        if f"{separator} " in first:
            records = [[cell.removeprefix(" ") for cell in record] for record in records]
        return read_records(header, records, hints)
    except (csv.Error, PlaygroundError):
        return None


def _read_body(above: Sequence[CellRow], table: CellTable, hints: Hints) -> Contents:
    body, dialect = table.rows, table.dialect
    header = above[-1].cells if above else []
    if len(header) == len(body[0].cells) - 1 > 0 and (all(map(is_whole, header)) or _names_indexed_rows(header, body)):
        header = ["", *header]  # Printed tables leave the corner out.
    contents = read_columns(replace(table, header=header if len(header) == len(body[0].cells) else None), hints)
    notes = [f"Line {row.line} is a title or header: {quoted(' '.join(row.cells[:9]).strip())}." for row in above[-5:]]
    notes += ["Commas are read as decimal marks."] * dialect.decimal_comma
    return replace(contents, notes=(*notes, *contents.notes))


def _names_indexed_rows(header: list[str], body: Sequence[CellRow]) -> bool:
    """Whether this is a header such as "token prob" above rows that start with their number, as pandas prints it."""
    return len(body) > 1 and len(header) > 1 and bool(pick_name(header, None)) and is_whole(body[0].cells[0])


def read_records(names: list[str] | None, records: Sequence[list[str]], hints: Hints) -> Contents:
    """A table that needs no splitting."""
    return read_columns(
        CellTable(names, [CellRow(*row) for row in enumerate(records, 1)], Dialect(None), "Record"), hints
    )


def _records(text: str) -> Iterator[tuple[int, str]]:
    """Lines with their numbers. A token in quotes may hold line ends of its own."""
    if '"' in text:
        text = _QUOTED.sub(lambda cell: cell[0].replace("\n", "\r"), text)
    place = 1
    for line in text.split("\n"):
        yield place, line.replace("\r", " ")
        place += 1 + line.count("\r")


def _without_labels(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    last = lines[-1][1]
    if len(last) < 200 and _LISTED.fullmatch(last):
        matches = [(place, line, len(line) < 200 and _LISTED.fullmatch(line)) for place, line in lines]
        return [(place, f"{m[1] or m[2]}\t{m[3]}" if m else line) for place, line, m in matches]
    if label := _LABEL.match(last):
        # Only lines labelled alike: "shape: 1 3" above "logits: ..." stays a title.
        alike = re.compile(r"\d++".join(map(re.escape, re.split(r"\d+", label[0].rstrip()))))
        return [(place, line[m.end() :] if (m := alike.match(line)) else line) for place, line in lines]
    return lines


def _dialect(lines: list[str], hints: Hints) -> Dialect:
    scored = [line for line in lines[-_SAMPLE:] if _ENDS_IN_SCORE.search(line[-40:])]
    has_text = sum(bool(_WORD.search(line[:200])) for line in scored) > 1
    if has_text and scored[-1] is lines[-1] and len({len(line.split()) for line in scored}) == 1:
        return detect_dialect(scored, hints.decimal_comma)  # Tokens' text, of which the last may be a comma.
    first = next((place for place, line in enumerate(lines) if not _WORD.search(line[:200])), None)
    wordless = [line for line in lines[first:] if not _WORD.search(line[:200])] if first is not None else []
    if 2 * len(wordless) < len(lines) - (first or 0) or not wordless:  # Rows have labels, or tokens' text.
        return detect_dialect(lines[len(lines) // 2 :][-_SAMPLE:], hints.decimal_comma)
    sample = wordless if len(wordless) <= 2 * _SAMPLE else wordless[-_SAMPLE:]
    header = lines[first - 1] if first else ""
    if len(sample) > 1 and re.fullmatch(r"[,;\t]?0", sample[0].strip(" ")) and sample[0].strip(" ") != "0":
        header, sample = sample[0], sample[1:]
    if len(wordless) > len(sample) and not any("," in line for line in sample):
        sample = [*sample, *[line for line in wordless if "," in line][:1]]
    return detect_dialect(sample, hints.decimal_comma, header)


def _trimmed(rows: list[CellRow]) -> list[CellRow]:
    """Without the empty columns that a separator at either end of every line leaves."""
    if len(rows) > 2 and len(rows[-1].cells) == 1 and all(row.cells[1:] == [""] for row in rows[-_SAMPLE:-1][1:]):
        rows[-1].cells.append("")  # A list, one item to a line, has no comma after the last.
    for end in (-1, 0):
        while len(rows[-1].cells) > 1 and rows[-1].cells[end] == "":
            wide = [row for row in rows if len(row.cells) == len(rows[-1].cells)]
            # One line that starts with a separator has lost its first number.
            if any(row.cells[end] for row in wide) or (end == 0 and len(wide) == 1):
                break
            if len(rows[-1].cells) > 2 and len(wide) == 1 and rows[-1].cells[-2] == "":
                break
            for row in wide:
                row.cells.pop(end)
    return rows


def _is_ragged(rows: Sequence[CellRow]) -> bool:
    return any(len(row.cells) != len(rows[0].cells) for row in rows)


def _ragged(row: CellRow, other: CellRow, rows: Sequence[CellRow] = ()) -> PlaygroundError:
    if any(ELLIPSIS.fullmatch(cell) for cell in (*row.cells, *other.cells)):
        return PlaygroundError(SHORTENED)
    first, second = sorted((row, other), key=lambda each: each.line)
    return NeedsHintError(
        f"The rows differ in length: line {first.line} has {len(first.cells):,} cells and line {second.line} "
        f"({quoted(' '.join(second.cells[:9]))}) has {len(second.cells):,}. Remove what is not logits.",
        "If one long row was wrapped, pass {}.",
        {f"--shape {count}": {"shape": (count,)}} if (count := sum(len(each.cells) for each in rows)) else {},
        "If one long row was wrapped, put it in [brackets].",
    )


def _first_data_row(rows: list[CellRow], dialect: Dialect, hints: Hints) -> int:
    sample = [(row, dialect.numbers(row.cells)[1]) for row in rows[-_SAMPLE:]]
    sample = [(row, mask) for row, mask in sample if mask.any()]
    if not sample:
        raise dialect.refuse(rows[-1].cells[-1], f"Line {rows[-1].line}")
    # The shape of a row of data is the commonest one, and among equals the one with most numbers.
    shapes = Counter(mask.tobytes() for _, mask in sample)
    numeric = np.frombuffer(max(shapes, key=lambda shape: (shapes[shape], sum(shape))), dtype=bool)
    model = next(row for row, mask in sample if mask.tobytes() == numeric.tobytes())
    start = next(
        place
        for place, row in enumerate(rows)
        if len(row.cells) == len(numeric) and dialect.numbers(row.cells)[1][numeric].all()
    )
    if hints.header:
        return start or min(1, len(rows) - 1)
    if hints.header is None and _is_numeric_header(rows[start], rows[start + 1 :]):
        start += 1
    else:
        for row in rows[:start]:
            _check_is_title(row, model, rows[start:], dialect, is_last=row is rows[start - 1])
    return start


def _is_numeric_header(row: CellRow, below: Sequence[CellRow]) -> bool:
    """Columns named 0, 1, 2 as pandas names them, or a count above a column."""
    cells = row.cells[1:] if len(row.cells) > 1 and not is_whole(row.cells[0]) else row.cells
    if not below or not all(map(is_whole, cells)):
        return False
    under = [cell for other in below[:1000] for cell in other.cells[-len(cells) :][:1000]]
    wholes = sum(map(is_whole, under))
    if cells is not row.cells:
        return row.cells[0] == "" and counts_up(np.array(cells, dtype=float))
    if len(cells) == 1:
        if cells[0] not in ("0", str(len(below))) or wholes:
            return False
        if len(below) >= _MANY:
            return True
    elif not counts_up(np.array(cells, dtype=float)) or (len(cells) == 2 and is_whole(below[0].cells[0])):
        return False
    elif 2 * wholes < len(under) or len(cells) >= _MANY:
        return True
    cause = f"Line {row.line}, {quoted(' '.join(row.cells))}, is ambiguous: a header, or the first numbers."
    raise either(cause, "header", "--header", "--no-header")


def _check_is_title(row: CellRow, model: CellRow, body: Sequence[CellRow], dialect: Dialect, is_last: bool) -> None:
    """Refuse a row above the data that looks like damaged data: skipping it as a title would shift every id."""
    values, are_numbers = dialect.numbers(row.cells)
    named = row.cells if are_numbers[0] else row.cells[1:]
    if named and all(map(is_whole, named)) and len(row.cells) >= len(model.cells) - 1:
        names_columns = counts_up(values[-len(named) :]) and (len(named) > 1 or named == ["0"])
        if names_columns or (not are_numbers[0] and row.cells[0] and len(named) < 4):
            return
    if are_numbers.all():
        if all(map(is_whole, row.cells)) and math.prod(values.tolist()) in (len(body), len(body) * len(model.cells)):
            return  # the shape
        raise _ragged(row, model)
    if any(ELLIPSIS.fullmatch(cell) for cell in row.cells) and not _WORD.search(" ".join(row.cells)):
        raise PlaygroundError(SHORTENED)
    expected = dialect.numbers(model.cells)[1] if len(row.cells) == len(model.cells) else True
    wrong = row.cells[int(np.argmax(expected & ~are_numbers))]
    line = " ".join(row.cells).strip()
    is_broken_number = re.fullmatch(r"[-+(\[]*[.,]?\d\S*( \d\S*)?|\S+ [-+]?\d+[.,]\d+", line) or is_missing(line)
    has_fraction = any(is_number and not is_whole(cell) for cell, is_number in zip(row.cells, are_numbers, strict=True))
    is_as_wide = len(row.cells) == len(model.cells) > 1
    has_data = is_as_wide and (are_numbers[0] or 2 * are_numbers.sum() > len(row.cells) or (is_last and has_fraction))
    is_date = re.match(r"\d+([-/.])\d+\1\d{2}", line)
    is_broken_number = is_broken_number and len(model.cells) == 1
    if has_data or (is_last and is_broken_number and not is_date) or (2 * are_numbers.sum() > len(row.cells) > 3):
        error = dialect.refuse(line if len(model.cells) == 1 else wrong, f"Line {row.line}")
        raise NeedsHintError(str(error), "If that line is a title, pass {}.", {"--header": {"header": True}})
