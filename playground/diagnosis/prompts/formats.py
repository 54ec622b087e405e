"""The text that a chat template puts round messages, and whether a text is one that it makes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from typing import Self

from playground.errors import PlaygroundError
from playground.models import Tokenizer

_MARKER = "QZJX"
_TURNS = ("user", "assistant")


@dataclass(frozen=True)
class TemplateText:
    """The text that a chat template puts round one message of the user's, found by rendering a marker with it."""

    #: All that comes before the user's turn: a start token, and any default system turn.
    preamble: str
    has_system_turn: bool
    user_opening: str
    turn_end: str
    generation_prompt: str

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> Self | None:
        if not tokenizer.has_chat_template:
            return None
        ids = tokenizer.encode(_MARKER, chat=True)
        head, marker, tail = tokenizer.decode(ids).partition(_MARKER)
        if not marker:
            return None
        specials = [tokenizer.text(token) for token in ids if tokenizer.is_special(token)]
        ends = [tail.index(special) + len(special) for special in specials if special in tail]
        generation_prompt = tail[min(ends, default=0) :].lstrip()
        turn_end = tail.removesuffix(generation_prompt)
        has_system_turn = bool(turn_end.strip()) and turn_end in head
        start = tokenizer.text(ids[0]) if ids[0] == tokenizer.bos_id else ""
        opening = head.rpartition(turn_end)[2] if has_system_turn else head.removeprefix(start)
        return cls(head.removesuffix(opening), has_system_turn, opening, turn_end, generation_prompt)

    def completed(self, text: str, is_whole: bool) -> str:
        """With the default system turn if it has none, and with the generation prompt after a user's last turn."""
        before, opening, after = text.partition(self.user_opening or text)
        if self.has_system_turn and opening and self.preamble.startswith(before) and self.turn_end not in before:
            text = self.preamble + opening + after
        ending, end = self.turn_end + self.generation_prompt, self.turn_end.strip()
        last_turn = text.rpartition(self.user_opening)[2] if self.user_opening else text
        if not is_whole or ending in last_turn:
            return text.removesuffix(" ") if is_whole and text.endswith(ending + " ") else text
        message, _, rest = last_turn.partition(end) if end else (last_turn, "", "")
        if end and end in rest:
            return text  # Turns of other roles follow, such as a tool's.
        return text.removesuffix(last_turn) + message.removesuffix(self.generation_prompt) + ending

    def respaced(self, text: str) -> str:
        """With the template's own white space at the start, between the turns and after the generation prompt."""
        end, opening = self.turn_end.strip(), self.generation_prompt.strip()
        text = re.sub(r"^\s*", re.split(r"\S", self.preamble + self.user_opening)[0], text)
        if end:
            text = re.sub(rf"{re.escape(end)}\s*", lambda _: self.turn_end.lstrip(), text)
        if opening and text.count("\n", len(text.rstrip())) > self.generation_prompt.count("\n"):
            text = re.sub(rf"{re.escape(opening)}\s*$", lambda _: self.generation_prompt.lstrip(), text)
        return text

    def is_in(self, text: str) -> bool:
        return (self.user_opening.strip() or self.generation_prompt or self.turn_end.strip()) in text

    def last_message(self, text: str) -> str:
        last_turn = text.rpartition(self.user_opening or self.preamble or text)[2]
        return last_turn.removesuffix(self.turn_end + self.generation_prompt)

    def writes(self, text: str) -> bool:
        """Whether this is part of the template's own text."""
        turn = self.user_opening + _MARKER + self.turn_end
        return text in self.preamble + turn + turn + self.generation_prompt


def is_rendered(tokenizer: Tokenizer, text: str) -> bool:
    """Whether the template makes this very text of the messages that can be read out of it."""
    for messages, begun_reply in _readings(tokenizer, text):
        written = [*(message["content"] for message in messages), begun_reply]
        # A special token inside a message is a turn that the reading has missed.
        has_special = any(
            tokenizer.is_special(token) for each in written for token in tokenizer.encode_text(each, False)
        )
        if not has_special and not begun_reply.isspace() and _rendered(tokenizer, messages) + begun_reply == text:
            return True
    return False


def _readings(tokenizer: Tokenizer, text: str) -> Iterator[tuple[list[dict[str, str]], str]]:
    """The text as turns of a user and an assistant, without a system message and with one, and the reply it begins."""
    for first in ((), ("system",)):
        roles = (*first, *_TURNS, "user")
        parts = _rendered(tokenizer, [{"role": role, "content": _MARKER} for role in roles]).split(_MARKER)
        if len(parts) != len(roles) + 1 or not all(parts[1:-1]):
            continue
        head, *after_system, before_reply, before_question, tail = parts
        rest, messages = text.removeprefix(head), []
        if after_system:
            system, _, rest = rest.partition(after_system[0])
            messages.append({"role": "system", "content": system})
        *exchanges, last = rest.split(before_question)
        question, _, begun_reply = last.partition(tail) if tail else (last, "", "")
        contents = [*(each for exchange in exchanges for each in exchange.partition(before_reply)[::2]), question]
        messages += [{"role": role, "content": content} for role, content in zip(cycle(_TURNS), contents, strict=False)]
        yield messages, begun_reply


def _rendered(tokenizer: Tokenizer, messages: list[dict[str, str]]) -> str:
    """Empty if the template refuses these messages, as some refuse a system message."""
    try:
        return tokenizer.decode(tokenizer.encode(messages))
    except PlaygroundError:
        return ""
