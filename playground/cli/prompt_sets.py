"""What `compare --prompts` and `sweep` share: their flags, and printing what was finished however the work ends."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from playground.cli.output import FAILED, INTERRUPTED, progress_display, say
from playground.errors import PlaygroundError

if TYPE_CHECKING:
    from playground.convert.names import Progress

Result = TypeVar("Result")
HELP = "A file of prompts: JSON Lines or CSV with prompt or messages and perhaps expect, or text with one on each line."
ReportOption = Annotated[Path | None, typer.Option("--report", help="Also write the result to this HTML file.")]


def run_keeping_results(work: Callable[["Progress"], Result]) -> tuple[Result, int]:
    """The result and an exit code. After Ctrl+C or a failing server, the result covers what was finished."""
    try:
        with progress_display(logs_tenths=True) as progress:
            return work(progress), 0
    except (KeyboardInterrupt, PlaygroundError) as error:
        if (result := getattr(error, "result", None)) is None:
            raise
        has_failed = isinstance(error, PlaygroundError)
        say(f"{f'Error: {error}' if has_failed else 'Interrupted.'} The result covers what was finished.")
        return result, FAILED if has_failed else INTERRUPTED


def check_report(path: Path | None) -> None:
    if path is not None:
        from playground.views.summaries import check_path

        check_path(path)


def write_report(result: Any, path: Path | None, gates: Any = None) -> None:
    if path is not None:
        from playground.views.summaries import save

        save(result, path, gates)
        say(f"Wrote the report to {path}.")
