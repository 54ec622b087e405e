"""A tokenizer that is only a list of tokens, as a model of characters or words has."""

import re
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

from playground.convert.tokens import END_TOKENS
from playground.errors import PlaygroundError
from playground.models.tokenization.codecs import Codec, pieces_by_id
from playground.models.tokenization.tokenizer import Tokenizer
from playground.sampling.formatting import first_few

#: Such as <eos>, </s>, <|endoftext|> and [PAD].
SPECIAL_TOKEN = re.compile(r"<\|?/?\w[\w-]*\|?>|\[[A-Z]{3,}\]")
_STARTS = ("<bos>", "<s>", "<sos>", "<start>", "[bos]")
_ENDS = (*(name.lower() for name in END_TOKENS), "<end>", "<e>")
_MOST_IDS = 2**22
#: A list of words this long may well hold every letter as a word.
_MANY_WORDS = 1000
_FORMS = "Give a list of tokens, or a dict from token to id."


class TokenListCodec:
    """Text is split into the longest tokens that match. In a list of words, it is first split at spaces."""

    def __init__(self, vocabulary: Any) -> None:
        self.ids = ids = _ids_of(vocabulary)
        self.special = frozenset(token for name, token in ids.items() if SPECIAL_TOKEN.fullmatch(name))
        plain = [name for name, token in ids.items() if token not in self.special]
        if sum(name[0] in "Ġ▁" for name in plain) > 1:
            raise PlaygroundError(
                "These are the tokens of a BPE or SentencePiece tokenizer, which need its rules to split a text. "
                "Give its tokenizer.json or tokenizer.model, or put merges.txt beside vocab.json."
            )
        letters, words = set("".join(plain)), sum(len(name) > 1 for name in plain)
        self._is_words = " " not in letters and (not letters <= ids.keys() or words > _MANY_WORDS)
        self._longest = max(map(len, ids))
        self._unknown = next((ids[name] for name in ids if name.lower() in ("<unk>", "[unk]", "<|unk|>")), None)
        self.pieces = pieces_by_id(ids, lambda name, _: self._written(name).encode(errors="replace"))

    def encode(self, text: str, add_special: bool) -> list[int]:
        if not self._is_words:
            return self._split(text)
        words = re.findall(r"\S+|[^\S ]", text)
        return [token for word in words if word in self.ids or not word.isspace() for token in self._word(word)]

    def decode(self, ids: list[int]) -> str:
        text = b"".join(self.pieces[token] for token in ids).decode()
        return text.removeprefix(" ") if self._is_words else text

    def _written(self, name: str) -> str:
        return f" {name}" if self._is_words and not name.isspace() else name

    def _word(self, word: str) -> list[int]:
        """A word that is no token may be one with punctuation around it."""
        parts = [word] if word in self.ids else re.findall(r"\w+(?:['’-]\w+)*|\S", word)
        return [self.ids[part] if part in self.ids else self._missing(part) for part in parts]

    def _split(self, text: str) -> list[int]:
        ids, start = [], 0
        while start < len(text):
            parts = (text[start:end] for end in range(min(start + self._longest, len(text)), start, -1))
            part = next((part for part in parts if part in self.ids), None)
            ids.append(self._missing(text[start]) if part is None else self.ids[part])
            start += len(part or " ")
        return ids

    def _missing(self, part: str) -> int:
        if self._unknown is None:
            known = first_few(list(map(repr, self.ids)), 100)
            raise PlaygroundError(f"The tokenizer has no token for {part[:40]!r}. Its tokens are {known}.")
        return self._unknown


def with_named_ends(codec: Codec, bos_id: int | None = None, eos_id: int | None = None) -> Tokenizer:
    """Where no id is given for the start or the end of text, a special token with a usual name for it is taken."""
    special = {name.strip().lower(): token for name, token in codec.ids.items() if token in codec.special}
    start, end = (next((special[name] for name in names if name in special), None) for names in (_STARTS, _ENDS))
    return Tokenizer(codec, None, start if bos_id is None else bos_id, end if eos_id is None else eos_id)


def _ids_of(vocabulary: Any) -> dict[str, int]:
    pairs: Iterable[tuple[Any, Any]]
    if not isinstance(vocabulary, Mapping):
        pairs = ((name, token) for token, name in enumerate(vocabulary))
    elif isinstance(vocabulary.get("stoi"), Mapping):  # nanoGPT's meta
        pairs = vocabulary["stoi"].items()
    elif all(isinstance(name, str) and str(token).isdecimal() for token, name in vocabulary.items()):
        pairs = ((name, int(token)) for token, name in vocabulary.items())  # From id to token; in JSON, ids are text.
    else:
        pairs = vocabulary.items()
    ids: dict[str, int] = {}
    names: dict[int, str] = {}
    for name, token in pairs:
        if not isinstance(name, str) or not name:
            raise PlaygroundError(f"A token is text of one character or more, not {name!r:.60}. {_FORMS}")
        if not isinstance(token, Integral) or isinstance(token, bool) or not 0 <= int(token) < _MOST_IDS:
            raise PlaygroundError(f"The id of {name!r:.60} is {token!r:.60}, not a whole number from 0. {_FORMS}")
        if name in ids:
            raise PlaygroundError(f"The token {name!r:.60} comes twice, as the ids {ids[name]} and {token}.")
        if int(token) in names:
            raise PlaygroundError(f"The tokens {names[int(token)]!r:.60} and {name!r:.60} both have the id {token}.")
        ids[str(name)], names[int(token)] = int(token), name
    if not ids:
        raise PlaygroundError(f"The tokenizer has no tokens. {_FORMS}")
    return ids
