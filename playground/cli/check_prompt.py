"""`check-prompt`: a prompt's ids against the tokenizer's and the chat template's."""

from typing import Annotated

import typer

from playground.cli import options, prompt_options
from playground.cli.reports import print_report
from playground.errors import PlaygroundError


def check_prompt(
    ids: Annotated[str, typer.Argument(help="The ids that your program feeds: 1,9690,198, or a file of them.")],
    tokenizer: Annotated[
        str, typer.Option("--tokenizer", "--model", help="A catalogue name, repo id, folder or file.")
    ],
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
    given = prompt_options.read_prompt(prompt, True, system, messages, template_option) if is_conversation else prompt
    report = check_prompt_ids(open_tokenizer(tokenizer), tokens, given, chat)
    print_report(report, as_json)
    raise typer.Exit(0 if report else 1)
