"""The libraries that turn text into ids and back, behind one interface."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from playground.convert.files import check_real_file, read_json
from playground.convert.tokens import SPACE
from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.models.tokenization.prefix_space import PrefixSpace

_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")
# normalizer_spec {add_dummy_prefix: false}. In a protobuf, what is appended overrides what came before.
_NO_DUMMY_PREFIX = b"\x1a\x02\x18\x00"
# normalizer_spec {precompiled_charsmap: "", remove_extra_whitespaces: false}.
_NO_NORMALISING = b"\x1a\x04\x12\x00\x20\x00"
MARIAN_FILES = ("source.spm", "target.spm", "vocab.json")
_END, _UNKNOWN, _PADDING = "</s>", "<unk>", "<pad>"
# Matched whole: the special tokens, and a target language such as >>fra<< at the start.
_MARIAN_WHOLE = re.compile(f"({_END}|{_UNKNOWN}|{_PADDING}|^>>.*?<<)")


class Codec(Protocol):
    @property
    def ids(self) -> Mapping[str, int]:
        """Each token's id, under the name that its files give it."""

    @property
    def special(self) -> frozenset[int]: ...

    @property
    def pieces(self) -> list[bytes]:
        """Each id's own bytes."""

    def encode(self, text: str, add_special: bool) -> list[int]: ...

    def decode(self, ids: list[int]) -> str: ...


class JsonCodec:
    """The format of tokenizer.json, under tokenizers 0.23 or 1.0."""

    def __init__(self, spec: dict[str, Any]) -> None:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(json.dumps({**spec, "padding": None, "truncation": None}))
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        self._added = {token["id"] for token in spec.get("added_tokens") or ()}
        self._steps = list(_steps(spec.get("decoder")))
        self.ids: Mapping[str, int] = self._tokenizer.get_vocab()
        self.special = frozenset(token["id"] for token in spec.get("added_tokens") or () if token.get("special"))

    @lazy
    def pieces(self) -> list[bytes]:
        to_bytes = _piece_reader(self._steps)
        # A byte-level tokenizer writes an added token as plain text, and other decoders treat it as any other token.
        # A special token gets no space for being a word of its own.
        is_byte_level = any(step["type"] == "ByteLevel" for step in self._steps)
        verbatim = self._added if is_byte_level else () if to_bytes is _sentencepiece_bytes else self.special
        return pieces_by_id(self.ids, lambda name, token: name.encode() if token in verbatim else to_bytes(name))

    def encode(self, text: str, add_special: bool) -> list[int]:
        return [int(token) for token in self._tokenizer.encode(text, add_special_tokens=add_special).ids]

    def decode(self, ids: list[int]) -> str:
        return self._tokenizer.decode(ids, skip_special_tokens=False)


class SentencePieceCodec:
    """A tokenizer.model, with the tokens that transformers adds around it."""

    def __init__(
        self, path: Path, added: Mapping[int, tuple[str, bool]], config: Mapping[str, Any], space: PrefixSpace
    ) -> None:
        from sentencepiece import SentencePieceProcessor

        proto = path.read_bytes() + (_NO_NORMALISING if space.is_metaspace else b"")
        self._model = model = SentencePieceProcessor(model_proto=proto)
        own = range(model.get_piece_size())
        controls = {
            token: (model.id_to_piece(token), True)
            for token in own
            if model.is_control(token) or model.is_unknown(token)
        }
        self._whole = {text: token for token, (text, _) in (controls | dict(added)).items()}
        self._splitter = re.compile(f"({'|'.join(map(re.escape, sorted(self._whole, key=len, reverse=True)))})")
        self._before = [model.bos_id()] if config.get("add_bos_token", True) and model.bos_id() >= 0 else []
        self._after = [model.eos_id()] if config.get("add_eos_token") and model.eos_id() >= 0 else []
        self._adds_space = model.id_to_piece(model.encode("a")[0]).startswith("▁")
        self._space = space
        details = config.get("added_tokens_decoder", {}).values()
        self._strip_before, self._strip_after = (
            {token["content"] for token in details if token.get(side)} for side in ("lstrip", "rstrip")
        )
        self.ids = {model.id_to_piece(token): token for token in own} | self._whole
        self.special = frozenset(token for token, (_, special) in (controls | dict(added)).items() if special)
        self._bare = SentencePieceProcessor(model_proto=proto + _NO_DUMMY_PREFIX)

    @lazy
    def pieces(self) -> list[bytes]:
        return pieces_by_id(self.ids, lambda name, _: _sentencepiece_bytes(name))

    def encode(self, text: str, add_special: bool) -> list[int]:
        ids: list[int] = []
        # Plain text and tokens that are matched whole take turns, with plain text (perhaps empty) at both ends.
        parts = self._splitter.split(text)
        for before, part, after in zip([None, *parts[1::2]], parts[::2], [*parts[1::2], None], strict=True):
            part = part.lstrip() if before in self._strip_after else part
            part = part.rstrip() if after in self._strip_before else part
            model = self._model if self._space.applies_to(part, is_first=before is None) else self._bare
            ids += model.encode(part) + ([] if after is None else [self._whole[after]])
        return self._before + ids + self._after if add_special else ids

    def decode(self, ids: list[int]) -> str:
        text = b"".join(self.pieces[token] for token in ids).decode(errors="replace")
        return text.removeprefix(" ") if self._adds_space and self._space.at_start else text


