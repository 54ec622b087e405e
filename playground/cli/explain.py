"""`explain`: a logits file to candidates."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from playground.cli import logits_options, options
from playground.cli.output import print_json, print_table, progress_display, say
from playground.sampling import Settings
from playground.sampling.candidate import Candidate
from playground.sampling.formatting import number, percent
from playground.sampling.maths import bits

if TYPE_CHECKING:
    from playground.diagnosis.explain import Explanation, RowIndex


@options.with_settings("choice", "chain", "shape", "cuts", "penalties")
def explain(
    settings: Settings,
    file: Annotated[str, typer.Argument(help=".npy, .npz, JSON, CSV, printed text or raw floats; - reads stdin.")],
    tokenizer: Annotated[
        str | None, typer.Option("--tokenizer", "--model", help="A catalogue name, repo id, folder or file.")
    ] = None,
    top: Annotated[int, typer.Option(help="How many candidates to show at each position.")] = 10,
    position: Annotated[int | None, typer.Option(help="Only this position; -1 is the last.")] = None,
    batch: Annotated[int | None, typer.Option(help="Only this text of the batch.")] = None,
    history: Annotated[str | None, typer.Option(help="The ids so far, for the penalties, such as 5,17,5.")] = None,
    kind: Annotated[str | None, typer.Option(help="logits, logprobs or probs, if the guess is wrong.")] = None,
    code: Annotated[str | None, typer.Option(help="Also print these settings as code: numpy or csharp.")] = None,
    shape: logits_options.Shape = None,
    dtype: logits_options.Dtype = "float32",
    key: logits_options.Key = None,
    header: logits_options.Header = None,
    index: logits_options.Index = None,
    decimal_comma: logits_options.DecimalComma = None,
    transpose: logits_options.Transpose = False,
    as_json: options.JsonOption = False,
) -> None:
    """Say what a file of logits holds and what is wrong with it, and show its candidates. Needs no model."""
    from playground.decoding.inspection import checked_top
    from playground.diagnosis import explain as explaining
    from playground.diagnosis.logitsfile import Hints, parse_ids, parse_shape, read_file
    from playground.diagnosis.snippets import LANGUAGES, snippet

    checked_top(top)
    explaining.checked_strategy(settings)
    lines = snippet(settings, code) if code else None
    ids = None if history is None else parse_ids(history)
    hints = Hints(parse_shape(shape) if shape else None, dtype, key, header, index, decimal_comma, transpose)
    contents = read_file(file, hints)
    explanation = explaining.explain(contents, _open_tokenizer(tokenizer), kind)
    positions = [
        _position(explanation, place, settings, ids, top) for place in explaining.places(contents, batch, position)
    ]
    notes = [*explanation.notes, *filter(None, [explanation.idle_penalties(settings, ids)])]

    for note in notes:
        say(note)
    for warning in explanation.warnings:
        say(f"Warning: {warning}")
    if as_json:
        about = {"kind": explanation.kind, "shape": contents.values.shape, "tokenizer": tokenizer}
        remarks = {"warnings": explanation.warnings, "notes": notes}
        snippets = {language: snippet(settings, language) for language in LANGUAGES}
        print_json(about | remarks | {"positions": positions, "code": snippets})
        return
    print(explanation.summary)
    for each in positions:
        _print_position(each, len(contents.values) > 1, bool(settings.to_dict()))
    if lines:
        print(f"\n{lines}", end="")


def _open_tokenizer(source: str | None) -> Any:
    if source is None:
        return None
    from playground.models import load_tokenizer

    with progress_display() as progress:
        progress("Opening the tokenizer", None)
        return load_tokenizer(source)


def _position(
    explanation: "Explanation", place: "RowIndex", settings: Settings, history: list[int] | None, top: int
) -> dict[str, Any]:
    where = {"batch": place[0], "position": place[1]}
    outcome = explanation.outcome(place, settings, history)
    if outcome is None:
        return where | {"entropy_bits": None, "candidates": []}
    best = outcome.raw.best(top).tolist()
    candidates = [Candidate.of(outcome, token, explanation.label, explanation.text) for token in best]
    return where | {"entropy_bits": bits(outcome.raw.entropy), "candidates": candidates}


def _print_position(position: dict[str, Any], is_batched: bool, is_sampled: bool) -> None:
    title = f"batch {position['batch']}, " * is_batched + f"position {position['position']}"
    print()
    if not position["candidates"]:
        print(f"{title}: no candidates")
        return
    headers = ["id", "token", "logit", "probability", "sampler"][: 4 + is_sampled]
    rows = [
        [
            *(str(row.id), row.label, number(row.logit), percent(row.prob)),
            f"cut by {row.cut_by}" if row.cut_by else percent(row.sampler_prob),
        ][: len(headers)]
        for row in position["candidates"]
    ]
    print_table(f"{title}  (entropy {position['entropy_bits']:.2f} bits)", headers, rows, left=["token"])
