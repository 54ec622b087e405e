"""A server's tokens and chat template, in the forms that a local model has them.

llama-server lists its vocabulary. With any other, tokens are collected as the server names them.
"""

import functools
import heapq
import json
import re
import secrets
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import cast

from playground.errors import PlaygroundError
from playground.models.tokenization.chat_template import ChatTemplate
from playground.models.tokenization.conversation import Conversation, text_of
from playground.models.tokenization.tokenizer import VISIBLE, Tokenizer

#: How many different tokens can be collected.
CAPACITY = 2**16
#: A chat API hides its template. These stand for it, so that a conversation can still be held as tokens.
ROLE_MARKERS = {role: f"<|{role}|>" for role in ("system", "developer", "user", "assistant")}
END_OF_REPLY = "<|endoftext|>"
CANNOT_CONTINUE = (
    "This server has only a chat API, which cannot continue a reply. It lists candidates only along the reply that it "
    "writes itself, so take the likeliest token at each step (greedy)."
)


class ListedCodec:
    """The server encodes text. Decoding needs no request, since every token's bytes are known."""

    def __init__(
        self, pieces: list[bytes], special: frozenset[int], tokenize: Callable[[str, bool], list[int]]
    ) -> None:
        self.pieces, self.special = pieces, special
        self.ids: Mapping[str, int] = {
            piece.decode(errors="surrogateescape"): token for token, piece in enumerate(pieces)
        }
        self._tokenize = functools.lru_cache(maxsize=64)(tokenize)
        self._adds_space = self._joined(self.encode("a", add_special=False)).startswith(" ")

    def encode(self, text: str, add_special: bool) -> list[int]:
        ids = list(self._tokenize(text, add_special))
        if not all(0 <= token < len(self.pieces) for token in ids):
            raise PlaygroundError("The server gave a token that is not in its vocabulary. Open the model again.")
        return ids

    def decode(self, ids: list[int]) -> str:
        text = self._joined(ids)
        return text.removeprefix(" ") if self._adds_space else text

    def _joined(self, ids: list[int]) -> str:
        return b"".join(self.pieces[token] for token in ids).decode(errors="replace")


class _Pieces(dict[int, bytes]):
    def __missing__(self, token: int) -> bytes:
        return b""


class CollectedCodec:
    """For a server that gives no vocabulary. A token gets an id when it is first seen, and a prompt is split at words.

    It holds what was typed and written, so two visitors never share one. The markers have the first ids. The others are
    random, so that those from another codec are unknown here and do not pass for other tokens.
    """

    def __init__(self, markers: Sequence[str]) -> None:
        self.markers = markers
        self.known = {marker.encode(): token for token, marker in enumerate(markers)}
        self._pieces = _Pieces({token: piece for piece, token in self.known.items()})
        self.pieces = cast(list[bytes], self._pieces)
        self.ids: Mapping[str, int] = {"": CAPACITY - 1}
        self.special = frozenset(self._pieces)
        #: About how much memory the tokens take.
        self.nbytes = 0
        self._lock = threading.Lock()
        self._words = re.compile("|".join([*map(re.escape, markers), r" ?\w{1,20}", r"\W"]))

    def id_of(self, piece: bytes) -> int:
        with self._lock:
            if piece not in self.known:
                if len(self._pieces) == CAPACITY:
                    raise PlaygroundError(f"The server has named {CAPACITY:,} different tokens. Open the model again.")
                while (token := secrets.randbelow(CAPACITY)) in self._pieces:
                    pass
                self._pieces[token], self.known[piece] = piece, token
                self.nbytes += len(piece) + 200
            return self.known[piece]

    def encode(self, text: str, add_special: bool) -> list[int]:
        return [self.id_of(word.encode()) for word in self._words.findall(text)]

    def decode(self, ids: list[int]) -> str:
        if not all(self.pieces[token] for token in ids):
            raise PlaygroundError(
                "This server gives no token ids, so ids hold only while the model stays open, and only in the browser "
                "that got them. Start again from the prompt, or open a saved run or a link, which hold the text."
            )
        return b"".join(self.pieces[token] for token in ids).decode(errors="replace")


class CollectedTokenizer(Tokenizer):
    """Its vocabulary grows, so it caches no search."""

    def __init__(self, codec: CollectedCodec, template: ChatTemplate | None, eos_id: int) -> None:
        super().__init__(codec, template, eos_id=eos_id)
        self.codec, self._eos_id = codec, eos_id
        #: The tokens that the server has named. A word of a prompt need not be a token of the model's at all.
        self._named = set(codec.special)

    def emptied(self) -> "CollectedTokenizer":
        """A tokenizer for the same server that has seen no text."""
        return CollectedTokenizer(CollectedCodec(self.codec.markers), self._template, self._eos_id)

    def id_of(self, piece: bytes) -> int:
        return self.codec.id_of(piece)

    def id_of_candidate(self, piece: bytes) -> int:
        self._named.add(token := self.id_of(piece))
        return token

    def search(self, query: str, limit: int = 20) -> list[int]:
        for blank, mark in VISIBLE.items():
            query = query.replace(mark, blank)
        needle = (query.strip(" ") or query).casefold()
        found = (token for token in list(self._named) if needle and needle in self.text(token).casefold())
        return heapq.nsmallest(limit, found, key=lambda token: (self.text(token) != query, len(self.piece(token))))

    def containing(self, strings: Iterable[str]) -> frozenset[int]:
        needles = [string.encode(errors="replace") for string in strings if string]
        return frozenset(token for piece, token in list(self.codec.known.items()) if any(n in piece for n in needles))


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
