"""`site`: the page as a folder that any file host can serve."""

from pathlib import Path
from typing import Annotated

import typer

from playground.cli import options
from playground.cli.output import progress_display, say
from playground.errors import PlaygroundError


def site(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Where to write it. An earlier site there is replaced.")
    ],
    model: Annotated[
        list[str] | None,
        typer.Option(help="A catalogue name, repo id, folder or file. Default: the first listed.", show_default=False),
    ] = None,
    lessons: options.LessonsOption = None,
) -> None:
    """Write the page as a static site, which runs the model in each visitor's browser."""
    from playground.convert.files import gigabytes
    from playground.lessons.basics.course import own_lessons
    from playground.static_site.writer import write_site

    if model and len(model) > 1:
        raise PlaygroundError("A site holds one model. Give --model once, or write a site for each.")
    own = own_lessons(lessons) if lessons else ()
    with progress_display() as progress:
        download = write_site(folder, model[0] if model else None, own, progress)
    say(f"Wrote {folder}. A visitor who loads the model downloads {gigabytes(download)} for it, once.")
    say("To try it, run `python -m http.server --bind 127.0.0.1` in that folder.")
