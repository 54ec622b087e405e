"""The table of cells that every text form becomes, and what counts as a number in it."""

import ast
import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from playground.errors import PlaygroundError
from playground.logits.files.contents import NeedsHintError, quoted
from playground.sampling.maths import Floats

#: With the spellings of C, .NET and Microsoft's C runtime, a decimal comma, or a percent sign.
NUMBER = (
    r"(?i:[-+−–]?(?:∞|1\.\#(?:inf|ind|[qs]nan)0*+|inf(?:inity)?+|nan(?:\(\w*+\))?+"
    r"|(?:\d++(?:\.\d*+|,\d++(?![.:=]|,\S))?|\.\d++)(?:e[-+−]?\d++)?+(?:f|[ ]?%)?+))"
)
#: Text in quotes, as Python's `repr` and JSON write it.
STRING = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_NUMBER = re.compile(NUMBER, re.ASCII)
_TYPOGRAPHY = str.maketrans({"\ufeff": None, "\u200b": None, "\u200e": None, "\xa0": " ", "−": "-", "–": "-"})
_MISSING = re.compile(r"\s*+(?:|n/?a|null|none|nil|undefined|[-?]+|#[\w/]+[!?]?)\s*+", re.I)
ELLIPSIS = re.compile(r"\.\.\.|…|⋮|⋯")
#: The most columns in a table that has a row for each token, and no header to say so.
NARROW = 6
NO_NUMBERS = "There are no numbers in it. Give one number for each token."


class ShortenedError(PlaygroundError):
    def __init__(self, advice: str = "numpy.save(path, logits), or print(logits.tolist())") -> None:
        super().__init__(f"The print was shortened, so most of the numbers are missing. Save them all: {advice}.")


@dataclass(frozen=True, eq=False)
class Table:
    #: None for a column that the text does not name.
    names: Sequence[str | None]
    #: As written. Of a long table that holds only numbers, these are the first rows alone.
    cells: Sequence[Sequence[str]]
    #: [rows, columns]
    values: Floats
    is_number: NDArray[np.bool_]
    #: Each row's line. Empty if the rows are the items of a list.
    lines: Sequence[int] = ()

    @classmethod
    def of(cls, cells: Sequence[Sequence[str]], names: Sequence[str | None] = (), lines: Sequence[int] = ()) -> Self:
        numbers = [to_number(cell) for row in cells for cell in row]
        values = np.array(numbers, dtype=np.float64).reshape(len(cells), -1)
        is_number = np.array([number is not None for number in numbers], dtype=bool).reshape(values.shape)
        return cls(names or [None] * values.shape[1], cells, values, is_number, lines)

    def describe(self, column: int) -> str:
        return f"column {quoted(name) if (name := self.names[column]) else column + 1}"

    def numbers(self, columns: Sequence[int]) -> Floats:
        """[rows, columns]. A cell that is not a number is refused."""
        if not (is_number := self.is_number[:, columns]).all():
            row, place = divmod(int(np.argmin(is_number)), len(columns))
            where = f"Line {self.lines[row]}" if self.lines else f"Record {row + 1}"
            where += f", column {columns[place] + 1}," if len(self.names) > 1 else ""
            cause = str(not_a_number(self.cells[row][columns[place]], where))
            if len(self.cells) > 1 and columns[place] == len(self.names) - 2 < 3 and not any(self.names):
                cause += " Tokens that look like numbers are ambiguous without a header that names their column."
            choices = [{"header": True}] if self.lines and row == 0 and not any(self.names) else []
            raise NeedsHintError(cause, "If that line is a title, {verb} {}.", choices)
        return self.values[:, columns]

    def has_decimal_commas(self, columns: Sequence[int]) -> bool:
        """Beside decimal commas a point may mark thousands, and is not guessed at."""
        self.numbers(columns)
        written = "".join(row[column] for row in self.cells for column in columns)
        if "," in written and re.search(r"\.\d", written):
            raise PlaygroundError(
                "The numbers are ambiguous: decimal commas and points are mixed, or thousands are marked. "
                "Use one decimal mark and no thousands separator."
            )
        return "," in written


