"""The flags that make a prompt a conversation."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from playground.errors import PlaygroundError
from playground.strict_json import json_cause, parse_json_lines

if TYPE_CHECKING:
    from playground.models import Conversation

PromptText = Annotated[
    str | None,
    typer.Option("--prompt", help="The text to continue, the user's message, or an encoder's source."),
]
System = Annotated[str | None, typer.Option("--system", help="A system prompt. It implies --chat.")]
MessagesFile = Annotated[
    Path | None,
    typer.Option(
        "--messages", help="Messages in a JSON or JSON Lines file, or - for stdin. A last reply is continued."
    ),
]
TemplateOptionFlags = Annotated[
    list[str] | None,
    typer.Option("--template-option", help="NAME=VALUE for the chat template, as enable_thinking=false. Repeatable."),
]

_MAX_FILE_MB = 32
_SHAPE = 'a list of messages, such as [{"role": "user", "content": "Hello"}]'


def template_options(flags: list[str] | None) -> dict[str, Any]:
    from playground.models.tokenization.conversation import parse_options

    return {name: value for flag in flags or () for name, value in parse_options(flag).items()}


def read_prompt(
    prompt: str | None, chat: bool, system: str | None, file: Path | None, option_flags: list[str] | None
) -> "str | Conversation":
    """Plain text, or the conversation of --system, then --messages, then --prompt as the user's message."""
    from playground.models.tokenization.conversation import prompt_of

    options = template_options(option_flags)
    if file is None and prompt is None:
        raise PlaygroundError("Give the text with --prompt, or a conversation with --messages FILE.")
    request: dict[str, Any] = {"prompt": prompt} if file is None else _read_request(file)
    if file is not None and prompt is not None:
        request["messages"].append({"role": "user", "content": prompt})
    if system is not None:
        if request.get("system") is not None:
            raise PlaygroundError(f'{file} already has a system message. Leave out --system, or its "system".')
        request["system"] = system
    return cast("str | Conversation", prompt_of(request, chat, options))


def _read_request(file: Path) -> dict[str, Any]:
    """From a list of messages, a message on each line, or the body of a chat request."""
    from playground.text_files import read_text

    try:
        values = parse_json_lines(read_text(str(file), _MAX_FILE_MB, "That is more than any model reads."))
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise PlaygroundError(f"{file} is not JSON at {place}: {json_cause(error)}. It must hold {_SHAPE}.") from None
    except (ValueError, RecursionError) as error:
        raise PlaygroundError(f"{file} cannot be read: {error}.") from None
    is_whole = [isinstance(value, list) or (isinstance(value, dict) and "messages" in value) for value in values]
    if len(values) > 1 and any(is_whole):
        raise PlaygroundError(
            f"{file} is JSON Lines with {len(values):,} entries, and --messages reads one conversation. "
            "Give it one of them, or a file with a message on each line."
        )
    document = values[0] if any(is_whole) else values
    request = document if isinstance(document, dict) else {"messages": document}
    messages = request["messages"]
    if not (isinstance(messages, list) and messages and isinstance(messages[0], dict)):
        raise PlaygroundError(f"{file} must hold {_SHAPE}.")
    return request
