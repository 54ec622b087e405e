"""A model's chat template, which turns a conversation into text as transformers' `apply_chat_template` does."""

import re
from collections.abc import Mapping
from typing import Any

from playground.errors import PlaygroundError
from playground.keywords import closest
from playground.models.tokenization.conversation import Conversation, text_of
from playground.models.tokenization.template_process import TemplateProcess

#: Put after a begun reply, to find where it ends. The space shows whether the template trims messages.
_END_MARK = "END_OF_THE_BEGUN_REPLY "
#: Templates read a message's reasoning under different names.
_REASONING = ("reasoning_content", "thinking", "reasoning")


class ChatTemplate:
    def __init__(self, source: str, special_tokens: Mapping[str, str]) -> None:
        self._process = TemplateProcess(source)
        self._special_tokens = special_tokens
        self._words = frozenset(re.findall(r"\w+", source))
        self._reads_parts = re.search(r"""\.text\b|["']text["']""", source) is not None

    def render(self, conversation: Conversation) -> str:
        """The messages and the opening of a reply. If the last message is a reply, the text stops at its end."""
        messages = [self._adapted(message) for message in conversation.messages]
        if conversation.continues_reply:
            messages[-1] = _with_end_mark(messages[-1])
        text = self._process.render(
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
                hint = f" Did you mean {meant}?" if (meant := closest(name, sorted(self._words))) else ""
                notes.append(f"The model's chat template does not read {name}, so that option has no effect.{hint}")
        if len(conversation.messages) > 1:
            text = self.render(conversation)
            notes += [
                f"The model's chat template leaves out or rewrites message {number} ({message['role']})."
                for number, message in enumerate(conversation.messages, start=1)
                if text_of(message).strip() not in text
            ]
        return notes

    def _adapted(self, message: dict[str, Any]) -> dict[str, Any]:
        if isinstance(message.get("content"), list) and not self._reads_parts:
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
