"""Which tokens of an encoded conversation are its messages. The others are the chat template's."""

from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict, Field

from playground.errors import PlaygroundError
from playground.models import Conversation, Tokenizer
from playground.models.readers import common_length
from playground.models.tokenization.chat_template import ChatTemplate

_MARK = "END_OF_A_MESSAGE"


class Turn(BaseModel):
    """A message, and the positions of its tokens: from `start` up to `end`. They are None if they are not known."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    role: str = Field(min_length=1, max_length=100)
    content: str
    start: int | None = Field(default=None, ge=0)
    end: int | None = Field(default=None, ge=0)


def find_turns(tokenizer: Tokenizer, conversation: Conversation, ids: Sequence[int]) -> list[Turn]:
    """The messages, whose contents are text, and last of all the reply that is open, even if it is still empty.

    A token that straddles the edge of a message counts as the message's.
    """
    turns = [Turn(role=message["role"], content=message["content"]) for message in conversation.messages]
    if tokenizer.has_chat_template:
        text = tokenizer.template.render(conversation)
        spans = _character_spans(tokenizer.template, conversation, text)
        if conversation.continues_reply:  # It needs no mark: the text stops where it does.
            spans[len(turns) - 1] = _span(text, len(text.rstrip()), turns[-1].content)[0], len(text)
        for index, (start, end) in spans.items():
            before, through = (tokenizer.encode_text(text[:edge], add_special=False) for edge in (start, end))
            shared = common_length(through, ids)
            span = {"start": common_length(before, ids), "end": min(shared + (shared < len(through)), len(ids))}
            turns[index] = turns[index].model_copy(update=span)
    if conversation.continues_reply and turns[-1].content.strip():
        return turns
    earlier = turns[:-1] if conversation.continues_reply else turns
    return [*earlier, Turn(role="assistant", content="", start=len(ids), end=len(ids))]


def _character_spans(template: ChatTemplate, conversation: Conversation, text: str) -> dict[int, tuple[int, int]]:
    """Where each message is in the rendered `text`, by its index.

    Searching for a message could find the same words in the template. So the conversation is rendered again with a
    numbered mark after each message, which survives templates that trim a message or drop its reasoning.
    """
    contents = [message["content"] for message in conversation.messages]
    marks = {index: f"{_MARK}_{index}_" for index, content in enumerate(contents) if content.strip()}
    messages = [
        message | {"content": content.rstrip() + marks.get(index, "") + content[len(content.rstrip()) :]}
        for index, (message, content) in enumerate(zip(conversation.messages, contents, strict=True))
    ]
    try:
        marked = template.render(Conversation(tuple(messages), conversation.options))
    except PlaygroundError:
        return {}
    ends = {}
    for index in sorted(marks, key=lambda index: marked.find(marks[index])):
        if marks[index] in marked:
            ends[index] = marked.index(marks[index])
            marked = marked.replace(marks[index], "")
    if marked != text:  # The marks changed what the template does, so they say nothing about the real text.
        return {}
    return {index: _span(text, end, contents[index]) for index, end in ends.items()}


def _span(text: str, end: int, content: str) -> tuple[int, int]:
    """`end` is where the message's last visible character ends in the text."""
    words = content.rstrip()
    backwards = (list(map(ord, reversed(each))) for each in (text[max(end - len(words), 0) : end], words))
    kept = text[end - common_length(*backwards) : end]
    start = end - len(kept if kept == words else kept.lstrip())
    blanks = content[len(words) :]
    return start, end + len(blanks) if text.startswith(blanks, end) else end
