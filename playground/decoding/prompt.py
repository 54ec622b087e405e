"""Turning a prompt, given as text, messages or ids, into token ids that the model can read."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, cast

from playground.errors import PlaygroundError
from playground.models import Conversation, Messages, Model, TemplateOptions, conversation_of
from playground.models.encoder_decoder.source import EncoderSource
from playground.models.tokenization.tokenizer import MAX_CHARACTERS_PER_TOKEN
from playground.sampling.maths import Floats, Ids

#: What a caller may give as a prompt. The last three are for an encoder-decoder, whose prompt is its source.
PromptInput = str | Messages | Conversation | Sequence[int] | Ids | os.PathLike[str] | Floats | EncoderSource


@dataclass(frozen=True)
class Prompt:
    ids: tuple[int, ...]
    #: What the user should know about how it was read.
    notes: tuple[str, ...] = ()
    #: It ends in the start of a reply, which the model is to go on with.
    starts_reply: bool = False
    #: What an encoder-decoder's encoder reads. The ids are then its decoder's.
    source: EncoderSource | None = None

    def bind(self, model: Model) -> Model:
        """The model that reads `ids`: this one, bound to the prompt's source if it needs one."""
        return model.with_source(self.source) if self.source and not model.source else model


#: `prepare_prompt`, or a server's version of it that also enforces its limits.
Prepare = Callable[[Model, Any], Prompt]


def prepare_prompt(
    model: Model, prompt: PromptInput, chat: bool = False, template_options: TemplateOptions | None = None
) -> Prompt:
    """Text, messages or ids as a prompt that the model can read. An empty one becomes the start token.

    For an encoder-decoder that has no source yet, the prompt is the source: run `prepared.bind(model)`.
    """
    if model.needs_source:
        if conversation_of(prompt, chat, template_options):
            model.require("chat")
        model, prompt = model.with_source(prompt), ""
    notes: list[str] = []
    if conversation := conversation_of(prompt, chat, template_options):
        check_characters(model, conversation.characters)
        ids = tuple(model.encode(conversation))
        if model.tokenizer.has_chat_template:
            notes = model.tokenizer.template.notes(conversation)
    elif isinstance(prompt, str):
        check_characters(model, len(prompt))
        ids = tuple(model.encode(prompt)) if prompt else ()
    else:
        ids = checked_ids(model, cast(Sequence[int], prompt))
    if not ids and model.source:
        ids = model.start_ids
    if not ids:
        start = model.bos_id if model.bos_id is not None else next(iter(model.eos_ids), None)
        if start is None:
            raise PlaygroundError(f"The prompt is empty, and {model.name} names no start token. Give it some text.")
        return Prompt((start,), (f"The prompt is empty, so the start token {model.tokenizer.label(start)} is used.",))
    if len(ids) > model.context_length:
        raise _too_long(model, f"{len(ids):,} tokens")
    return Prompt(ids, tuple(notes), bool(conversation and conversation.continues_reply), model.source)


def check_characters(model: Model, count: int) -> None:
    if count > model.context_length * MAX_CHARACTERS_PER_TOKEN:
        raise _too_long(model, f"{count:,} characters")


def _too_long(model: Model, size: str) -> PlaygroundError:
    message = (
        f"The prompt has {size}, but {model.name} reads at most {model.context_length:,} tokens. Shorten the prompt."
    )
    return PlaygroundError(f"{message} {model.info.limit.note}" if model.info.limit else message)


def checked_ids(model: Model, ids: Sequence[int] | Ids) -> tuple[int, ...]:
    try:
        tokens: tuple[Any, ...] = tuple(ids)
    except TypeError:
        raise PlaygroundError(f"A prompt is text, messages or a list of token ids, not {type(ids).__name__}.") from None
    for token in tokens:
        if type(token) is not int and (isinstance(token, bool) or not isinstance(token, Integral)):
            raise PlaygroundError(
                f"A prompt is text, messages or a flat list of token ids, but this one holds {token!r}."
            )
        if not 0 <= int(token) < model.vocab_size:
            raise PlaygroundError(f"{model.name} has no token {token}: its ids run from 0 to {model.vocab_size - 1}.")
    return tuple(map(int, tokens))
