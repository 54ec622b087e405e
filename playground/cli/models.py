"""`fetch`, `convert` and `bake`: getting models ready, for this machine or for another program."""

from pathlib import Path
from typing import Annotated

import typer

from playground.cli import options
from playground.cli.output import print_json, printable, progress_display, say
from playground.errors import PlaygroundError

SourceArgument = Annotated[str, typer.Argument(help="A catalogue name, repo id, folder or model file.")]


def fetch(
    models: Annotated[list[str] | None, typer.Argument(help="Default: every model in the catalogue.")] = None,
    precision: options.PrecisionOption = "fp32",
    as_json: options.JsonOption = False,
) -> None:
    """Download and convert models now, so that they open later with no network. Damaged files are replaced."""
    from playground.models import read_catalogue
    from playground.models.sources import artifacts
    from playground.models.sources.resolving import entry_for

    sources = models or [entry.name for entry in read_catalogue() if not entry.url]
    entries = [entry_for(source, precision, None, None) for source in sources]
    ready, failed = [], {}
    for number, entry in enumerate(entries, 1):
        say(f"{entry.name} ({number} of {len(entries)}{f', {entry.size}' if entry.size else ''})")
        try:
            with progress_display() as progress:
                artifacts.fetch(entry, precision, progress, verify=True)
        except PlaygroundError as error:
            failed[entry.name] = str(error)
        else:
            ready.append(entry.name)
    if as_json:
        print_json({"precision": precision, "ready": ready, "failed": failed})
    elif ready:
        print(printable(f"Ready to open with no network, in {precision}: {', '.join(ready)}."))
    if failed:
        raise PlaygroundError("\n".join(f"{name} was not fetched. {cause}" for name, cause in failed.items()))


def convert(
    source: SourceArgument,
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    precision: options.PrecisionOption = "fp32",
    adapter: options.AdapterOption = None,
    tokenizer: options.TokenizerOption = None,
    hidden_states: Annotated[
        bool, typer.Option("--hidden-states", help="Also output hidden_states, and each layer's residual.N.")
    ] = False,
    as_json: options.JsonOption = False,
) -> None:
    """Write the ONNX model, its tokenizer and its config to a folder."""
    from playground.models import export
    from playground.models.sources.resolving import entry_for

    entry = entry_for(source, precision, adapter, tokenizer)
    with progress_display() as progress:
        files = export.convert(entry, precision, folder, progress, hidden_states)
    _report(files, as_json)


def bake(
    model: SourceArgument,
    out: Annotated[Path, typer.Argument(help="The .onnx file to write.")],
    top: Annotated[int, typer.Option(help="How many candidates top_ids and top_probs hold.")] = 5,
    temperature: Annotated[float, typer.Option(help="The default of the graph's `temperature` input.")] = 1.0,
    precision: options.PrecisionOption = "fp32",
    adapter: options.AdapterOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Append sampling to a decoder's graph, as the outputs next_token, top_ids and top_probs."""
    from playground.models import export
    from playground.models.sources.resolving import entry_for

    entry = entry_for(model, precision, adapter, None)
    with progress_display() as progress:
        files = export.bake(entry, precision, out, top, temperature, progress)
    say("Its outputs next_token, top_ids and top_probs agree with the sampler chain.")
    _report(files, as_json)


def _report(files: list[Path], as_json: bool) -> None:
    if as_json:
        print_json({"files": [str(file) for file in files]})
    else:
        print(printable("\n".join(f"Wrote {file}" for file in files)))
