"""From rows of cells to a table: which rows are titles, which is the header, and which are data."""

import io
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from playground.errors import PlaygroundError
from playground.logits.files.contents import Contents, Hints, NeedsHintError, either, quoted
from playground.logits.files.lists import LARGEST_LOGIT
from playground.logits.files.names import role_of
from playground.logits.files.text.blocks import STEP_HEADING, headed_blocks, spaced_blocks
from playground.logits.files.text.columns import read_columns
from playground.logits.files.text.splitting import (
    SAMPLE_LINES,
    SAMPLE_WIDTH,
    TITLE,
    Dialect,
    Row,
    detect_dialect,
    usual_width,
)
from playground.logits.files.text.table import (
    ELLIPSIS,
    NARROW,
    NO_NUMBERS,
    ShortenedError,
    Table,
    check_title,
    counts_up,
    is_digits,
    is_missing,
    not_a_number,
    refuse_joined_decimal_commas,
    to_number,
    unquoted,
)

_BLANK = re.compile(r"[\s,;]*+|[-|:= +]{3,}+")
#: With this many decimals under it, a row of whole numbers is no row of logits by chance.
_MANY = 16
#: The start of a text that is long enough to be tried as plain numbers, which NumPy reads in one go.
_LONG = re.compile(r"(?s:.{32768}).*+(?:\n.*+){0,2}")
#: The most cells in a table that is not plain numbers.
_MAX_CELLS = 2**22
#: The frame that Node's console.table and Python's rich draw.
_FRAME = {code: "|" if chr(code) in "│┃║" else "-" for code in range(0x2500, 0x2571)}


def read_lines(text: str, hints: Hints) -> Contents:
    text = text.translate(_FRAME) if re.match(r"\s*+[┌┏╒╔╭]", text) else text
    blocks = headed_blocks(text)
    text = "".join(blocks)
    dialect = detect_dialect(text, hints)
    titles, table = _plain_numbers(text, dialect, hints) or _table(text, dialect, hints)
    if header := _header(titles[-1][1] if titles and hints.header is not False else [], table, dialect, hints):
        titles, table = titles[:-1], replace(table, names=header)
    elif hints.header is None and _starts_with_numeric_header(table):
        table = Table(table.cells[0], table.cells[1:], table.values[1:], table.is_number[1:], table.lines[1:])
    elif dialect.is_spaced and len(table.names) <= 2 * _MANY:
        table = _named_by_words(table)
    if dialect.separator == "print":
        table = replace(table, cells=[list(map(unquoted, row)) for row in table.cells])
    for _, cells in () if hints.header else titles:
        check_title(" ".join(cells), table.values.shape)
    if len(blocks) == 1 and not hints.shape and _has_line_for_each_token(table):
        blocks = spaced_blocks(text)
    if len(blocks) > 1 and "step" not in map(role_of, table.names[: 2 * _MANY]):
        contents = _read_blocks(table, blocks, dialect, hints)
    else:
        contents = read_columns(table, hints)
    notes = [f"Line {line} is a title: {quoted(' '.join(cells).strip())}." for line, cells in titles[-5:]]
    return replace(contents, notes=(*notes, *contents.notes))


def _has_line_for_each_token(table: Table) -> bool:
    if len(table.names) > NARROW:
        return False
    with_fractions = np.any(table.values > np.floor(table.values), axis=0)
    return "score" in map(role_of, table.names) or with_fractions.sum() == 1


def _read_blocks(table: Table, blocks: Sequence[str], dialect: Dialect, hints: Hints) -> Contents:
    """Each block is one position, as if a column named step said so."""
    hints.limits.check_rows(len(blocks))
    later = [len(_rows(block, dialect)) for block in blocks[1:]]
    lengths = [length for length in (len(table.values) - sum(later), *later) if length > 0]
    steps = np.repeat(np.arange(len(lengths)), lengths)[-len(table.values) :]
    cells = [[*row, str(step)] for row, step in zip(table.cells, steps, strict=False)]
    values, is_number = np.column_stack([table.values, steps]), np.column_stack([table.is_number, steps >= 0])
    contents = read_columns(Table([*table.names, "step"], cells, values, is_number, table.lines), hints)
    if hints.shape:
        return contents
    if contents.values[..., 0].size != len(lengths):
        raise PlaygroundError(
            f"The lines form {len(lengths):,} blocks, but a block is neither one row of logits nor a line for each "
            "token. Write each position's logits on one line, or add a header that names the columns."
        )
    return replace(contents, notes=(f"Each of the {len(lengths):,} blocks of lines is a position.", *contents.notes))


