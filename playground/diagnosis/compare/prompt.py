"""The prompt that both sides read, and whether each would have made the same ids of it."""

from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from playground.decoding.prompt import Prepare
from playground.diagnosis.report import Finding
from playground.errors import PlaygroundError
from playground.models import Conversation, Model, Tokenizer, conversation_of
from playground.models.encoder_decoder.source import EncoderSource
from playground.models.readers import common_characters, common_length

_SHOWN_CHARACTERS, _SHOWN_TOKENS = 60, 4


@dataclass(frozen=True)
class SharedPrompt:
    ids: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    #: How B's chat template or tokenizer departs from A's.
    faults: tuple[Finding, ...] = ()
    #: Whether it should be in the chat template. None if nobody said.
    chat: bool | None = None
    #: None if it was given as ids, which may go on with the tokens that a loop wrote.
    text: str | Conversation | None = None
    #: How many of the last ids are a reply that the conversation has begun.
    begun_reply: int = 0
    #: An encoder-decoder's ids are its decoder's. The first `start_length` are the same for every text.
    start_length: int = 0
    #: The source that came with the request, against which a loop's own is checked.
    source: EncoderSource | None = None
    #: Binds a model to the prompt, if that is its source.
    bind: Callable[[Model], Model] = lambda model: model


def shared_prompt(
    models: Sequence[Model], tokenizer: Tokenizer | None, prompt: Any, chat: bool | None, prepare: Prepare
) -> SharedPrompt:
    """`prompt` is text, messages, ids or None. `tokenizer` encodes it if neither side is a model."""
    prompt = conversation_of(prompt, bool(chat)) or prompt
    is_text = isinstance(prompt, str | Conversation)
    empty = SharedPrompt(chat=isinstance(prompt, Conversation) or chat, text=prompt if is_text else None)
    if prompt is None or (not is_text and isinstance(prompt, Sized) and not len(prompt)):
        return empty
    if models:
        reader = tokenizing_model(models)
        prepared = prepare(reader, prompt)
        faults = encoding_differences(models, prompt) if is_text else ()
        begun = _begun_reply(reader, prompt, prepared.ids) if prepared.starts_reply else 0
        shared = replace(empty, ids=prepared.ids, notes=prepared.notes, faults=faults, begun_reply=begun)
        start = prepared.bind(reader).start_ids if prepared.source else ()
        return replace(shared, start_length=common_length(start, prepared.ids), bind=prepared.bind)
    if not is_text and np.asarray(prompt).dtype.kind in "iu":
        return replace(empty, ids=tuple(np.ravel(prompt).tolist()))
    if tokenizer:
        return replace(empty, ids=tuple(tokenizer.encode(prompt)))
    return SharedPrompt(notes=("The prompt has no effect on two files without a tokenizer.",))


def tokenizing_model(models: Sequence[Model]) -> Model:
    """The model whose tokenizer encodes the prompt: the first that has a tokenizer at all."""
    return next((model for model in models if not model.tokenizer.is_ids_only), models[0])


def encoding_differences(models: Sequence[Model], prompt: str | Conversation) -> tuple[Finding, ...]:
    """Both sides are fed A's ids, so their logits cannot show that B, in use, would read something else."""
    tokenizers = [model.tokenizer for model in models if not model.tokenizer.is_ids_only]
    if len(tokenizers) < 2 or tokenizers[0] is tokenizers[1]:
        return ()
    if isinstance(prompt, str):
        return tuple(_other_tokens(tokenizers, prompt, add_special=True))
    mine = tokenizers[0].template.render(prompt)
    try:
        theirs = tokenizers[1].template.render(prompt)
    except PlaygroundError as error:
        return (Finding(f"B cannot apply a chat template to this prompt, and reads A's text here. {error}"),)
    found = tuple(_other_tokens(tokenizers, mine, add_special=False))
    if mine == theirs:
        return found
    place = common_characters(mine, theirs)
    a, b = (text[place : place + _SHOWN_CHARACTERS] for text in (mine, theirs))
    seen = f"The chat templates differ from character {place:,} on: A writes {a!r} and B writes {b!r}."
    return Finding(f"{seen} Both read A's text here.", symptom=seen), *found


def _other_tokens(tokenizers: Sequence[Tokenizer], text: str, add_special: bool) -> Iterator[Finding]:
    encoded = [tokenizer.encode_text(text, add_special) for tokenizer in tokenizers]
    if encoded[0] != encoded[1]:
        place = common_length(*encoded)
        a, b = (
            " ".join(f"“{tokenizer.label(token)}”" for token in ids[place : place + _SHOWN_TOKENS]) or "no more"
            for tokenizer, ids in zip(tokenizers, encoded, strict=True)
        )
        seen = f"The tokenisation differs from token {place:,} on: A's tokenizer gives {a} and B's gives {b}."
        yield Finding(f"{seen} Both read A's ids here.", symptom=seen)


def _begun_reply(model: Model, conversation: Conversation, ids: Sequence[int]) -> int:
    if len(conversation.messages) == 1:
        return 0
    return len(ids) - common_length(model.encode(replace(conversation, messages=conversation.messages[:-1])), ids)
