"""The flags that several commands share. A dataclass is a group of them, which a command takes as one parameter."""

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, is_dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from playground.cli.output import progress_display, say

if TYPE_CHECKING:
    from playground.logits.files import Hints
    from playground.models import Model

Command = Callable[..., None]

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
LessonsOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A folder of your own lessons, each a Markdown file.")
]
SettingsFromModelOption = Annotated[
    bool, typer.Option("--settings-from-model", help="Start from the model's recommended settings; flags change them.")
]
TOKENIZER_OR_MODEL = typer.Option("--tokenizer", "--model", help="A catalogue name, repo id, folder or file.")
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


@dataclass(frozen=True)
class LoadFlags:
    precision: PrecisionOption = "fp32"
    adapter: AdapterOption = None
    tokenizer: TokenizerOption = None
    provider: ProviderOption = None
    api_key_env: ApiKeyOption = None

    def open(self, name: str | None, source: str | None = None) -> "Model":
        """Load a model, or the default one, with progress on stderr. `source` is an encoder-decoder's."""
        from playground.loading import load
        from playground.models import read_catalogue

        with progress_display() as progress:
            model = load(read_catalogue()[0].name if name is None else name, **vars(self), progress=progress)
        if self.provider:
            say(model.info.where_it_runs)
        return model if source is None else model.with_source(source)


@dataclass(frozen=True)
class LayoutFlags:
    """They settle what a logits file leaves open."""

    shape: Annotated[str | None, typer.Option(help="Of raw or flat data, such as 1,1,32000 or -1,32000.")] = None
    dtype: Annotated[str, typer.Option(help="Of raw data: float32, float16, bfloat16 or float64.")] = "float32"
    key: Annotated[str | None, typer.Option(help="The array in an .npz or JSON file, or a table's column.")] = None
    header: Annotated[bool | None, typer.Option(help="Whether the first row names the columns.")] = None
    index: Annotated[bool | None, typer.Option(help="Whether the first column numbers the rows.")] = None
    decimal_comma: Annotated[
        bool | None, typer.Option("--decimal-comma/--decimal-point", help="Whether 1,5 is one number.")
    ] = None
    transpose: Annotated[bool, typer.Option("--transpose", help="The vocabulary runs down the rows.")] = False

    def hints(self) -> "Hints":
        from playground.logits.files import Hints, parse_shape

        return replace(Hints(**vars(self)), shape=parse_shape(self.shape) if self.shape else None)


def with_groups(command: Command) -> Command:
    """Typer knows nothing of groups, so each parameter that is a dataclass becomes a flag for each of its fields."""
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(group := parameter.annotation, type) and is_dataclass(group):
            command = with_flags(command, name, inspect.signature(group).parameters.values(), group)
    return command


def with_flags(command: Command, name: str, flags: Iterable[inspect.Parameter], build: Callable[..., Any]) -> Command:
    """The command with `flags` in place of its parameter `name`, for which it is given `build(**their values)`."""

    @functools.wraps(command)
    def call(**arguments: Any) -> None:
        value = build(**{flag.name: arguments.pop(flag.name) for flag in flags})
        command(**arguments, **{name: value})

    parameters = [
        each.replace(kind=each.KEYWORD_ONLY)
        for own in inspect.signature(command).parameters.values()
        for each in (flags if own.name == name else [own])
    ]
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call
