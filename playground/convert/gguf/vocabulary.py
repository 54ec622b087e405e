"""A GGUF file's tokenizer and chat template, as the files that a Hugging Face folder would have."""

import json
from collections.abc import Mapping
from typing import Any

from gguf import TokenType

from playground.convert.files import DOWNLOAD_AGAIN
from playground.convert.gguf.pre_tokenizers import DEFAULT, PRE_TOKENIZERS, PreTokenizer, missing_name
from playground.convert.tokens import SPACE, end_tokens, post_processor, sentencepiece_decoder, split_by
from playground.errors import PlaygroundError

_SPECIAL = (TokenType.CONTROL, TokenType.UNKNOWN)
_USUAL_PADDING = 1024
_UNNAMED = (None, "", "default")
_KEEP_BLANKS_IN_PHI3 = ("<unk>", "<s>", "<|endoftext|>")
_GIVE_THE_ORIGINAL = "Give the original model's repo or folder as --tokenizer."


class GgufVocabulary:
    """It gives the ids of the model's checkpoint, or with `as_served` those that llama.cpp and Ollama give.

    The two differ where a file leaves something out. `rows` is the number of tokens in the model's embedding.
    """

    def __init__(
        self, label: str, metadata: Mapping[str, Any], *, as_served: bool = False, rows: int | None = None
    ) -> None:
        self._label, self._metadata, self._as_served = label, metadata, as_served
        self._architecture = str(metadata.get("general.architecture"))
        # Ollama labels Gemma 4's BPE as SentencePiece, and tells it apart only by the pre-tokenizer's name.
        self._kind = "gemma4" if self._get("pre") == "gemma4" else self._get("model")
        self._tokens: list[str] = self._list("tokens", str)
        self._types: list[int] = self._list("token_type", int, TokenType.NORMAL)
        self._scores: list[float] = self._list("scores", float, 0.0)
        self._drop_padding(rows)
        self._ids = {text: token for token, text in enumerate(self._tokens)}
        self._rules = self._pre_tokenizer() if self._kind == "gpt2" else None
        self._follows_gemma = self._kind == "llama" and self._architecture.startswith("gemma") and not as_served
        if self._follows_gemma and "general.name" not in metadata:  # llama.cpp's converter always writes a name.
            self._restore_user_defined()

    @property
    def problem(self) -> str | None:
        """Why the tokenizer cannot be used."""
        if not self._tokens:
            return f"{self._label} holds no tokenizer. {_GIVE_THE_ORIGINAL}"
        if self._kind not in ("gpt2", "gemma4", "llama"):
            return (
                f"The tokenizer in {self._label} is of the kind {self._kind!r:.40}, and only BPE ('gpt2', 'gemma4') "
                f"and SentencePiece ('llama') can be read. {_GIVE_THE_ORIGINAL}"
            )
        if self._kind != "llama" and not self._get("merges"):
            return f"The tokenizer in {self._label} is BPE, but has no merges. {_GIVE_THE_ORIGINAL}"
        return self.unknown_pre_tokenizer

    @property
    def unknown_pre_tokenizer(self) -> str | None:
        """The problem, if it is that the rule for splitting text into words is not known."""
        if self._kind != "gpt2" or self._rules:
            return None
        cause = (
            "does not name its pre-tokenizer (Ollama writes 'default' when it cannot tell)"
            if self._get("pre") in _UNNAMED
            else f"has the pre-tokenizer {self._get('pre')!r:.60}, which is not known here"
        )
        return f"{self._label} {cause}, so text cannot be split into the model's tokens. {_GIVE_THE_ORIGINAL}"

    def special_id(self, role: str) -> int | None:
        """`role` is "bos", "eos" and so on."""
        default = {"unknown": 0, "bos": 1, "eos": 2}.get(role) if self._kind == "llama" else None
        token = self._get(f"{role}_token_id", default)
        return token if type(token) is int and 0 <= token < len(self._tokens) else None

    def end_ids(self) -> list[int]:
        stated = [*map(self.special_id, ("eos", "eot", "eom")), *self._list("eos_token_ids", int)]
        named = [self._ids[text] for text in end_tokens(self._ids)]
        # To Qwen and Gemma, "</s>" is an HTML tag. llama.cpp mistakes it for an end of text.
        marked = [token for token in named if self._tokens[token] != "</s>" or self._types[token] in _SPECIAL]
        # As in llama.cpp, gpt-oss's "<|end|>" is no end even where the file says so.
        ids = (token for token in stated + marked if token in named or token != self._ids.get("<|end|>"))
        return list(dict.fromkeys(token for token in ids if token is not None))

    def files(self) -> dict[str, bytes]:
        """Each file's name and contents."""
        if self.problem:
            raise PlaygroundError(self.problem)
        roles = {"bos_token": "bos", "eos_token": "eos", "unk_token": "unknown", "pad_token": "padding"}
        ids = {name: self.special_id(role) for name, role in roles.items()}
        config: dict[str, Any] = {name: self._tokens[token] for name, token in ids.items() if token is not None}
        keys = {"default": "tokenizer.chat_template", "tool_use": "tokenizer.chat_template.tool_use"}
        templates = {name: text for name, key in keys.items() if isinstance(text := self._metadata.get(key), str)}
        if templates:
            listed = [{"name": name, "template": text} for name, text in templates.items()]
            config["chat_template"] = listed if "tool_use" in templates else templates["default"]
        if self._kind != "llama":
            files = {"tokenizer.json": json.dumps(self._bpe()).encode()}
            config["tokenizer_class"] = "PreTrainedTokenizerFast"
        else:
            files = {"tokenizer.model": self._sentencepiece()}
            config |= {
                "add_bos_token": bool(self._get("add_bos_token", True)),
                "add_eos_token": bool(self._get("add_eos_token", False)),
                "added_tokens_decoder": {token["id"]: token for token in self._added_tokens()},
            }
        return files | {"tokenizer_config.json": json.dumps(config, indent=1).encode()}

    def _drop_padding(self, rows: int | None) -> None:
        """Converters invent a token for each spare row of the embedding. The model's own tokenizer has none of them.

        Ollama also keeps added tokens that have no row, such as Gemma 3's token for images.
        """
        size = len(self._tokens)
        while rows and size > rows and self._types[size - 1] == TokenType.USER_DEFINED:
            size -= 1
        while size and self._tokens[size - 1] == f"[PAD{size - 1}]":
            size -= 1
        if len(self._tokens) - size <= max(_USUAL_PADDING, size // 10):
            del self._tokens[size:], self._types[size:]

    def _restore_user_defined(self) -> None:
        """Ollama writes tokens such as "<table>" as ordinary ones. SentencePiece puts no learnt token before a byte."""
        for token in range(self._types.index(TokenType.BYTE) if TokenType.BYTE in self._types else 0):
            if self._types[token] == TokenType.NORMAL and self._scores[token] == 0:
                self._types[token] = TokenType.USER_DEFINED

    def _pre_tokenizer(self) -> PreTokenizer | None:
        if self._get("pre") not in _UNNAMED:
            return PRE_TOKENIZERS.get(str(self._get("pre")))
        if name := missing_name(self._architecture, self._list("merges", str), as_served=self._as_served):
            return PRE_TOKENIZERS[name]
        return DEFAULT if self._as_served else None

    def _added_tokens(self) -> list[dict[str, Any]]:
        """The tokens that are matched whole, before the text is split."""
        # No key records that Phi-3's markers swallow the blanks after them. llama.cpp goes by the model's name.
        name = str(self._metadata.get("general.name")).lower()
        strips = "phi-3" in name or "phi3" in name
        ends = set(self.end_ids())
        flags = dict.fromkeys(("single_word", "lstrip", "normalized"), False)
        return [
            {"id": token, "content": text, "special": kind in _SPECIAL or token in ends, **flags}
            | {"rstrip": strips and text not in _KEEP_BLANKS_IN_PHI3}
            for token, (text, kind) in enumerate(zip(self._tokens, self._types, strict=True))
            if (kind in (*_SPECIAL, TokenType.USER_DEFINED) or token in ends) and text and self._ids[text] == token
        ]

    def _bpe(self) -> dict[str, Any]:
        pairs = (merge.split(" ") for merge in self._list("merges", str))
        merges = [pair for pair in pairs if len(pair) == 2 and all(t in self._ids for t in (*pair, "".join(pair)))]
        # Added tokens at the end are kept out of the model's own vocabulary, as in the original tokenizer.json.
        # Otherwise tokenizers 1.0 takes GPT-NeoX's added "  " and its ordinary "ĠĠ" for one token.
        added, size = self._added_tokens(), len(self._tokens)
        added_ids, merged = {token["id"] for token in added}, {text for a, b in merges for text in (a, b, a + b)}
        while size - 1 in added_ids and self._tokens[size - 1] not in merged:
            size -= 1
        vocab = {text: token for token, text in enumerate(self._distinct_tokens()[:size])}
        spec = {"version": "1.0", "added_tokens": added, "normalizer": None, "pre_tokenizer": None}
        model = {"type": "BPE", "vocab": vocab, "merges": merges}
        if self._rules is None:
            # Gemma 4 merges characters over the whole text. It needs its start token, whatever the file says.
            return spec | {
                "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": SPACE},
                "model": model | {"byte_fallback": True},
                "post_processor": self._post_processor(adds_bos=True),
                "decoder": sentencepiece_decoder(strips_space=False),
            }
        byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
        return spec | {
            "normalizer": {"type": "NFC"} if self._get("normalizer.nfc") else None,
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": [*map(split_by, self._rules.patterns), byte_level]},
            "model": model | {"ignore_merges": self._rules.ignore_merges},
            "post_processor": self._post_processor(self._get("add_bos_token", self._rules.adds_bos)),
            "decoder": byte_level,
        }

    def _post_processor(self, adds_bos: bool) -> dict[str, Any] | None:
        bos = self.special_id("bos") if adds_bos else None
        eos = self.special_id("eos") if self._get("add_eos_token") else None
        return post_processor(*({} if token is None else {self._tokens[token]: token} for token in (bos, eos)))

    def _sentencepiece(self) -> bytes:
        from sentencepiece.sentencepiece_model_pb2 import ModelProto

        model = ModelProto()
        unknown = self.special_id("unknown") or 0
        added_around = (self.special_id("bos"), self.special_id("eos"))
        has_bytes = self._types.count(TokenType.BYTE) == 256

        def piece_type(token: int) -> TokenType:
            """SentencePiece numbers the types as GGUF does. It wants one unknown token, and all 256 bytes or none."""
            if token == unknown:
                return TokenType.UNKNOWN
            if self._types[token] == TokenType.BYTE and has_bytes:
                return TokenType.BYTE
            # It adds a start or end of text only if that is a control token.
            is_control = self._types[token] in _SPECIAL or token in added_around
            return TokenType.CONTROL if is_control else TokenType.NORMAL

        for token, text in enumerate(self._distinct_tokens()):
            model.pieces.add(piece=text, score=self._scores[token], type=int(piece_type(token)))
        trainer, normalizer = model.trainer_spec, model.normalizer_spec
        trainer.model_type, trainer.byte_fallback, trainer.unk_piece = trainer.BPE, has_bytes, self._tokens[unknown]
        for role in ("bos", "eos"):
            if (token_id := self.special_id(role)) is not None:
                setattr(trainer, f"{role}_piece", self._tokens[token_id])
        normalizer.name, normalizer.remove_extra_whitespaces = "identity", False
        normalizer.add_dummy_prefix = bool(self._get("add_space_prefix", not self._follows_gemma))
        return model.SerializeToString()

    def _distinct_tokens(self) -> list[str]:
        """Each token needs a text of its own. Of two with the same text, the later is used, as in llama.cpp."""
        return [
            text if text and "\0" not in text and self._ids[text] == token else f"<unused {token}>"
            for token, text in enumerate(self._tokens)
        ]

    def _get(self, key: str, default: Any = None) -> Any:
        return self._metadata.get(f"tokenizer.ggml.{key}", default)

    def _list(self, key: str, kind: type, each: Any = None) -> list[Any]:
        """With `each`, the list has a value for every token, and that is the default."""
        values = self._get(key, [] if each is None else [each] * len(self._tokens))
        is_list = isinstance(values, list) and all(isinstance(value, kind) for value in values[:1])
        if not is_list or (each is not None and len(values) != len(self._tokens)):
            raise PlaygroundError(f"{self._label} has a damaged tokenizer.ggml.{key}. {DOWNLOAD_AGAIN}")
        return list(values)
