"""Marian's tokenizer: a SentencePiece model for each language, and one vocabulary that numbers the pieces of both."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from playground.convert.files import check_real_file, read_json
from playground.convert.tokenizer_json import SPACE
from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.models.tokenization.codecs import pieces_by_id

MARIAN_FILES = ("source.spm", "target.spm", "vocab.json")
_END, _UNKNOWN, _PADDING = "</s>", "<unk>", "<pad>"
# Matched whole: the special tokens, and a target language such as >>fra<< at the start.
_WHOLE = re.compile(f"({_END}|{_UNKNOWN}|{_PADDING}|^>>.*?<<)")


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
        for place, part in enumerate(_WHOLE.split(text)):
            names += [part] if place % 2 else model.encode(part, out_type=str)
        return [self.ids.get(name, self._unknown) for name in names] + ([self._end] if add_special else [])

    def decode(self, ids: list[int]) -> str:
        return b"".join(self.pieces[token] for token in ids).decode().removeprefix(" ")
