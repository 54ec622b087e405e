"""Writing to a terminal. Results go to stdout and all else to stderr, and text is never read as markup."""

import json
import math
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from shutil import get_terminal_size
from typing import Any

from playground.sampling.formatting import aligned, terminal_width

#: Exit codes. 1 is for a check that ran and did not pass.
FAILED, INTERRUPTED = 2, 130
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
#: Wrapping takes about half a millisecond a row, so a longer table is left to the terminal.
_MOST_FOLDED = 1000
#: Work that ends sooner than this logs no tenths.
_QUIET_SECONDS = 1


def printable(text: str) -> str:
    """Control characters spelt out, so that a token or a file cannot drive the terminal. Tabs and newlines stay."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def say(message: str) -> None:
    """A note or an error, on stderr."""
    print(printable(message), file=sys.stderr, flush=True)


def print_json(document: Any) -> None:
    """Strict JSON, which has no infinity or NaN: those become null."""
    print(json.dumps(_finite(document), allow_nan=False))


def print_result(result: Any, as_json: bool) -> None:
    if as_json:
        print_json(result.to_dict())
    else:
        print(printable(str(result)))


def _finite(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[str] = ()) -> None:
    """Columns are right-aligned, as numbers should be, but for those named in `left`."""
    cells = [[printable(cell) for cell in row] for row in (headers, *rows)]
    lines = aligned(cells, left)
    if title:
        print(printable(title))
    is_too_wide = sys.stdout.isatty() and max(map(terminal_width, lines)) > get_terminal_size().columns
    if is_too_wide and len(lines) <= _MOST_FOLDED:
        _print_folded(cells, left)
    else:
        print("\n".join(lines))


def _print_folded(cells: Sequence[Sequence[str]], left: Sequence[str]) -> None:
    """Each cell is wrapped within its column."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, padding=(0, 1), pad_edge=False)
    for header in cells[0]:
        table.add_column(Text(header), justify="left" if header in left else "right", overflow="fold")
    for row in cells[1:]:
        table.add_row(*map(Text, row))
    Console(highlight=False).print(table)


@contextmanager
def progress_display(logs_tenths: bool = False) -> Iterator[Callable[[str, float | None], None]]:
    """A progress callback: a bar on a terminal, otherwise a line for each new message, or tenth of the work."""
    if not sys.stderr.isatty():
        seen: set[str] = set()
        started = time.monotonic()

        def write_line(message: str, fraction: float | None) -> None:
            if logs_tenths and fraction and fraction >= 0.1 and time.monotonic() > started + _QUIET_SECONDS:
                message += f": {int(fraction * 10)}0%"
            if message not in seen:
                seen.add(message)
                say(message)

        yield write_line
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1, visible=False)
        yield lambda message, fraction: bar.update(
            task, description=printable(message), completed=fraction or 0, visible=True
        )
