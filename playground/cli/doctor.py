"""`doctor` and `check-prompt`: test another program's sampler or a server's, and a prompt's ids."""

from typing import Annotated

import typer

from playground.cli import options, prompt_options
from playground.cli.output import print_result, progress_display, say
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
    print_result(report, as_json)
    raise typer.Exit(0 if report else 1)


def check_prompt(
    ids: Annotated[str, typer.Argument(help="The ids that your program feeds: 1,9690,198, or a file of them.")],
    tokenizer: Annotated[str, options.TOKENIZER_OR_MODEL],
    prompt: Annotated[str | None, typer.Option(help="The text that the ids should spell.")] = None,
    chat: Annotated[
        bool | None, typer.Option("--chat/--no-chat", help="Whether the prompt should be in the chat template.")
    ] = None,
    system: prompt_options.System = None,
    messages: prompt_options.MessagesFile = None,
    template_option: prompt_options.TemplateOptionFlags = None,
    as_json: options.JsonOption = False,
) -> None:
    """Show a prompt's ids beside the right ones, and name the mistake. Exits with 0 if they are right, otherwise 1."""
    from playground.diagnosis.prompts.check import check_prompt_ids
    from playground.loading import open_tokenizer
    from playground.logits.files import read_ids

    tokens = list(read_ids(ids))
    is_conversation = system is not None or messages is not None or bool(template_option)
    if is_conversation and chat is False:
        raise PlaygroundError("A conversation is always in the chat template. Leave out --no-chat.")
    flags = prompt_options.PromptFlags(True, system, template_option, prompt, messages)
    given = flags.read() if is_conversation else prompt
    report = check_prompt_ids(open_tokenizer(tokenizer), tokens, given, chat)
    print_result(report, as_json)
    raise typer.Exit(0 if report else 1)
