"""`serve`: the page."""

from pathlib import Path
from typing import Annotated

import typer

from playground.cli import options
from playground.cli.output import progress_display, say
from playground.errors import PlaygroundError


def serve(
    model: Annotated[
        list[str] | None,
        typer.Option(help="The model to open first. Repeat it to list the models that a hosted page offers."),
    ] = None,
    precision: options.PrecisionOption = "fp32",
    adapter: options.AdapterOption = None,
    tokenizer: options.TokenizerOption = None,
    provider: options.ProviderOption = None,
    api_key_env: options.ApiKeyOption = None,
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
    from playground.serving.startup import start
    from playground.ui.model_list import ModelSpec

    own = own_lessons(lessons) if lessons else ()
    if processors := load_plugins(plugin or ()):
        say(f"Processors: {', '.join(processor.name for processor in processors)}.")
    hosting = Hosting.detect(host, hosted or share, password, provider, max_requests)
    port = claim_port(host, port)
    first, others = (model[0], model[1:]) if model else (None, [])

    def spec(source: str | None, adapter: str | None, tokenizer: str | None, key: str | None) -> ModelSpec:
        """The user's own files run here and now. The server itself runs none."""
        if names_an_object(source) or names_an_object(tokenizer):
            return ModelSpec.holding(options.open_model(source, precision, adapter, tokenizer, provider, key))
        return ModelSpec.of(source, precision, adapter, tokenizer, key)

    choices = [spec(first, adapter, tokenizer, api_key_env), *(spec(source, None, None, None) for source in others)]
    with progress_display() as progress:
        server = start(
            hosting, choices, not (hosting.hosted and model), (host, port, root_path), progress, own, processors
        )
    for sentence in server.services.models.describe_budgets():
        say(sentence)
    if provider:
        say(server.services.model(server.services.models.default).info.where_it_runs)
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
    server.wait(open_browser=not no_browser)
