"""`doctor`: test the sampler of another program, or of a server."""

from typing import Annotated

import typer

from playground.cli import options
from playground.cli.output import progress_display, say
from playground.cli.reports import print_report
from playground.errors import PlaygroundError


def doctor(
    command: Annotated[str | None, typer.Option(help="The shell command that starts your adapter.")] = None,
    url: Annotated[str | None, typer.Option(help="A server's URL, to see which settings it honours.")] = None,
    draws: Annotated[int, typer.Option(help="Draws for each probe, if the program only returns tokens.")] = 1000,
    timeout: Annotated[
        float | None, typer.Option(help="Seconds to wait for one answer. Default: 10, or 120 for a server.")
    ] = None,
    budget: Annotated[int, typer.Option(help="The most requests to send to a server, retries included.")] = 120,
    api_key_env: options.ApiKeyOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Probe a sampler in any language, or a server's, and name its bugs. Exits with 0 if it is correct, otherwise 1.

    The program reads lines such as {"logits": [2, 1], "history": [0], "settings": {"top_p": 0.9}}, and answers each
    with one line: {"probs": [...]}, {"token": 1} or {"unsupported": true}.
    """
    from playground.diagnosis.doctor import doctor_command
    from playground.diagnosis.doctor.server.examination import announcement, doctor_url
    from playground.diagnosis.report import Report

    report: Report
    if url is not None and command is None:
        say(announcement(budget))
        with progress_display() as progress:
            report = doctor_url(url, budget, api_key_env, timeout, progress)
    elif command is not None and url is None:
        with progress_display() as progress:
            report = doctor_command(command, draws, 10 if timeout is None else timeout, progress)
    else:
        raise PlaygroundError("Give either --command, to test a program, or --url, to test a server.")
    print_report(report, as_json)
    raise typer.Exit(0 if report else 1)
