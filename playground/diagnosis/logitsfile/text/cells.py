"""From lines to cells, and from cells to numbers."""

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from playground.diagnosis.logitsfile.contents import NeedsHintError, either, quoted
from playground.errors import PlaygroundError
from playground.sampling.maths import Floats

_NUMBER = re.compile(r"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?f?|inf|infinity|nan)", re.I)
# As .NET and Microsoft's C runtime print them.
_INFINITY = re.compile(r"[-+]?(?:∞|1\.#INF0*)", re.I)
_NAN = re.compile(r"[-+]?(?:nan\(\w*\)|1\.#(?:IND|QNAN|SNAN)0*)", re.I)
_COMMA_NUMBER = re.compile(r"[-+]?(?:\d++(?:,\d++)?(?:e[-+]?\d++)?|inf|infinity|∞|nan)", re.I)
_MISSING = re.compile(r"|n/?a|null|none|nil|undefined|[-?]+|#[\w/]+[!?]?", re.I)
ELLIPSIS = re.compile(r"\.\.\.|…|⋮|⋯")

SHORTENED_CAUSE = "The print was shortened, so most of the numbers are missing."
SHORTENED = f"{SHORTENED_CAUSE} Save them all: numpy.save(path, logits), or print(logits.tolist())."


@dataclass(frozen=True)
class Dialect:
    #: None for any run of white space.
    separator: str | None
    decimal_comma: bool = False

    def split(self, line: str) -> list[str]:
        if self.separator is None:
            return [cell.strip("\"'") for cell in line.split()]
        if '"' in line and len(self.separator) == 1:
            try:
                cells = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
            except csv.Error as error:
                raise PlaygroundError(f"The line {quoted(line)} is not CSV: {error}.") from None
        else:
            cells = line.split(self.separator)
        return [cell.strip() for cell in cells]

    def number(self, cell: str) -> float | None:
        if self.decimal_comma:
            # Beside decimal commas a point would mark thousands, and is not guessed at.
            return to_number(cell.replace(",", ".")) if _COMMA_NUMBER.fullmatch(cell) else None
        return to_number(cell)

    def numbers(self, cells: Sequence[str]) -> tuple[Floats, NDArray[np.bool_]]:
        """The cells' values, and which of the cells are numbers at all."""
        if not self.decimal_comma and "_" not in "".join(cells):  # Python reads 1_0 as 10.
            try:
                return np.array(list(map(float, cells))), np.ones(len(cells), dtype=bool)
            except ValueError:
                pass
        values = [self.number(cell) for cell in cells]
        return np.array(values, dtype=np.float64), np.array([value is not None for value in values], dtype=bool)

    def items(self, cells: Sequence[str]) -> Floats:
        """The values of a list. The first item that is not a number is refused."""
        values, are_numbers = self.numbers(cells)
        if not are_numbers.all():
            place = int(np.argmin(are_numbers))
            raise self.refuse(cells[place], f"Item {place}")
        return values

    def refuse(self, cell: str, where: str) -> PlaygroundError:
        if ELLIPSIS.search(cell) or cell == "..":
            return PlaygroundError(SHORTENED)
        if is_missing(cell):
            found = f"holds {quoted(cell)}" if cell else "is empty"
            return PlaygroundError(f"{where} {found} where a number should be. Write -inf for a ban, or nan.")
        if re.fullmatch(r"[-+\d.,\s]+", cell) and ("," in cell or self.decimal_comma):
            return PlaygroundError(
                f"{where} holds {quoted(cell)}, but decimal commas and points are mixed, or thousands are marked. "
                "Use one decimal mark and no thousands separator."
            )
        return PlaygroundError(f"{where} holds {quoted(cell)}, which is not a number. Correct or remove it.")


def to_number(cell: str) -> float | None:
    if _NUMBER.fullmatch(cell):
        return float(cell if cell.lower().endswith("inf") else cell.rstrip("fF"))
    if _INFINITY.fullmatch(cell):
        return -math.inf if cell[0] == "-" else math.inf
    return math.nan if _NAN.fullmatch(cell) else None


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell))


