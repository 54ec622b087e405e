"""A GGUF file's tokenizer and chat template, as the files that a Hugging Face folder would have."""

import json
from collections.abc import Mapping
from typing import Any

from gguf import TokenType

from playground.convert.files import DOWNLOAD_AGAIN
from playground.convert.gguf.pre_tokenizers import DEFAULT, PRE_TOKENIZERS
from playground.convert.names import WARNINGS_KEY
from playground.convert.tokenizer_json import post_processor, split_by
from playground.errors import PlaygroundError

_SPECIAL = (TokenType.CONTROL, TokenType.UNKNOWN)
# A file has one end-of-text id where generation_config.json has a list, so llama.cpp also knows these by their text.
END_TOKENS = (
    "<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>",
    "<end_of_turn>",
)  # fmt: skip
_USUAL_PADDING = 1024
_KEEP_BLANKS_IN_PHI3 = ("<unk>", "<s>", "<|endoftext|>")
_GIVE_THE_ORIGINAL = "Give the original model's repo or folder as --tokenizer."


class GgufVocabulary:
    """It encodes text as llama.cpp does."""

    def __init__(self, label: str, metadata: Mapping[str, Any]) -> None:
        self._label, self._metadata = label, metadata
        self._kind = self._get("model")
        self._tokens: list[str] = self._list("tokens", str)
        self._types: list[int] = self._list("token_type", int, TokenType.NORMAL)
        self._scores: list[float] = self._list("scores", float, 0.0)
        self._drop_padding()
        self._ids = {text: token for token, text in enumerate(self._tokens)}

    @property
    def problem(self) -> str | None:
        """Why the tokenizer cannot be used."""
        if not self._tokens:
            return f"{self._label} holds no tokenizer. {_GIVE_THE_ORIGINAL}"
        if self._kind not in ("gpt2", "llama"):
            return (
                f"The tokenizer in {self._label} is of the kind {self._kind!r:.40}, and only BPE ('gpt2') and "
                f"SentencePiece ('llama') can be read. {_GIVE_THE_ORIGINAL}"
            )
        if self._kind == "gpt2" and not self._get("merges"):
            return f"The tokenizer in {self._label} is BPE, but has no merges. {_GIVE_THE_ORIGINAL}"
        return None

    def special_id(self, role: str) -> int | None:
        """`role` is "bos", "eos" and so on."""
        default = {"unknown": 0, "bos": 1, "eos": 2}.get(role) if self._kind == "llama" else None
        token = self._get(f"{role}_token_id", default)
        return token if type(token) is int and 0 <= token < len(self._tokens) else None

    def end_ids(self) -> list[int]:
        stated = [*map(self.special_id, ("eos", "eot", "eom")), *self._list("eos_token_ids", int)]
        named = (self._ids[text] for text in END_TOKENS if text in self._ids)
        # To Qwen and Gemma, "</s>" is an HTML tag. llama.cpp mistakes it for an end of text.
        marked = [token for token in named if self._tokens[token] != "</s>" or self._types[token] in _SPECIAL]
        return list(dict.fromkeys(token for token in stated + marked if token is not None))

    def files(self) -> dict[str, bytes]:
        """Each file's name and contents."""
        if self.problem:
            raise PlaygroundError(self.problem)
        roles = {"bos_token": "bos", "eos_token": "eos", "unk_token": "unknown", "pad_token": "padding"}
        ids = {name: self.special_id(role) for name, role in roles.items()}
        config: dict[str, Any] = {name: self._tokens[token] for name, token in ids.items() if token is not None}
        if isinstance(template := self._metadata.get("tokenizer.chat_template"), str):
            config["chat_template"] = template
        if self._kind == "gpt2":
            files = {"tokenizer.json": json.dumps(self._bpe()).encode()}
            config |= {"tokenizer_class": "PreTrainedTokenizerFast", WARNINGS_KEY: self._pre_tokenizer_warnings()}
        else:
            files = {"tokenizer.model": self._sentencepiece()}
            config |= {
                "add_bos_token": bool(self._get("add_bos_token", True)),
                "add_eos_token": bool(self._get("add_eos_token", False)),
                "added_tokens_decoder": {token["id"]: token for token in self._added_tokens()},
            }
        return files | {"tokenizer_config.json": json.dumps(config, indent=1).encode()}

    def _drop_padding(self) -> None:
        """Converters invent a token for each spare row of the embedding. The model's own tokenizer has none of them."""
        size = len(self._tokens)
        while size and self._tokens[size - 1] == f"[PAD{size - 1}]":
            size -= 1
        if len(self._tokens) - size <= max(_USUAL_PADDING, size // 10):
            del self._tokens[size:], self._types[size:]

    def _pre_tokenizer_warnings(self) -> list[str]:
        name = self._get("pre")
        if str(name) in PRE_TOKENIZERS:
            return []
        cause = (
            f"The GGUF file's pre-tokenizer, {name!r:.60}, is not known here."
            if name and name != "default"
            else "The GGUF file does not name its pre-tokenizer (Ollama writes 'default' when it cannot tell)."
        )
        return [
            f"{cause} Text is split by llama.cpp's default rules, so its tokens may differ from those that the model "
            f"was trained on. {_GIVE_THE_ORIGINAL}"
        ]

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
        rules = PRE_TOKENIZERS.get(str(self._get("pre")), DEFAULT)
        byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
        pairs = (merge.split(" ") for merge in self._list("merges", str))
        merges = [pair for pair in pairs if len(pair) == 2 and all(t in self._ids for t in (*pair, "".join(pair)))]
        # Added tokens at the end are kept out of the model's own vocabulary, as in the original tokenizer.json.
        # Otherwise tokenizers 1.0 takes GPT-NeoX's added "  " and its ordinary "ĠĠ" for one token.
        added, size = self._added_tokens(), len(self._tokens)
        added_ids, merged = {token["id"] for token in added}, {text for a, b in merges for text in (a, b, a + b)}
        while size - 1 in added_ids and self._tokens[size - 1] not in merged:
            size -= 1
        vocab = {text: token for token, text in enumerate(self._distinct_tokens()[:size])}
        return {
            "version": "1.0",
            "added_tokens": added,
            "normalizer": None,
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": [*map(split_by, rules.patterns), byte_level]},
            "model": {"type": "BPE", "vocab": vocab, "merges": merges, "ignore_merges": rules.ignore_merges},
            "post_processor": self._post_processor(rules.adds_bos),
            "decoder": byte_level,
        }

    def _post_processor(self, adds_bos: bool) -> dict[str, Any] | None:
        bos = self.special_id("bos") if self._get("add_bos_token", adds_bos) else None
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
        normalizer.add_dummy_prefix = bool(self._get("add_space_prefix", True))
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