def _rows(text: str, dialect: Dialect) -> list[Row]:
    return [(line, cells) for line, cells in dialect.split(text) if not _BLANK.fullmatch("".join(cells))]


def _plain_numbers(text: str, dialect: Dialect, hints: Hints) -> tuple[list[Row], Table] | None:
    """The quick way to read a long table that holds only numbers below its header. Its first lines tell the layout."""
    if not (head := _LONG.match(text)):
        return None
    try:
        titles, table = _table(head[0], dialect, hints)
        if {"text", "token"} & {role_of(cell) for _, cells in titles[-1:] for cell in cells[:_MANY]}:
            return None
        data, delimiter = io.BytesIO(text.encode(errors="replace")), None if dialect.is_spaced else dialect.separator
        values = np.loadtxt(data, delimiter=delimiter, comments=None, skiprows=table.lines[0] - 1, ndmin=2)
    except (PlaygroundError, ValueError):
        return None
    return titles, replace(table, values=values, is_number=np.ones(values.shape, dtype=bool))


def _table(text: str, dialect: Dialect, hints: Hints) -> tuple[list[Row], Table]:
    """The rows above the numbers, and the rest."""
    if text.count("\n") > hints.limits.rows or text.count(" " if dialect.is_spaced else dialect.separator) > _MAX_CELLS:
        raise PlaygroundError(
            f"A table of over {hints.limits.rows:,} rows or {_MAX_CELLS:,} cells must hold only numbers with decimal "
            "points below its header, and this one does not. Save fewer positions, or .npy."
        )
    rows = _rows(text, dialect)
    sample = [cells for _, cells in rows[:SAMPLE_LINES]]
    width, digits = usual_width(sample)
    if not digits:
        line, cells = next((row for row in reversed(rows) if re.search(r"\d", "".join(row[1]))), (0, []))
        raise not_a_number(cells[-1], f"Line {line}") if cells else PlaygroundError(NO_NUMBERS)
    width = _trim(rows, width)
    if width == 1 and (empty := re.search(r'^""\r?$(?!\n"?[^\W\d])', text, re.M)):  # as pandas writes NaN
        raise not_a_number("", f"Line {len(text[: empty.end()].splitlines())}")
    if dialect.separator == "," and hints.decimal_comma is not False and not any(map(_names_scores, sample)):
        refuse_joined_decimal_commas(rows[-1][1])
    if hints.shape and any(len(cells) != width for _, cells in rows):
        wrapped = Table.of([[cell for _, cells in rows for cell in cells]], lines=[1])
        if wrapped.is_number.all():
            return [], wrapped
    start = _first_data_row(sample, width, dialect, hints)
    for place, (line, cells) in enumerate(rows):
        are_scores = place < start and None not in map(to_number, cells) and not all(map(is_digits, cells))
        if len(cells) != width and (place > start or (are_scores and not hints.header)):
            raise _ragged((line, cells), rows[start], sum(len(cells) for _, cells in rows))
    lines, body = zip(*rows[start:], strict=True)
    return rows[:start], Table.of(body, lines=lines)


def _trim(rows: Sequence[Row], width: int) -> int:
    """Remove the empty columns that a separator at either end of every line leaves, and give the new width."""
    for end in (-1, 0):
        while width > 1:
            full = [cells for _, cells in rows if len(cells) == width]
            filled = (cells for cells in full if cells[end].strip(" "))
            # A title may reach that far. One line that starts with a separator has lost its first number.
            if any(to_number(cell) is not None for cells in filled for cell in cells) or (end == 0 and len(full) == 1):
                break
            for cells in full:
                cells.pop(end)
            width -= 1
    return width