def to_number(cell: str) -> float | None:
    try:
        if "_" not in cell and cell.isascii():  # Python reads 1_0 as 10, and the digits of any script.
            return float(cell)
    except ValueError:
        pass
    plain = cell.translate(_TYPOGRAPHY).strip().lower()
    if not _NUMBER.fullmatch(plain):
        return None
    if "inf" in plain or "∞" in plain:
        return -math.inf if plain[0] == "-" else math.inf
    if "n" in plain:
        return math.nan
    return float(plain.rstrip("f% ").replace(",", ".")) / (100 if plain[-1] == "%" else 1)


def unquoted(cell: str) -> str:
    if not re.fullmatch(STRING, cell):
        return cell
    try:
        with warnings.catch_warnings(action="ignore"):
            return str(ast.literal_eval(cell)) if "\\" in cell else cell[1:-1]
    except (SyntaxError, ValueError):
        return cell[1:-1]


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell))


def is_digits(cell: str) -> bool:
    return cell.strip().isdecimal()


def counts_up(values: Floats) -> bool:
    """0, 1, 2... or 1, 2, 3..."""
    return bool(values[0] in (0, 1) and np.array_equal(values, values[0] + np.arange(len(values))))


def not_a_number(cell: str, where: str) -> PlaygroundError:
    if ELLIPSIS.search(cell) or cell == "..":
        return ShortenedError()
    if is_missing(cell):
        found = f"holds {quoted(cell)}" if cell.strip() else "is empty"
        return PlaygroundError(f"{where} {found} where a number should be. Write -inf for a ban, or nan.")
    return PlaygroundError(f"{where} holds {quoted(cell)}, which is not a number. Correct or remove it.")


def check_title(line: str, shape: Sequence[int]) -> None:
    """Refuse to skip a line that holds data. A title may hold a number among its words, or the `shape` of the data."""
    plain = re.sub(r"\d++([-/.:])\d++\1\d++", "date", line)
    runs = [
        re.findall(r"[\d.]++", run)
        for run in re.findall(r"(?<![\w.])(?:-?\d[\d.]*+(?![A-DF-Za-df-z])[\s,;|]*+)++", plain)
    ]
    sizes = {math.prod(shape), shape[0], shape[-1]}
    runs = [run for run in runs if not (len(run) < 5 and math.prod(to_number(n) or 0 for n in run) in sizes)]
    has_words = re.search(r"(?<![\d.])[^\W\d_]", plain)
    is_one_value = re.fullmatch(r"\s*\S+ -?\d+[.,]\d+\s*", plain)
    if is_one_value or any(len(run) > 2 or (len(run) == 2 and 2 in sizes) or not has_words for run in runs):
        raise NeedsHintError(
            f"{quoted(line.strip())} holds numbers, but does not fit the rest. Remove it, or name what each line "
            "holds, as in 'ids: ...' above 'logits: ...'.",
            "If it is a title, {verb} {}.",
            [{"header": True}],
        )


def refuse_joined_decimal_commas(cells: Sequence[str]) -> None:
    """Refuse "1,05,-2,25", which is what joining with commas gives in a culture with decimal commas."""
    if len(cells) < 3 or not all(re.fullmatch(r"-?\d+", cell) for cell in cells):
        return
    has_long_fractions = len(cells) % 2 == 0 and all(cell.isdigit() and len(cell) > 2 for cell in cells[1::2])
    has_short_wholes = all(len(cell.lstrip("-")) <= 2 for cell in cells[::2])
    if (has_long_fractions and has_short_wholes) or any(re.match(r"0\d|-0$", cell) for cell in cells):
        raise NeedsHintError(
            f"In {quoted(','.join(cells[:20]))} commas seem to be both the decimal mark and the separator. Write the "
            "numbers with points (CultureInfo.InvariantCulture).",
            "If they are whole numbers, {verb} {}.",
            [{"decimal_comma": False}],
        )
