"""Options that several commands share, and opening the model that they name."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from playground.cli.output import progress_display, say

if TYPE_CHECKING:
    from playground.models import Model

ModelOption = Annotated[
    str | None,
    typer.Option(
        "--model",
        help="A catalogue name, repo id, folder, file, server's URL or FILE.py:name. Default: the first listed.",
    ),
]
PrecisionOption = Annotated[str, typer.Option("--precision", help="fp32, or int8 for 8-bit weights.")]
AdapterOption = Annotated[str | None, typer.Option("--adapter", help="A PEFT LoRA adapter to merge in.")]
TokenizerOption = Annotated[
    str | None, typer.Option("--tokenizer", help="A tokenizer from elsewhere, a JSON list of tokens, or FILE.py:name.")
]
ProviderOption = Annotated[
    str | None, typer.Option("--provider", help="An onnxruntime execution provider, or llama.cpp for a GGUF file.")
]
ApiKeyOption = Annotated[
    str | None, typer.Option("--api-key-env", help="The environment variable that holds the server's key.")
]
SourceOption = Annotated[
    str | None,
    typer.Option("--source", help="An encoder-decoder's text or audio file. --prompt is then how its answer begins."),
]
ChatOption = Annotated[bool, typer.Option("--chat", help="Send the prompt as a user's turn in the chat template.")]
SettingsFromModelOption = Annotated[
    bool, typer.Option("--settings-from-model", help="Start from the model's recommended settings; flags change them.")
]
LessonsOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A folder of your own lessons, each a Markdown file.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def open_model(
    source: str | None,
    precision: str = "fp32",
    adapter: str | None = None,
    tokenizer: str | None = None,
    provider: str | None = None,
    api_key_env: str | None = None,
    bound_to: str | None = None,
) -> "Model":
    """Load a model, or the default one, with progress on stderr. `bound_to` is an encoder-decoder's source."""
    from playground.loading import load
    from playground.models import read_catalogue

    with progress_display() as progress:
        source = read_catalogue()[0].name if source is None else source
        model = load(
            source, precision, adapter, tokenizer, provider=provider, api_key_env=api_key_env, progress=progress
        )
    if provider:
        say(model.info.where_it_runs)
    return model if bound_to is None else model.with_source(bound_to)