def detect_dialect(lines: Sequence[str], decimal_comma: bool | None, header: str = "") -> Dialect:
    """From lines of data, and the line above them if there is one."""
    unquoted = [re.sub(r'"[^"]*"', '""', line) for line in lines]
    for separator in ("\t", ";", "|"):
        if 2 * sum(separator in line.strip(" ") for line in unquoted) > len(lines):
            return _with_decimal_mark(separator, lines, decimal_comma)
    if not any("," in line for line in unquoted) or ("," not in header and _mostly_bare(unquoted)):
        return _with_decimal_mark(None, lines, decimal_comma)
    if decimal_comma is not False:
        for gap in (", ", None):
            rows = [Dialect(gap).split(line) for line in unquoted]
            if all(_COMMA_NUMBER.fullmatch(cell) for row in rows for cell in row) and _has_commas(rows):
                if max(map(len, rows)) > 1 or decimal_comma or _is_comma_column(lines, header):
                    return Dialect(gap, decimal_comma=True)
                break
        _refuse_joined_decimal_commas(unquoted)
    return _with_decimal_mark(",", lines, decimal_comma)


def _mostly_bare(lines: Sequence[str]) -> bool:
    """Columns set apart by spaces, where only a token's text has a comma."""
    return 2 * sum("," in line for line in lines) < len(lines) and all(" " in line.strip() for line in lines)


def _has_commas(rows: Sequence[Sequence[str]]) -> bool:
    return any("," in cell for row in rows for cell in row)


def _with_decimal_mark(separator: str | None, lines: Sequence[str], decimal_comma: bool | None) -> Dialect:
    if decimal_comma is None:
        cells = [cell for line in lines for cell in Dialect(separator).split(line)[:1000]]
        commas = sum("," in cell and bool(_COMMA_NUMBER.fullmatch(cell)) for cell in cells)
        decimal_comma = commas > sum("." in cell and to_number(cell) is not None for cell in cells)
    return Dialect(separator, decimal_comma)


def _is_comma_column(lines: Sequence[str], header: str) -> bool:
    """Whether lines such as "1,5" are one number each, or two."""
    pairs = [line.strip().split(",") for line in lines]
    if any(len(pair) == 1 or pair[0] == "-0" or re.match(r"0\d", pair[1]) for pair in pairs):
        return True
    steps = np.diff([to_number(pair[0]) or 0 for pair in pairs])
    if len(lines) == 1 or header.count(",") == 1 or (len(lines) > 2 and np.all(steps == 1)):
        return False
    if len(lines) >= 8 or (header and not re.search(r"[\s,]", header.strip())):
        return True
    cause = f"{quoted(lines[0])} is ambiguous: one number with a decimal comma, or two numbers."
    raise either(cause, "decimal_comma", "--decimal-comma", "--decimal-point")


def _refuse_joined_decimal_commas(lines: Sequence[str]) -> None:
    """Refuse "1,05,-2,25", which is what joining with commas gives in a culture with decimal commas."""
    for line in lines:
        cells = line.strip().split(",")
        if len(cells) > 2 and all(re.fullmatch(r"-?\d+", cell) for cell in cells):
            fractions = cells[1::2]
            long_fractions = len(cells) % 2 == 0 and all(cell.isdigit() and len(cell) > 2 for cell in fractions)
            short_wholes = all(len(cell.lstrip("-")) <= 2 for cell in cells[::2])
            if (long_fractions and short_wholes) or any(re.match(r"0\d|-0$", cell) for cell in cells):
                raise NeedsHintError(
                    f"In {quoted(line)} commas seem to be both the decimal mark and the separator. Write the numbers "
                    "with points (CultureInfo.InvariantCulture).",
                    "If they are whole numbers, pass {}.",
                    {"--decimal-point": {"decimal_comma": False}},
                )
