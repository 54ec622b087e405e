"""`serve`, `site` and `space`: the page on a server, as a folder for any file host, or as a Hugging Face Space."""

from pathlib import Path
from typing import Annotated

import typer

from playground.cli import options
from playground.cli.output import progress_display, say
from playground.errors import PlaygroundError


def serve(
    *,
    model: Annotated[
        list[str] | None,
        typer.Option(help="The model to open first. Repeat it to list the models that a hosted page offers."),
    ] = None,
    loading: options.LoadFlags,
    lessons: options.LessonsOption = None,
    plugin: Annotated[
        list[Path] | None, typer.Option(metavar="FILE.py", help="Run this file, and add its processors. Repeatable.")
    ] = None,
    host: Annotated[str, typer.Option(help="Any address but loopback turns hosted mode on.")] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(help="Default: the first free one from 7860.")] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Do not open the page in a browser.")] = False,
    hosted: Annotated[
        bool, typer.Option("--hosted", help="Offer only the listed models, with stricter limits.")
    ] = False,
    share: Annotated[
        bool, typer.Option("--share", help="Get a temporary public link through Gradio's tunnel. Implies --hosted.")
    ] = False,
    password: Annotated[
        str | None, typer.Option(envvar="LOGIT_PLAYGROUND_PASSWORD", help="Ask visitors for this password.")
    ] = None,
    max_requests: Annotated[
        int | None,
        typer.Option(help="Hosted: the requests that visitors may make to a server with your key. Default: 1,000."),
    ] = None,
    root_path: Annotated[str | None, typer.Option(help="The path prefix that a proxy serves the page under.")] = None,
) -> None:
    """Open the page."""
    from playground.lessons.basics.course import own_lessons
    from playground.models.python_file import names_an_object
    from playground.serving.hosting import Hosting, claim_port
    from playground.serving.plugin_file import load_plugins
    from playground.serving.services import SharedServices
    from playground.serving.startup import start
    from playground.ui.model_list import ModelSpec

    own = own_lessons(lessons) if lessons else ()
    if processors := load_plugins(plugin or ()):
        say(f"Processors: {', '.join(processor.name for processor in processors)}.")
    hosting = Hosting.detect(host, hosted or share, password, loading.provider, max_requests)
    port = claim_port(host, port)
    first, others = (model[0], model[1:]) if model else (None, [])

    def spec(name: str | None, flags: options.LoadFlags) -> ModelSpec:
        """The user's own files run here and now. The server itself runs none."""
        if names_an_object(name) or names_an_object(flags.tokenizer):
            return ModelSpec.holding(flags.open(name))
        return ModelSpec.of(name, flags.precision, flags.adapter, flags.tokenizer, flags.api_key_env)

    for_others = options.LoadFlags(loading.precision, provider=loading.provider)
    specs = [spec(first, loading), *(spec(name, for_others) for name in others)]
    services = SharedServices.for_server(hosting, specs, not (hosting.hosted and model), processors, own)
    with progress_display() as progress:
        server = start(services, host, port, root_path, progress)
    for sentence in services.models.describe_budgets():
        say(sentence)
    if loading.provider:
        say(services.model(services.models.default).info.where_it_runs)
    if share:
        from playground.serving.gradio_adapter import open_tunnel

        try:
            link = open_tunnel(server.blocks)
        except PlaygroundError:
            server.close()
            raise
        who = "Anyone with this link and the password" if hosting.password else "Anyone with this link"
        say(f"{who} can use the page while it runs, for up to a week: {link}")
    say(f"Logit Playground is at {server.url}{' in hosted mode' if hosting.hosted else ''}. Ctrl+C stops it.")
    if not no_browser:
        server.open_browser()
    server.wait()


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


def space(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder, or a clone of your Space.")],
    model: Annotated[
        list[str] | None,
        typer.Option(help="A catalogue name or repo id to offer; repeatable. Default: the whole catalogue."),
    ] = None,
    force: Annotated[
        bool,
        typer.Option("--force", help="Replace README.md, app.py, requirements.txt and playground/, with a backup."),
    ] = False,
) -> None:
    """Write a folder that is ready to push as a Hugging Face Space."""
    from playground.serving.space import write_space

    if backup := write_space(folder, model or (), force):
        say(f"Some replaced files were not as this command writes them. They are kept in {backup}, which git ignores.")
    say(f"Wrote {folder}. Try it there with `python app.py`, then commit and push it to a Gradio Space.")
