"""`space`: a folder to push as a Hugging Face Space."""

from pathlib import Path
from typing import Annotated

import typer

from playground.cli.output import say


def space(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder, or a clone of your Space.")],
    model: Annotated[
        list[str] | None,
        typer.Option(help="A catalogue name or repo id to offer; repeatable. Default: the whole catalogue."),
    ] = None,
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Replace README.md, app.py, requirements.txt and playground/, with a backup.",
        ),
    ] = False,
) -> None:
    """Write a folder that is ready to push as a Hugging Face Space."""
    from playground.serving.space import write_space

    if backup := write_space(folder, model or (), force):
        say(f"Some replaced files were not as this command writes them. They are kept in {backup}, which git ignores.")
    say(f"Wrote {folder}. Try it there with `python app.py`, then commit and push it to a Gradio Space.")
