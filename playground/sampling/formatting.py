"""Numbers as they are written in sentences and labels, and rows of them as a table."""

import math
from collections.abc import Callable, Container, Sequence
from functools import lru_cache
from itertools import zip_longest


def percent(prob: float) -> str:
    """Three significant figures, two below 1%, and "<0.001%" below that. Only exactly 0 and 1 give 0% and 100%.

    The page's lib/format.js writes the same.
    """
    return "<0.001%" if 0 < prob < 1e-5 else precise_percent(float(prob))


@lru_cache(maxsize=4096)  # A chart writes each figure twice, and the model's again at every move of a slider.
def precise_percent(prob: float) -> str:
    """Like `percent`, for where the size of a tiny probability is the point."""
    if math.isnan(prob):
        return "NaN"
    if prob <= 0 or prob >= 1 - 1e-12:
        return f"{prob:z.0%}"
    if prob >= 0.9995:
        return ">99.9%"
    if prob < 1e-6:
        return f"{prob * 100:.1e}%"
    rounded = float(f"{prob * 100:.3g}")  # So that 9.999% is written as 10% is.
    decimals = 1 if rounded >= 10 else 1 - math.floor(math.log10(rounded)) + (rounded >= 1)
    return f"{prob * 100:.{decimals}f}%"


def percent_such_that(prob: float, holds: Callable[[float], bool]) -> str:
    """Like `percent`, with as many more digits as it takes for a claim about `prob` to hold of the written figure."""
    for text in (percent(prob), *(f"{prob:.{decimals}%}" for decimals in range(2, 13))):
        if text[0].isdigit() and holds(shown := float(f"{text[:-1]}e-2")) and (0 < shown < 1 or text == percent(prob)):
            return text
    return percent(prob)


def number(value: float) -> str:
    """A logit or a log-probability."""
    if math.isinf(value):
        return "-∞" if value < 0 else "∞"
    return f"{value:.2f}" if abs(value) < 1e6 else f"{value:.2e}"


def marked(figure: str, is_estimate: bool) -> str:
    """A figure as every view shows it: an estimate starts with "≈"."""
    return f"≈{figure}" if is_estimate else figure


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def and_more(count: int) -> str:
    """What follows a list that leaves `count` items out. It is empty if there are none."""
    return f" and {count:,} more" if count > 0 else ""


def first_few(items: Sequence[str], most: int) -> str:
    """Such as "a, b, c, ..."."""
    return ", ".join([*items[:most], "..."] if len(items) > most else items)


def in_words(items: Sequence[str], conjunction: str) -> str:
    """Such as "a, b or c"."""
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else "".join(items)


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def one_line(text: str) -> str:
    """The start of a text, with its line breaks made visible."""
    return shortened(text, 160).replace("\n", "↵")


def aligned(rows: Sequence[Sequence[str]], left: Container[str] = ()) -> list[str]:
    """The lines of a table whose first row names the columns. Those not named in `left` are aligned as numbers are."""
    columns = []
    for column in zip_longest(*rows, fillvalue=""):
        sizes = [len(cell) if cell.isascii() else terminal_width(cell) for cell in column]
        width = max(sizes)
        padded = [(cell, " " * (width - size)) for cell, size in zip(column, sizes, strict=True)]
        columns.append([cell + gap if column[0] in left else gap + cell for cell, gap in padded])
    return ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]


def terminal_width(text: str) -> int:
    from rich.cells import cell_len

    return cell_len(text)


def is_text(piece: bytes) -> bool:
    """Whether these bytes are whole characters."""
    return piece.decode(errors="ignore").encode() == piece
