"""A model's chat template, which turns a conversation into text as transformers' `apply_chat_template` does."""

import re
from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import Any

from playground.errors import PlaygroundError
from playground.keywords import did_you_mean
from playground.models.tokenization.conversation import ROLES, Conversation, text_of
from playground.models.tokenization.template_process import TemplateProcess

#: Put after a begun reply, to find where it ends. The space shows whether the template trims messages.
_END_MARK = "END_OF_THE_BEGUN_REPLY "
#: Templates read a message's reasoning under different names.
_REASONING = ("reasoning_content", "thinking", "reasoning")
#: Models with the same template share its process, as the two sides of a comparison often can.
_process_for = lru_cache(maxsize=8)(TemplateProcess)


class ChatTemplate:
    #: By name. A server's template has none.
    _sources: Mapping[str, str] = MappingProxyType({})
    #: The words in quotes in the template's source, among which are the roles that it knows.
    _quoted: frozenset[str] = frozenset()

    def __init__(self, source: str | Mapping[str, str], special_tokens: Mapping[str, str]) -> None:
        """Of several templates by name, "tool_use" renders a conversation that has tools, and "default" any other."""
        self._sources = {"default": source} if isinstance(source, str) else source
        self._processes = {name: _process_for(text) for name, text in self._sources.items()}
        self._special_tokens = special_tokens
        used = "\n".join(self._sources.get(name, "") for name in ("default", "tool_use"))
        self._words = frozenset(re.findall(r"\w+", used))
        self._quoted = frozenset(re.findall(r"""(?<=["'])[\w-]+(?=["'])""", used))

    def check_roles(self, conversation: Conversation) -> None:
        """Many templates write any role into the prompt as it is, where the model has never seen it."""
        for number, message in enumerate(conversation.messages, start=1):
            if message["role"] not in ROLES and message["role"] not in self._quoted:
                raise PlaygroundError(
                    f"Message {number} has the role {message['role']!r:.60}, which the model's chat template does not "
                    'know. Use "system", "user", "assistant" or "tool".'
                )

    def render(self, conversation: Conversation) -> str:
        """The messages and the opening of a reply. If the last message is a reply, the text stops at its end."""
        has_tools = conversation.options.get("tools") is not None
        name = "tool_use" if has_tools and "tool_use" in self._sources else "default"
        if name not in self._sources:
            raise PlaygroundError(
                f"The model has no default chat template, only {', '.join(self._sources):.100}. "
                'Send the prompt as plain text, or give "tools" to use the one named tool_use.'
            )
        reads_parts = re.search(r"""\.text\b|["']text["']""", self._sources[name]) is not None
        messages = [_adapted(message, reads_parts) for message in conversation.messages]
        if conversation.continues_reply:
            messages[-1] = _with_end_mark(messages[-1])
        text = self._processes[name].render(
            {"tools": None, "documents": None, **self._special_tokens, **conversation.options}
            | {"messages": messages, "add_generation_prompt": not conversation.continues_reply}
        )
        return _before_end_mark(text) if conversation.continues_reply else text

    def reads(self, option: str) -> bool:
        return option in self._words

    def notes(self, conversation: Conversation) -> list[str]:
        """Templates ignore what they do not know without a word. These notes say which options and messages."""
        notes = []
        for name in conversation.options:
            if not self.reads(name):
                hint = did_you_mean(name, sorted(self._words))
                notes.append(
                    f"The model's chat template does not read {name}, so that option has no effect. {hint}".strip()
                )
        fields = {name for message in conversation.messages for name, value in message.items() if value}
        if self._sources and (unread := sorted(fields - {"role", "content", *_REASONING} - self._words)):
            notes.append(f"The model's chat template does not read a message's {', '.join(unread):.200}.")
        if conversation.unused:
            notes.append(f"Only the request's prompt is used, and not its {', '.join(conversation.unused)}.")
        if len(conversation.messages) > 1:
            text = self.render(conversation)
            notes += [
                f"The model's chat template leaves out or rewrites message {number} ({message['role']})."
                for number, message in enumerate(conversation.messages, start=1)
                if text_of(message).strip() not in text
            ]
        return notes


def _adapted(message: dict[str, Any], reads_parts: bool) -> dict[str, Any]:
    if isinstance(message.get("content"), list) and not reads_parts:
        message = message | {"content": text_of(message)}  # The template would print the list, or drop it.
    for name in _REASONING:
        if name in message:
            return {"thinking": message[name]} | message | {"reasoning_content": message[name]}
    return message


def _with_end_mark(reply: dict[str, Any]) -> dict[str, Any]:
    match reply.get("content"):
        case None:
            raise PlaygroundError("The last message is the assistant's, but it has no text to continue.")
        case [*parts, last]:
            return reply | {"content": [*parts, last | {"text": last["text"] + _END_MARK}]}
    return reply | {"content": text_of(reply) + _END_MARK}


def _before_end_mark(text: str) -> str:
    before, mark, after = text.rpartition(_END_MARK.strip())
    if not mark:
        raise PlaygroundError("The model's chat template leaves out the last message, so it cannot be continued.")
    return before if after.startswith(" ") else before.rstrip()
