"""Reading the tokenizer that a user's loop holds, from `tokenizers` or transformers."""

import json
import os
from typing import Any

from playground.errors import PlaygroundError
from playground.models import Tokenizer, load_tokenizer
from playground.models.tokenization.chat_template import ChatTemplate
from playground.models.tokenization.codecs import JsonCodec


def as_tokenizer(source: Any, chat: bool | None) -> Tokenizer:
    if isinstance(source, str | os.PathLike):
        return load_tokenizer(source)
    if isinstance(found := getattr(source, "tokenizer", source), Tokenizer):
        return found
    if hasattr(source, "backend_tokenizer"):
        return _from_transformers(source)
    if name := getattr(source, "name_or_path", None):  # One of transformers' slow tokenizers
        return load_tokenizer(name)
    if not hasattr(source, "to_str") and type(source).__name__ != "CompiledTokenizer":
        raise PlaygroundError(
            "The tokenizer must be a folder, a file, a repo id, a loaded model or a Hugging Face tokenizer, not "
            f"{type(source).__name__}."
        )
    if chat:
        raise PlaygroundError(
            "A tokenizer from the tokenizers library does not know the chat template. Pass the model's folder instead."
        )
    codec = _codec(source)
    added = [token for token in codec.encode("a", add_special=True)[:1] if token in codec.special]
    return Tokenizer(codec, bos_id=added[0] if added else None)


def _from_transformers(source: Any) -> Tokenizer:
    """From the object and not its files, since a program may have added tokens or set another template."""
    text = source.chat_template
    named = {role: token for role, token in source.special_tokens_map.items() if isinstance(token, str)}
    template = ChatTemplate(text, named) if text else None
    return Tokenizer(_codec(source.backend_tokenizer), template, source.bos_token_id, source.eos_token_id)


def _codec(tokenizer: Any) -> JsonCodec:
    # A compiled tokenizer gives its JSON only in the state that it offers for pickling.
    return JsonCodec(json.loads(tokenizer.to_str() if hasattr(tokenizer, "to_str") else tokenizer.__reduce__()[1][0]))
