"""`explain`: a logits file to candidates."""

from typing import Annotated, Any

import typer

from playground.cli import logits_options, options, settings_options
from playground.cli.output import print_json, printable, progress_display, say
from playground.sampling import Settings


@settings_options.with_settings("choice", "chain", "shape", "cuts", "penalties")
def explain(
    settings: Settings,
    file: Annotated[str, typer.Argument(help=".npy, .npz, JSON, CSV, a print, raw floats or a response; - is stdin.")],
    tokenizer: Annotated[
        str | None, typer.Option("--tokenizer", "--model", help="A catalogue name, repo id, folder or file.")
    ] = None,
    top: Annotated[int, typer.Option(help="How many candidates to show at each position.")] = 10,
    position: Annotated[int | None, typer.Option(help="Only this position; -1 is the last.")] = None,
    batch: Annotated[int | None, typer.Option(help="Only this text of the batch.")] = None,
    history: Annotated[str | None, typer.Option(help="The ids so far, for the penalties: 5,17,5 or a file.")] = None,
    kind: Annotated[str | None, typer.Option(help="logits, logprobs or probs, if the guess is wrong.")] = None,
    code: Annotated[str | None, typer.Option(help="Also print these settings as code: numpy, csharp or js.")] = None,
    shape: logits_options.Shape = None,
    dtype: logits_options.Dtype = "float32",
    key: logits_options.Key = None,
    header: logits_options.Header = None,
    index: logits_options.Index = None,
    decimal_comma: logits_options.DecimalComma = None,
    transpose: logits_options.Transpose = False,
    as_json: options.JsonOption = False,
) -> None:
    """Say what a file of logits or a server's response holds and what is wrong with it. Needs no model."""
    from playground.decoding.inspection import checked_top
    from playground.logits import explanation as explaining
    from playground.logits.files import Hints, parse_shape, read_file, read_ids
    from playground.logits.report import report_on
    from playground.logits.snippets import snippet

    checked_top(top)
    explaining.checked_strategy(settings)
    lines = snippet(settings, code) if code else None
    ids = None if history is None else read_ids(history)
    opened = _open_tokenizer(tokenizer)
    layout = parse_shape(shape) if shape else None, dtype, key, header, index, decimal_comma, transpose
    contents = read_file(file, Hints(*layout, allows_lists=True, vocabulary=opened.size if opened else None))
    explanation = explaining.explain(contents, opened, kind)
    report = report_on(explanation, settings, ids, top, batch, position)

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


def _open_tokenizer(source: str | None) -> Any:
    if source is None:
        return None
    from playground.loading import open_tokenizer

    with progress_display() as progress:
        progress("Opening the tokenizer", None)
        return open_tokenizer(source)
