"""`explain`: a logits file to candidates."""

from pathlib import Path
from typing import Annotated, Any

import typer

from playground.cli import options, settings_options
from playground.cli.output import print_json, printable, progress_display, say
from playground.sampling import Settings


@settings_options.with_settings("choice", *settings_options.STAGES)
def explain(
    *,
    file: Annotated[str, typer.Argument(help=".npy, .npz, JSON, CSV, a print, raw floats or a response; - is stdin.")],
    tokenizer: Annotated[str | None, options.TOKENIZER_OR_MODEL] = None,
    top: Annotated[int, typer.Option(help="How many candidates to show at each position.")] = 10,
    position: Annotated[int | None, typer.Option(help="Only this position; -1 is the last.")] = None,
    batch: Annotated[int | None, typer.Option(help="Only this text of the batch.")] = None,
    history: Annotated[str | None, typer.Option(help="The ids so far, for the penalties: 5,17,5 or a file.")] = None,
    kind: Annotated[str | None, typer.Option(help="logits, logprobs or probs, if the guess is wrong.")] = None,
    code: Annotated[str | None, typer.Option(help="Also print these settings as code: numpy, csharp or js.")] = None,
    layout: options.LayoutFlags,
    as_json: options.JsonOption = False,
    given: settings_options.GivenSettings,
) -> None:
    """Say what a file of logits or a server's response holds and what is wrong with it. Needs no model."""
    from playground.logits import report as api
    from playground.logits.files import parse_shape, read_ids
    from playground.logits.snippets import snippet

    settings = Settings(**given)
    lines = snippet(settings, code) if code else None
    ids = None if history is None else read_ids(history)
    opened = None
    if tokenizer is not None:
        from playground.loading import open_tokenizer

        with progress_display() as progress:
            progress("Opening the tokenizer", None)
            opened = open_tokenizer(tokenizer)
    hints: dict[str, Any] = vars(layout) | {"shape": parse_shape(layout.shape) if layout.shape else None}
    report = api.explain(
        Path(file), settings, tokenizer=opened, kind=kind, history=ids, top=top, position=position, batch=batch, **hints
    )
    for note in report.notes:
        say(note)
    for warning in report.warnings:
        say(f"Warning: {warning}")
    if as_json:
        print_json(report.to_dict() | {"tokenizer": tokenizer})
        return
    print(report.summary, *map(printable, report.strips()), sep="\n")
    for table in map(report.table, report.positions):
        print(f"\n{printable(str(table))}")
    if lines:
        print(f"\n{lines}", end="")
