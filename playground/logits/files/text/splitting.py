"""From lines to cells: CSV with any separator, columns set apart by spaces, and what a print loop writes."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile

from playground.errors import PlaygroundError
from playground.logits.files.contents import Hints, either, quoted
from playground.logits.files.lists import LARGEST_LOGIT
from playground.logits.files.text.table import NUMBER, STRING, to_number

#: A line's number and its cells.
Row = tuple[int, list[str]]

#: The lines, and the characters of each, that are looked at to tell the layout. All are checked when they are read.
SAMPLE_LINES, SAMPLE_WIDTH = 100, 300
#: Words, or nothing. They may hold whole numbers, but none in a cell of its own.
TITLE = re.compile(r"""(?!\d+[^-/.\d]|.*(?:\d[.,]\d|["=]|[:,;|\t] *-?\d))(?=.*[^\W\d]).*|\s*""")
# A number after a colon or an equals sign, text that repr has quoted, a number in brackets, or "1,5, 2,5".
_PRINT_SIGNS = re.compile(
    rf"(?:[^\d\s]|(?<!\S)\d++) ?[:=]\s*+(?!\d\d:\d\d\b){NUMBER}|(?:^|[\s(=])'.*'(?:[\s,):]|$)"
    rf"|[^\d\s,;] \({NUMBER}\)|%\)|\d,\d++, -?\d++,\d++(?!\.)|^[^\W\d]++ \d++: "
)
_PRINT_CELL = re.compile(rf"{STRING}(?!\w)|(?<!,){NUMBER}(?![^\s,;:=|)\]])|(?:(?!->)[^\s,;:=|()\[\]>])++")
_COMMA_NUMBER = re.compile(r"\s*(-?\d+),(\d+(?:[eE][-+]?\d+)?)\s*")


@dataclass(frozen=True)
class Dialect:
    #: A character, "spaces" for any run of white space, or "print" for lines such as "id=7 (' the'): 26.1%".
    separator: str
    #: What follows each separator: nothing, one space, or "*" for any number of them.
    padding: str = ""
    has_quotes: bool = True

    @property
    def is_spaced(self) -> bool:
        return self.separator in (" ", "spaces", "print")

    def split(self, text: str) -> Iterator[Row]:
        if len(self.separator) == 1:
            return self._split_csv(text)
        return enumerate(map(str.split if self.separator == "spaces" else _split_print, text.splitlines()), 1)

    def _split_csv(self, text: str) -> Iterator[Row]:
        # Where lines end in \n, a \r is a token, and Python's writer may have left it without quotes.
        last_cell = "" if text.partition("\n")[0].endswith("\r") else f"|(?<=[{self.separator}])\r"
        text, hidden = re.subn(f"\r(?!\r?\n){last_cell}", "\ud800", text) if "\r" in text else (text, 0)
        reader = csv.reader(
            io.StringIO(text, newline=""),
            delimiter=self.separator,
            skipinitialspace=self.padding == "*",
            quoting=csv.QUOTE_MINIMAL if self.has_quotes else csv.QUOTE_NONE,
            strict=True,
        )
        try:
            for cells in reader:
                row = [cell.replace("\ud800", "\r") for cell in cells] if hidden else cells
                if self.padding and self.separator == "|":
                    row = [cell.strip() for cell in row]
                elif self.padding == " ":
                    row[1:] = [cell.removeprefix(" ") for cell in row[1:]]
                yield reader.line_num, row
        except csv.Error as error:
            raise PlaygroundError(f"Line {reader.line_num} is not CSV: {error}.") from None


def _split_print(line: str) -> list[str]:
    is_title = re.fullmatch(r"""[^:=('",]*\s\d+:?\s*""", line)  # "Top 3" is not the token Top
    return [line] if is_title else _PRINT_CELL.findall(line)


def first_lines(text: str) -> list[str]:
    return text.split("\n", SAMPLE_LINES)[:SAMPLE_LINES]


def is_mostly(matches: Callable[[str], object], text: str) -> bool:
    """Whether most of the first lines that hold numbers match."""
    lines = [line for line in first_lines(text) if re.search(r"\d", line) and not TITLE.fullmatch(line)]
    return 2 * sum(bool(matches(line)) for line in lines) > len(lines)


def detect_dialect(text: str, hints: Hints) -> Dialect:
    """The one that turns most of the first lines into numbers, in rows of one length."""
    head = [line[:SAMPLE_WIDTH] for line in first_lines(text)]
    sample = "\n".join(list(dropwhile(TITLE.fullmatch, head)) or head)
    dialects = [Dialect("print")] if is_mostly(_PRINT_SIGNS.search, sample) else []
    for separator in filter(sample.__contains__, "\t;|,"):
        is_padded = 2 * sample.count(f"{separator} ") > sample.count(separator) and re.search(
            rf"[{separator}] +[-\d]", sample
        )
        padding = ("*" if f'{separator} "' in sample else " ") if is_padded else ""
        dialects += [Dialect(separator, padding), Dialect(separator, padding, has_quotes=False)]
    dialects += [Dialect(" ", "*"), Dialect(" "), Dialect("spaces")]

    def merit(dialect: Dialect) -> int:
        rows: list[list[str]] = []
        with suppress(PlaygroundError):  # The sample may end inside quotes.
            rows.extend(cells for _, cells in dialect.split(sample))
        if max(map(len, head)) == SAMPLE_WIDTH:  # The lines are cut, so their lengths say nothing.
            return sum(usual_width([cells])[1] for cells in rows)
        return max(usual_width(rows)[1], usual_width([row[:-1] if row[-1:] == [""] else row for row in rows])[1])

    best = max(dialects, key=merit)
    return Dialect("spaces") if best.separator == "," and _is_comma_column([*filter(str.strip, head)], hints) else best


def usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """The length of the rows that hold most numbers, and how many characters those numbers have."""
    digits: Counter[int] = Counter()
    for cells in rows:
        numbers = "".join(cell.strip() for cell in cells[:SAMPLE_WIDTH] if to_number(cell) is not None)
        digits[len(cells)] += len(numbers) - numbers.count(",")
    return max(digits.items(), key=lambda item: item[::-1], default=(0, 0))


def _is_comma_column(lines: Sequence[str], hints: Hints) -> bool:
    """Whether lines such as "1,5" are one number each, or two."""
    numbers = list(dropwhile(lambda line: to_number(line) is None, lines))
    header = lines[-len(numbers) - 1] if len(numbers) < len(lines) else ""
    pairs = [match for line in numbers if (match := _COMMA_NUMBER.fullmatch(line))]
    if not pairs or None in map(to_number, numbers) or re.fullmatch(r"[^,]*,[^, ][^,]*", header):
        return False
    if hints.decimal_comma is not None:
        return hints.decimal_comma
    if len(pairs) < len(numbers) or any(pair[1] == "-0" or re.match(r"0\d|\d+[eE]", pair[2]) for pair in pairs):
        return True
    wholes = [int(pair[1]) for pair in pairs]
    if (
        len(lines) == 1
        or max(wholes) > LARGEST_LOGIT
        or (len(pairs) > 2 and wholes == [*range(wholes[0], wholes[-1] + 1)])
    ):
        return False
    if len(pairs) >= 8 or len(header.split()) == 1:
        return True
    cause = f"{quoted(numbers[0].strip())} is ambiguous: one number with a decimal comma, or two numbers."
    raise either(cause, "decimal_comma")
