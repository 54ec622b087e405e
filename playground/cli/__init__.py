"""The command line. Each command is a plain function, which imports what is heavy when it runs."""

import io
import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Annotated

import typer

from playground.cli.compare import compare
from playground.cli.doctor import check_prompt, doctor
from playground.cli.explain import explain
from playground.cli.generate import generate
from playground.cli.inspect import inspect
from playground.cli.models import bake, convert, fetch
from playground.cli.options import with_groups
from playground.cli.output import FAILED, say
from playground.cli.score import score
from playground.cli.serve import serve, site, space
from playground.cli.settings import settings
from playground.cli.sweep import sweep
from playground.errors import PlaygroundError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
_COMMANDS = (
    serve,
    inspect,
    generate,
    score,
    settings,
    explain,
    compare,
    sweep,
    doctor,
    check_prompt,
    site,
    space,
    fetch,
    convert,
    bake,
)
for _command in _COMMANDS:
    app.command()(with_groups(_command))


def _show_version(asked: bool) -> None:
    if asked:
        try:
            print(version("logit-playground"))
        except PackageNotFoundError:
            print("not installed: running from a folder")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _root(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    """Step a real language model one token at a time. With no command, opens the page."""


@cache
def _parser() -> Callable[..., object]:
    """Calling `app` would build it again each time."""
    return typer.main.get_command(app)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A user's mistake is one message on stderr, and exit code 2."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version")):
        arguments.insert(0, "serve")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Tokens come in every script; not every terminal does.
    try:
        _parser()(arguments, prog_name="logit-playground")
    except PlaygroundError as error:
        say(f"Error: {error}")
        sys.exit(FAILED)
