"""The flags that make a prompt a conversation."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from playground.errors import PlaygroundError

if TYPE_CHECKING:
    from playground.models import Conversation

PromptText = Annotated[
    str | None, typer.Option("--prompt", help="The text to continue, or the user's message in a conversation.")
]
System = Annotated[str | None, typer.Option("--system", help="A system prompt. It implies --chat.")]
MessagesFile = Annotated[
    Path | None,
    typer.Option("--messages", help="A JSON file of messages, or - for stdin. A last assistant message is continued."),
]
TemplateOptionFlags = Annotated[
    list[str] | None,
    typer.Option("--template-option", help="NAME=VALUE for the chat template, as enable_thinking=false. Repeatable."),
]

_MAX_FILE_MB = 32
_SHAPE = 'a list of messages, such as [{"role": "user", "content": "Hello"}]'


def read_prompt(
    prompt: str | None, chat: bool, system: str | None, file: Path | None, option_flags: list[str] | None
) -> "str | Conversation":
    """Plain text, or the conversation of --system, then --messages, then --prompt as the user's message."""
    from playground.models.tokenization.conversation import conversation_of, parse_options

    messages, options = ([], {}) if file is None else _read_messages(file)
    for flag in option_flags or ():
        options |= parse_options(flag)
    if prompt is None and not messages:
        raise PlaygroundError("Give the text with --prompt, or a conversation with --messages FILE.")
    if system is not None:
        if any(message.get("role") == "system" for message in messages):
            raise PlaygroundError(f"{file} already has a system message. Leave out --system, or that message.")
        messages.insert(0, {"role": "system", "content": system})
    if messages and prompt is not None:
        messages.append({"role": "user", "content": prompt})
    return conversation_of(messages or prompt, chat, options) or prompt or ""


def _read_messages(file: Path) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Messages and template options, from a list of messages or the body of a chat completion request."""
    try:
        with sys.stdin.buffer if str(file) == "-" else file.expanduser().open("rb") as source:
            data = source.read(_MAX_FILE_MB * 2**20 + 1)
        if len(data) > _MAX_FILE_MB * 2**20:
            raise PlaygroundError(f"{file} is larger than {_MAX_FILE_MB} MB, which is more than any model reads.")
        document = json.loads(data)
    except OSError as error:
        raise PlaygroundError(f"--messages cannot read {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise PlaygroundError(f"{file} is not JSON ({error}). It must hold {_SHAPE}.") from None
    body = document if isinstance(document, dict) else {"messages": document}
    messages, options = body.get("messages"), body.get("chat_template_kwargs") or {}
    if not (isinstance(messages, list) and messages and all(isinstance(message, dict) for message in messages)):
        raise PlaygroundError(f"{file} must hold {_SHAPE}.")
    if not isinstance(options, dict):
        raise PlaygroundError(f"chat_template_kwargs in {file} must be an object.")
    return messages, {name: body[name] for name in ("tools", "documents") if body.get(name)} | options
