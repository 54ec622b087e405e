"""Reading the tokenizer that a user's loop holds."""

from typing import Any

from playground.errors import PlaygroundError
from playground.loading import open_tokenizer
from playground.models import Tokenizer
from playground.models.tokenization.objects import is_from_tokenizers


def as_tokenizer(source: Any, chat: bool | None) -> Tokenizer:
    if chat and is_from_tokenizers(source):
        raise PlaygroundError(
            "A tokenizer from the tokenizers library does not know the chat template. Pass the model's folder instead."
        )
    return open_tokenizer(source)