def _first_data_row(rows: Sequence[Sequence[str]], width: int, dialect: Dialect, hints: Hints) -> int:
    """The first row with numbers where the later rows have them. A damaged row above it is data too."""
    full = [place for place, cells in enumerate(rows) if len(cells) == width]
    is_number = Table.of([rows[place][:SAMPLE_WIDTH] for place in full]).is_number
    later = is_number[is_number.any(axis=1)]
    is_data = is_number[:, later[len(later) // 2 :].all(axis=0)].all(axis=1) & is_number.any(axis=1)
    start = full[int(np.argmax(is_data))]
    if hints.header:
        return start or full[min(1, len(full) - 1)]
    while start - 1 in full:
        first, *rest = cells = rows[start - 1]
        are_names = to_number(first) is None and all(is_digits(cell) or to_number(cell) is None for cell in rest)
        line = (" " if dialect.is_spaced else dialect.separator).join(cells)
        is_title = TITLE.fullmatch(line) if rest else re.match(r"[^\W\d]|[#/]|\d+([-/.])\d+\1\d\d", line)
        if (rest and are_names) or (is_title and not is_missing(first)):
            break
        start -= 1
    return start


def _ragged(row: Row, other: Row, count: int) -> PlaygroundError:
    if any(ELLIPSIS.fullmatch(cell) for cell in (*row[1], *other[1])):
        return ShortenedError()
    return NeedsHintError(
        f"The rows differ in length: line {other[0]} has {len(other[1]):,} cells and line {row[0]} "
        f"({quoted(' '.join(row[1][:9]))}) has {len(row[1]):,}. Remove what is not logits.",
        "If one long row was wrapped, {verb} {}.",
        [{"shape": (count,)}],
    )


def _names_scores(cells: Sequence[str]) -> bool:
    return "score" in map(role_of, cells[: 2 * _MANY])


def _header(above: Sequence[str], table: Table, dialect: Dialect, hints: Hints) -> list[str] | None:
    """The columns' names, if the row above the table gives them."""
    names, last = [cell.strip() for cell in above], table.cells[-1]
    names = names[1:] if names[:1] == ["#"] and len(names) > len(last) else names
    are_numbered = all(re.fullmatch(r"V?\d+", name) for name in names)  # as pandas and R name columns
    if len(names) == len(last) - 1 > 0 and is_digits(last[0]) and (are_numbered or _names_scores(names)):
        names = ["", *names]  # Printed tables leave the corner out.
    if len(names) != len(last) or not all(names[1:]) or (dialect.is_spaced and re.match(STEP_HEADING, " ".join(names))):
        return None
    # Over bare scores, words with spaces between them are a title that happens to have as many.
    is_title = (
        dialect.is_spaced and table.is_number.all() and not any(map(is_digits, last)) and not is_digits(names[-1])
    )
    return None if is_title and not all(map(role_of, names)) and not hints.key else names


def _starts_with_numeric_header(table: Table) -> bool:
    """Columns named 0, 1, 2 as pandas names them, or by their tokens' ids; or a count above a column."""
    first, below = table.values[0], table.values[1:]
    under = [cell for row in table.cells[1:SAMPLE_LINES] for cell in row[:SAMPLE_WIDTH]]
    if not under or not all(map(is_digits, table.cells[0])):
        return False
    wholes = sum(map(is_digits, under))
    if len(first) == 1:
        is_possible, is_certain = first[0] in (0, len(below)) and not wholes, len(below) >= _MANY
    elif counts_up(first):
        is_possible = len(first) > 2 or not is_digits(under[0])
        is_certain = 2 * wholes < len(under) or len(first) >= _MANY
    else:
        is_possible = is_certain = first.max() > LARGEST_LOGIT and not np.any(below > LARGEST_LOGIT) and not wholes
    if is_possible and not is_certain:
        line = f"Line {table.lines[0]}, {quoted(' '.join(table.cells[0]))}"
        raise either(f"{line}, is ambiguous: a header, or the first numbers.", "header")
    return bool(is_possible)


def _named_by_words(table: Table) -> Table:
    """Words that every line repeats name the column after them, as in "token 31: logit=4.5"."""
    names: dict[int, str | None] = {}
    words: list[str] = []
    for column, cell in enumerate(table.cells[0]):
        is_word = role_of(cell) or (
            len(table.cells) > 1 and (cell == "-" or (re.fullmatch(r"[^\W\d][\w-]*", cell) and not is_missing(cell)))
        )
        if is_word and not table.is_number[0, column] and all(row[column] == cell for row in table.cells):
            words.append(cell)
            continue
        name = " ".join(word for word in words if word not in ("-", "with")) or None
        role = role_of(name) if all(is_digits(row[column]) for row in table.cells) else None
        if role == "score" and table.is_number[:, column + 1 : column + 2].any():
            names[column] = None  # In "Logit 31: 4.5" the word names the second number.
        else:
            names[column], words = "id" if role == "token" else name, []
    kept = list(names)
    cells = [[row[column] for column in kept] for row in table.cells]
    return Table([*names.values()], cells, table.values[:, kept], table.is_number[:, kept], table.lines)
