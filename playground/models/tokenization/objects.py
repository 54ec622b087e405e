"""A tokenizer that the user holds in Python: a list, a dict, Hugging Face's, or any with `encode` and `decode`."""

import inspect
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

from playground.errors import PlaygroundError
from playground.models.python_file import UserCodeError
from playground.models.tokenization.chat_template import ChatTemplate
from playground.models.tokenization.codecs import Codec, JsonCodec
from playground.models.tokenization.token_list import SPECIAL_TOKEN, TokenListCodec, with_named_ends
from playground.models.tokenization.tokenizer import Tokenizer

_MOST_UNSTATED = 2**16
#: Characters whose UTF-8 has, between them, every byte above 127 that text can hold.
_EVERY_BYTE = [*range(0x80, 0xC0), *range(0xC0, 0x800, 0x40), 0x800, *range(0x1000, 0x110000, 0x1000)]


def as_tokenizer(source: Any, width: int | None = None) -> Tokenizer:
    """`width` is how many logits the model gives, for an object that does not say how many tokens it has."""
    if isinstance(found := getattr(source, "tokenizer", source), Tokenizer):
        return found
    if hasattr(source, "special_tokens_map"):
        return _from_transformers(source)
    if is_from_tokenizers(source):
        codec = _json_codec(source)
        added = [token for token in codec.encode("a", add_special=True)[:1] if token in codec.special]
        return Tokenizer(codec, bos_id=added[0] if added else None)
    if hasattr(source, "encode") and hasattr(source, "decode") and not inspect.isclass(source):
        ends = _stated(source, "bos_id", "bos_token_id"), _stated(source, "eos_id", "eos_token_id", "eot_token")
        return with_named_ends(ObjectCodec(source, width), *ends)
    if isinstance(source, Sequence | Mapping | np.ndarray):
        return with_named_ends(TokenListCodec(source))
    kind = f"the class {source.__name__}" if inspect.isclass(source) else f"a {type(source).__name__}"
    raise PlaygroundError(
        "The tokenizer must be a folder, a file, a repo id, a loaded model, a list of tokens, a dict from token to id, "
        f"or an object with encode and decode, not {kind}."
    )


def is_from_tokenizers(source: object) -> bool:
    return hasattr(source, "to_str") or type(source).__name__ == "CompiledTokenizer"


def _from_transformers(source: Any) -> Tokenizer:
    """From the object and not its files, since a program may have added tokens or set another template."""
    text = source.chat_template
    named = {role: token for role, token in source.special_tokens_map.items() if isinstance(token, str)}
    template = ChatTemplate(text, named) if text else None
    codec = _json_codec(source.backend_tokenizer) if hasattr(source, "backend_tokenizer") else ObjectCodec(source, None)
    return Tokenizer(codec, template, source.bos_token_id, source.eos_token_id)


def _json_codec(tokenizer: Any) -> Codec:
    # A compiled tokenizer gives its JSON only in the state that it offers for pickling.
    return JsonCodec(json.loads(tokenizer.to_str() if hasattr(tokenizer, "to_str") else tokenizer.__reduce__()[1][0]))


class ObjectCodec:
    """Any object with `encode(text)` and `decode(ids)`. Each token's own bytes are found by decoding it."""

    def __init__(self, source: Any, width: int | None) -> None:
        self._source = source
        self._takes_flag = False
        with suppress(TypeError, ValueError):
            self._takes_flag = "add_special_tokens" in inspect.signature(source.encode).parameters
        size = _stated(source, "__len__", "n_vocab", "vocab_size") or width
        self.pieces = self._find_pieces(size or _MOST_UNSTATED)
        if size is None and len(self.pieces) == _MOST_UNSTATED:
            raise PlaygroundError("The tokenizer does not say how many tokens it has. Give it a vocab_size.")
        # Names only have to differ. Two tokens may have the same text.
        self.ids = {
            piece.decode(errors="surrogateescape") or f"<unused {token}>": token
            for token, piece in enumerate(self.pieces)
        }
        self.special = frozenset(token for name, token in self.ids.items() if SPECIAL_TOKEN.fullmatch(name.strip()))

    def encode(self, text: str, add_special: bool) -> list[int]:
        ids = self._encode(text, add_special)
        if wrong := [token for token in ids if not 0 <= token < len(self.pieces)]:
            raise PlaygroundError(
                f"The tokenizer's encode gave the id {wrong[0]}, and it has {len(self.pieces):,} tokens."
            )
        return ids

    def decode(self, ids: list[int]) -> str:
        text = self._decode(ids)
        return b"".join(self.pieces[token] for token in ids).decode(errors="replace") if text is None else text

    def _encode(self, text: str, add_special: bool) -> list[int]:
        try:
            result = self._source.encode(text, **({"add_special_tokens": add_special} if self._takes_flag else {}))
        except Exception as error:
            raise UserCodeError("The tokenizer's encode", error) from error
        result = getattr(result, "ids", result)
        ids = result.reshape(-1).tolist() if hasattr(result, "reshape") else result
        if not isinstance(ids, Sequence) or not all(isinstance(token, Integral) for token in ids):
            raise PlaygroundError(f"The tokenizer's encode must return a list of token ids, not {result!r:.60}.")
        return list(map(int, ids))

    def _decode(self, ids: list[int]) -> str | None:
        """None if it cannot, as for an id that it does not have, or for part of a character."""
        try:
            text = self._source.decode(ids)
        except Exception:
            return None
        return text if isinstance(text, str) else None

    def _find_pieces(self, size: int) -> list[bytes]:
        alone = [self._decode([token]) for token in range(size)]
        anchor = next((token for token, text in enumerate(alone) if text and text.isalnum()), None)
        pieces = []
        for token, text in enumerate(alone):
            # A decoder may put a space between tokens, or drop the one that starts a text.
            after = None if anchor is None else self._decode([anchor, token])
            if anchor is not None and after and after.startswith(start := alone[anchor] or ""):
                text = after.removeprefix(start)
            pieces.append((text or "").encode(errors="replace"))
        broken = {token for token, piece in enumerate(pieces) if not piece or "\ufffd".encode() in piece}
        for token, piece in self._raw_bytes(broken).items():
            pieces[token] = piece
        while pieces and not pieces[-1]:
            pieces.pop()
        if not pieces:
            try:
                found = self._source.decode([0])
            except Exception as error:
                raise UserCodeError("The tokenizer's decode", error, "given the list [0]") from error
            raise PlaygroundError(f"The tokenizer's decode must return text, not {found!r:.60}.")
        return pieces

    def _raw_bytes(self, tokens: set[int]) -> dict[int, bytes]:
        """For parts of characters: from characters that are spelt a byte at a time, or from the object's table."""
        found: dict[int, bytes] = {}
        for character in map(chr, _EVERY_BYTE if tokens else ()):
            with suppress(PlaygroundError, ValueError):
                spelt = zip(self._encode(character, add_special=False), character.encode(), strict=True)
                found |= {token: bytes([byte]) for token, byte in spelt if token in tokens}
        read = getattr(self._source, "decode_single_token_bytes", lambda token: self._source.vocab[token])
        for token in tokens:
            with suppress(AttributeError, LookupError, TypeError):
                if isinstance(piece := read(token), bytes):
                    found[token] = piece
        return found


def _stated(source: Any, *names: str) -> int | None:
    """The first of these attributes or methods that gives a size or an id."""
    for name in names:
        with suppress(AttributeError, LookupError, TypeError):
            value = getattr(source, name)
            if isinstance(number := value() if callable(value) else value, Integral) and int(number) >= 0:
                return int(number)
    return None
