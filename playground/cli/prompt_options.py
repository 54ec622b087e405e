"""The flags that give a prompt, or make it a conversation."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from playground.errors import PlaygroundError
from playground.strict_json import JsonError, parse_json_lines
from playground.text_files import read_text

if TYPE_CHECKING:
    from playground.decoding.prompt_sets.cases import PromptSet
    from playground.models import Conversation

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


@dataclass(frozen=True)
class ChatFlags:
    chat: Annotated[bool, typer.Option("--chat", help="Send the prompt as a user's turn in the chat template.")] = False
    system: System = None
    template_option: TemplateOptionFlags = None

    @property
    def options(self) -> dict[str, Any]:
        from playground.models.tokenization.conversation import parse_options

        return {name: value for flag in self.template_option or () for name, value in parse_options(flag).items()}

    def read_set(self, file: str) -> "PromptSet":
        from playground.decoding.prompt_sets.cases import PromptSetReader

        return PromptSetReader(self.chat, self.system, self.options).read(file)


@dataclass(frozen=True)
class PromptFlags(ChatFlags):
    prompt: Annotated[str | None, typer.Option(help="The text, the user's message, or an encoder's source.")] = None
    messages: MessagesFile = None
    source: Annotated[
        str | None,
        typer.Option(help="An encoder-decoder's text or audio file. --prompt is then how its answer begins."),
    ] = None

    @property
    def has_text(self) -> bool:
        return any(flag is not None for flag in (self.prompt, self.messages, self.source))

    def read(self) -> "str | Conversation":
        """Plain text, or the conversation of --system, then --messages, then --prompt as the user's message."""
        from playground.models.tokenization.conversation import prompt_of

        if not self.has_text:
            raise PlaygroundError("Give the text with --prompt, or a conversation with --messages FILE.")
        file = self.messages
        request: dict[str, Any] = {"prompt": self.prompt or ""} if file is None else _read_request(file)
        if file is not None and self.prompt is not None:
            request["messages"].append({"role": "user", "content": self.prompt})
        if self.system is not None:
            if request.get("system") is not None:
                raise PlaygroundError(f'{file} already has a system message. Leave out --system, or its "system".')
            request["system"] = self.system
        return cast("str | Conversation", prompt_of(request, self.chat, self.options))


def _read_request(file: Path) -> dict[str, Any]:
    """From a list of messages, a message on each line, or the body of a chat request."""
    try:
        values = parse_json_lines(read_text(str(file), _MAX_FILE_MB, "That is more than any model reads."))
    except JsonError as error:
        raise PlaygroundError(f"{file} {error.problem}. It must hold {_SHAPE}.") from None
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
