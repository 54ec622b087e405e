"""`doctor`: test another program's sampler."""

from typing import Annotated

import typer

from playground.cli import options
from playground.cli.output import print_json, printable, progress_display


def doctor(
    command: Annotated[str, typer.Option(help="The shell command that starts your adapter.")],
    draws: Annotated[int, typer.Option(help="Draws for each probe, if the program only returns tokens.")] = 1000,
    timeout: Annotated[float, typer.Option(help="Seconds to wait for one answer, the first included.")] = 10,
    as_json: options.JsonOption = False,
) -> None:
    """Probe a sampler in any language, and name its bugs. Exits with 0 if it is correct, and otherwise 1.

    The program reads lines such as {"logits": [2, 1], "history": [0], "settings": {"top_p": 0.9}}, and answers each
    with one line: {"probs": [...]}, {"token": 1} or {"unsupported": true}.
    """
    from playground.diagnosis.doctor import doctor_command

    with progress_display() as progress:
        report = doctor_command(command, draws, timeout, progress)
    if as_json:
        print_json(report.to_dict())
    else:
        print(printable(str(report)))
    raise typer.Exit(0 if report else 1)
