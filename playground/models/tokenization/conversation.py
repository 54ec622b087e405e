"""A prompt that is a list of messages, with the options for the chat template."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from playground.errors import PlaygroundError

Messages = Sequence[Mapping[str, Any]]
TemplateOptions = Mapping[str, Any]

_EXAMPLE = '{"role": "user", "content": "Hello"}'
_SET_HERE = ("messages", "add_generation_prompt", "continue_final_message")


@dataclass(frozen=True)
class Conversation:
    """Checked messages and options, as plain JSON values. Make one with `conversation_of`."""

    messages: tuple[dict[str, Any], ...]
    #: Variables for the template, such as `enable_thinking` or `tools`.
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def continues_reply(self) -> bool:
        """Whether the last message is a reply that the model is to go on with."""
        return bool(self.messages[-1]["role"] == "assistant")

    @property
    def characters(self) -> int:
        return sum(len(text_of(message)) for message in self.messages)


def text_of(message: Mapping[str, Any]) -> str:
    content = message.get("content", "")
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def conversation_of(prompt: object, chat: bool = False, options: TemplateOptions | None = None) -> Conversation | None:
    """The conversation that a prompt stands for, or None for plain text or token ids.

    With `chat`, text is one message from the user.
    """
    if isinstance(prompt, Conversation):
        return Conversation(prompt.messages, prompt.options | _checked_options(options)) if options else prompt
    if isinstance(prompt, Mapping):
        raise PlaygroundError(f"A conversation is a list of messages, such as [{_EXAMPLE}], not one dictionary.")
    if isinstance(prompt, str) and chat:
        prompt = [{"role": "user", "content": prompt}]
    if isinstance(prompt, list | tuple) and prompt and isinstance(_as_mapping(prompt[0]), Mapping):
        messages = tuple(_checked_message(message, number) for number, message in enumerate(prompt, start=1))
        return Conversation(messages, _checked_options(options))
    if options:
        raise PlaygroundError("Template options need a conversation: a list of messages, or text with chat turned on.")
    return None


def _as_mapping(message: Any) -> Any:
    """OpenAI's client returns a message as a pydantic object."""
    return message.model_dump() if hasattr(message, "model_dump") else message


def _checked_message(given: object, number: int) -> dict[str, Any]:
    fields = _as_mapping(given)
    if not isinstance(fields, Mapping):
        raise PlaygroundError(f"Message {number} must be a dictionary such as {_EXAMPLE}, not {given!r:.60}.")
    message = _as_json({name: value for name, value in fields.items() if value is not None}, f"Message {number}")
    if not isinstance(message.get("role"), str) or not message["role"]:
        raise PlaygroundError(f'Message {number} needs a "role", such as "system", "user" or "assistant".')
    content = message.get("content", "" if "tool_calls" in message else None)
    parts = content if isinstance(content, list) else [{"text": content}]
    if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in parts):
        raise PlaygroundError(f'Message {number} needs text as its "content". Images and sound cannot be read.')
    return message


def _checked_options(options: object) -> dict[str, Any]:
    if options is None:
        return {}
    if not isinstance(options, Mapping):
        raise PlaygroundError('Template options are a dictionary, such as {"enable_thinking": False}.')
    for name in _SET_HERE:
        if name in options:
            raise PlaygroundError(
                f"{name} is not a template option. A last message from the assistant is continued, "
                "and after any other a new reply is opened."
            )
    return _as_json(dict(options), "A template option")


def _as_json(value: dict[str, Any], what: str) -> dict[str, Any]:
    """A copy that holds only JSON's types, so that a template never gets hold of one of the caller's objects."""
    try:
        return dict(json.loads(json.dumps(value, ensure_ascii=False, allow_nan=False).encode()))
    except UnicodeEncodeError:
        raise PlaygroundError(f"{what} has a character that is not valid Unicode. Remove it.") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise PlaygroundError(f"{what} must hold only what JSON can: {error}.") from None


def parse_options(text: str) -> dict[str, Any]:
    """Template options as a user types them: `enable_thinking=false, style=short`, or a JSON object.

    A value is JSON if it can be, and otherwise text. "False" counts as false, since to a template any text is true.
    """
    if isinstance(document := _json_or_text(text), dict):
        return document
    options = {}
    for pair in filter(str.strip, re.split(r",(?=\s*\w+\s*=)", text)):
        name, equals, value = map(str.strip, pair.partition("="))
        if not equals or not name.isidentifier():
            raise PlaygroundError(f"A template option is NAME=VALUE, such as enable_thinking=false, not {pair!r:.60}.")
        options[name] = _json_or_text(value.lower() if value.lower() in ("true", "false") else value)
    return options


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
