"""Text to ids and back, and what each token looks like."""

import copy
import functools
import hashlib
import heapq
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.models.tokenization.chat_template import ChatTemplate
from playground.models.tokenization.codecs import Codec, IdsCodec
from playground.models.tokenization.conversation import Conversation, Messages, TemplateOptions, conversation_of

if TYPE_CHECKING:
    from playground.models.encoder_decoder.audio import LogMel


VISIBLE = {" ": "·", "\n": "↵", "\t": "⇥"}
#: No tokenizer packs this many characters into a token on average, so longer text is refused without encoding it.
MAX_CHARACTERS_PER_TOKEN = 200
NO_CHAT = "This model has no chat template. Send the prompt as plain text, or choose an instruct model."


@lru_cache(maxsize=8192)
def piece_label(piece: bytes) -> str:
    """Blanks are made visible, and part of a character is shown as its bytes."""
    return "".join(map(_shown, piece.decode(errors="surrogateescape")))


def _shown(character: str) -> str:
    if character in VISIBLE:
        return VISIBLE[character]
    if character.isprintable() and character != "\ufffd":
        return character
    return "".join(f"<0x{byte:02X}>" for byte in character.encode(errors="surrogateescape"))


class Tokenizer:
    """Ids from `size` up are a model's padding: they have a label and no text."""

    #: An encoder-decoder's: the tokens that may stand at each of its decoder's first places, and its audio's features.
    decoder_start: tuple[tuple[int, ...], ...] = ()
    log_mel: "LogMel | None" = None

    def __init__(
        self, codec: Codec, template: ChatTemplate | None = None, bos_id: int | None = None, eos_id: int | None = None
    ) -> None:
        self._codec, self._template = codec, template
        self.bos_id, self.eos_id = bos_id, eos_id
        self.size = max(codec.ids.values()) + 1
        self.has_chat_template = template is not None
        self.is_ids_only = isinstance(codec, IdsCodec)
        self._containing = functools.lru_cache(maxsize=32)(self._find_containing)

    @property
    def template(self) -> ChatTemplate:
        if self._template is None:
            raise PlaygroundError(NO_CHAT)
        return self._template

    def with_template(self, template: ChatTemplate) -> "Tokenizer":
        return Tokenizer(self._codec, template, self.bos_id, self.eos_id)

    def for_encoder_decoder(self, start: tuple[tuple[int, ...], ...], log_mel: "LogMel | None") -> "Tokenizer":
        tokenizer = copy.copy(self)
        tokenizer.decoder_start, tokenizer.log_mel = start, log_mel
        return tokenizer

    def encode(
        self, text: str | Messages | Conversation, chat: bool = False, template_options: TemplateOptions | None = None
    ) -> list[int]:
        if conversation := conversation_of(text, chat, template_options):
            self.template.check_roles(conversation)
            # The template writes the special tokens itself.
            return self.encode_text(self.template.render(conversation), add_special=False)
        if not isinstance(text, str):
            raise PlaygroundError(f"Only text or a list of messages can be encoded, not {text!r:.60}.")
        return self.encode_text(text, add_special=True)

    def encode_text(self, text: str, add_special: bool) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise PlaygroundError(f"Character {error.start + 1} of the text is not valid Unicode. Remove it.") from None
        return self._codec.encode(text, add_special=add_special)

    def writable(self, example: str) -> str:
        """One of our own example prompts, as far as a small vocabulary can spell it. Never use it on a user's text."""
        if self._can_write(example):
            return example
        texts = []
        for parts, between in (example.split(), " "), (example, ""):
            spellings = ((part, part.lower(), part.upper()) for part in parts)
            texts.append(between.join(filter(None, (next(filter(self._can_write, each), "") for each in spellings))))
        first_token = self.decode([next((token for token in range(self.size) if not self.is_special(token)), 0)])
        return max([*filter(self._can_write, texts), first_token], key=len)

    def _can_write(self, text: str) -> bool:
        try:
            self.encode_text(text, add_special=False)
        except PlaygroundError:
            return False
        return True

    def decode(self, ids: Iterable[int], skip_special: bool = False) -> str:
        hidden = self._codec.special if skip_special else ()
        return self._codec.decode([token for token in map(int, ids) if 0 <= token < self.size and token not in hidden])

    def piece(self, token: int) -> bytes:
        """The token's own bytes, a leading space included."""
        return self._codec.pieces[token] if 0 <= token < self.size else b""

    def id_of(self, piece: bytes) -> int:
        """The token that has these bytes."""
        return self._codec.pieces.index(piece)

    def text(self, token: int) -> str:
        """The token's own text. Part of a character is spelt out as bytes."""
        return self.piece(token).decode(errors="backslashreplace")

    def label(self, token: int) -> str:
        """For display: blanks are made visible, and part of a character is shown as its bytes."""
        if self.is_ids_only:
            return str(token)
        return piece_label(self.piece(token)) or f"<unused {token}>"

    def is_special(self, token: int) -> bool:
        return token in self._codec.special

    def search(self, query: str, limit: int = 20) -> list[int]:
        """By id, text or label. Exact matches come first, then those that start with the query, shortest first."""
        if not query:
            return []
        number = query.strip().removeprefix("#")
        by_id = [int(number)] if number.isdecimal() and len(number) < 10 and int(number) < self.size else []
        for blank, mark in VISIBLE.items():
            query = query.replace(mark, blank)
        needle = (query.strip(" ") or query).casefold()

        def rank(token: int) -> tuple[bool, bool, bool, bool, int]:
            text, bare = self._texts[token], self._folded[token].lstrip(" ")
            return text != query, text.strip() != query.strip(), bare != needle, not bare.startswith(needle), len(text)

        found = heapq.nsmallest(limit, (token for token, text in enumerate(self._folded) if needle in text), key=rank)
        exact = [token for token in found if self._texts[token] == query]
        return list(dict.fromkeys(exact + by_id + found))[:limit]

    def containing(self, strings: Iterable[str]) -> frozenset[int]:
        """The tokens whose text holds any of these."""
        return self._containing(frozenset(strings))

    @lazy
    def fingerprint(self) -> str:
        """Equal for two tokenizers that give every id the same text."""
        return hashlib.sha256(repr(self._codec.pieces).encode()).hexdigest()[:16]

    def mismatch(self, other: "Tokenizer", width: int | None = None) -> str | None:
        """Why the two are not the same vocabulary. Bare ids agree with any text, and may include padding.

        Given the `width` of the logits, tokens beyond them do not count.
        """
        if self.is_ids_only != other.is_ids_only:
            bare, named = (self, other) if self.is_ids_only else (other, self)
            if fits(named.size, bare.size):
                return None
        size, other_size = (min(each.size, width or each.size) for each in (self, other))
        if size != other_size:
            return f"one has {self.size:,} tokens and the other {other.size:,}"
        if self.fingerprint == other.fingerprint:
            return None
        for token in range(size):
            if self.piece(token) != other.piece(token):
                return f"id {token} is {self.label(token)!r} in one and {other.label(token)!r} in the other"
        return None

    def overflow(self, width: int) -> int:
        """How many ordinary tokens lie beyond a model's logits. A padding token added later does no harm."""
        return sum(not self.is_special(token) for token in range(width, self.size))

    def _find_containing(self, strings: frozenset[str]) -> frozenset[int]:
        needles = [re.escape(string.encode(errors="replace")) for string in strings if string]
        if not needles:
            return frozenset()
        holds_one = re.compile(b"|".join(needles)).search
        return frozenset(token for token, piece in enumerate(self._codec.pieces) if holds_one(piece))

    @lazy
    def _texts(self) -> list[str]:
        texts = (piece.decode(errors="replace") for piece in self._codec.pieces)
        return [self.label(token) if "\ufffd" in text else text for token, text in enumerate(texts)]

    @lazy
    def _folded(self) -> list[str]:
        return [text.casefold() for text in self._texts]


def fits(size: int, width: int) -> bool:
    """Whether logits this wide can be a vocabulary of `size` with padding, which rounds up by hundreds of ids."""
    return size <= width <= size + max(1024, size // 10)