class MarianCodec:
    """Only a source has special tokens added, so `add_special` also chooses the language that text is split as."""

    def __init__(self, paths: Mapping[str, Path], config: Mapping[str, Any]) -> None:
        from sentencepiece import SentencePieceProcessor

        if config.get("separate_vocabs"):
            raise PlaygroundError(
                "This Marian model has a vocabulary for each language (separate_vocabs). Use one that shares them."
            )
        source, target, vocab = (paths[name] for name in MARIAN_FILES)
        check_real_file(source)
        check_real_file(target)
        self._source, self._target = (
            SentencePieceProcessor(model_proto=path.read_bytes()) for path in (source, target)
        )
        self.ids: Mapping[str, int] = read_json(vocab)
        self._end, self._unknown = self.ids[_END], self.ids[_UNKNOWN]
        self.special = frozenset(self.ids[name] for name in (_END, _UNKNOWN, _PADDING) if name in self.ids)

    @lazy
    def pieces(self) -> list[bytes]:
        return pieces_by_id(self.ids, lambda name, _: name.replace(SPACE, " ").encode())

    def encode(self, text: str, add_special: bool) -> list[int]:
        model = self._source if add_special else self._target
        names: list[str] = []
        for place, part in enumerate(_MARIAN_WHOLE.split(text)):
            names += [part] if place % 2 else model.encode(part, out_type=str)
        return [self.ids.get(name, self._unknown) for name in names] + ([self._end] if add_special else [])

    def decode(self, ids: list[int]) -> str:
        return b"".join(self.pieces[token] for token in ids).decode().removeprefix(" ")


class IdsCodec:
    """For a model with no tokenizer: the text is the ids, written out."""

    special: frozenset[int] = frozenset()

    def __init__(self, size: int) -> None:
        self.ids = {str(token): token for token in range(size)}
        self.pieces = [f" {token}".encode() for token in range(size)]

    def encode(self, text: str, add_special: bool) -> list[int]:
        words = re.findall(r"[^\s,\[\]]+", text)
        if wrong := next((word for word in words if word not in self.ids), None):
            raise PlaygroundError(
                f"This model has no tokenizer, so a prompt is token ids from 0 to {len(self.ids) - 1}, such as "
                f'"1 2 3", and {wrong[:40]!r} is not one. To use text, give it a tokenizer with --tokenizer.'
            )
        return [self.ids[word] for word in words]

    def decode(self, ids: list[int]) -> str:
        return " ".join(map(str, ids))


def pieces_by_id(ids: Mapping[str, int], piece_of: Callable[[str, int], bytes]) -> list[bytes]:
    """An id that no token has gets no bytes."""
    pieces = [b""] * (max(ids.values()) + 1)
    for name, token in ids.items():
        pieces[token] = piece_of(name, token)
    return pieces


def _steps(decoder: Mapping[str, Any] | None) -> Iterator[Mapping[str, Any]]:
    if decoder:
        yield decoder
        for inner in decoder.get("decoders", ()):
            yield from _steps(inner)


def _piece_reader(steps: list[Mapping[str, Any]]) -> Callable[[str], bytes]:
    """How a token's name in the vocabulary spells its bytes, going by the tokenizer's decoder."""
    kinds = {step["type"]: step for step in steps}
    if "ByteLevel" in kinds:
        return _byte_level_reader()
    if "WordPiece" in kinds:
        prefix = kinds["WordPiece"]["prefix"]
        return lambda name: (name.removeprefix(prefix) if name.startswith(prefix) else f" {name}").encode()
    if "BPEDecoder" in kinds:
        return lambda name: name.replace(kinds["BPEDecoder"]["suffix"], " ").encode()
    # With no decoder at all, the library joins tokens with spaces.
    return _sentencepiece_bytes if steps else lambda name: f" {name}".encode()


def _byte_level_reader() -> Callable[[str], bytes]:
    """A name with a character from outside the alphabet stands for its own text."""
    to_latin_1 = dict.fromkeys(range(256), 0xFFFD) | {ord(letter): byte for letter, byte in _byte_alphabet().items()}

    def read(name: str) -> bytes:
        try:
            return name.translate(to_latin_1).encode("latin-1")
        except UnicodeEncodeError:
            return name.encode()

    return read


def _byte_alphabet() -> dict[str, int]:
    """GPT-2 writes printable bytes as themselves, and the others as the characters from U+0100 on."""
    printable = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    others = [byte for byte in range(256) if byte not in printable]
    return {chr(byte): byte for byte in printable} | {chr(256 + index): byte for index, byte in enumerate(others)}


def _sentencepiece_bytes(name: str) -> bytes:
    byte = _BYTE_TOKEN.fullmatch(name)
    return bytes.fromhex(byte[1]) if byte else name.replace("▁", " ").encode()
