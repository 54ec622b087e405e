"""The chat template of a model on a server."""

import functools
import json
from collections.abc import Callable, Collection

from playground.errors import PlaygroundError
from playground.models.tokenization.chat_template import ChatTemplate
from playground.models.tokenization.conversation import Conversation, text_of

#: A chat API hides its template. These stand for it, so that a conversation can still be held as tokens.
ROLE_MARKERS = {role: f"<|{role}|>" for role in ("system", "developer", "user", "assistant")}
END_OF_REPLY = "<|endoftext|>"
CANNOT_CONTINUE = (
    "This server has only a chat API, which cannot continue a reply. It lists candidates only along the reply that it "
    "writes itself, so take the likeliest token at each step (greedy)."
)


class ServerTemplate(ChatTemplate):
    """`render` has the server apply its template. It never sees a begun reply, which is appended here as text."""

    def __init__(
        self, render: Callable[[Conversation], str], start: str = "", options: Collection[str] | None = None
    ) -> None:
        """`start` is the start-of-text token, if the server adds it. `options` are all that it passes on, if known."""

        @functools.lru_cache(maxsize=16)
        def rendered(key: str) -> str:
            messages, given = json.loads(key)
            return start + render(Conversation(tuple(messages), given)).removeprefix(start)

        self._rendered, self._options = rendered, options
        self._words = frozenset(options or ())

    def render(self, conversation: Conversation) -> str:
        messages = conversation.messages
        earlier, begun = (messages[:-1], text_of(messages[-1])) if conversation.continues_reply else (messages, "")
        if not earlier:
            raise PlaygroundError("A server needs a message before the reply that it is to continue.")
        return self._rendered(json.dumps([earlier, conversation.options])) + begun

    def reads(self, option: str) -> bool:
        return self._options is None or option in self._options


class HiddenTemplate(ServerTemplate):
    """For a server with only a chat API."""

    def __init__(self) -> None:
        super().__init__(_marked, options=())

    def render(self, conversation: Conversation) -> str:
        if conversation.continues_reply:
            raise PlaygroundError(CANNOT_CONTINUE)
        return super().render(conversation)


def _marked(conversation: Conversation) -> str:
    text = ""
    for message in conversation.messages:
        if message["role"] not in ROLE_MARKERS or "tool_calls" in message:
            raise PlaygroundError(f"With this server, a message is text from one of {', '.join(ROLE_MARKERS)}.")
        text += ROLE_MARKERS[message["role"]] + text_of(message)
        if message["role"] == "assistant":
            text += END_OF_REPLY
    return text + ROLE_MARKERS["assistant"]
