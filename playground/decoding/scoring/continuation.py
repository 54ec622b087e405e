"""The tokens of a text that follows other tokens. The two cannot be encoded apart: "is " and "Paris" give "·Paris"."""

from collections.abc import Sequence
from typing import NamedTuple

from playground.decoding.prompt import PromptInput, check_characters, prepare_prompt
from playground.models import Model, TemplateOptions, Tokenizer, conversation_of
from playground.models.readers import common_length

#: How many tokens are encoded again with the text that follows them. No word is split into more.
_WINDOW = 64
#: Text that a continuation is unlikely to merge with. After one, a tokenizer adds no space of its own.
_SEPARATORS = ("\n", "0", "§")


class Continuation(NamedTuple):
    #: How many of the earlier tokens stay. Fewer than all, if the last ones merge with the text.
    kept: int
    #: The tokens after those.
    ids: list[int]


class PromptEncoder:
    """Encodes a prompt together with each text that may follow it."""

    def __init__(
        self, model: Model, prompt: PromptInput, chat: bool = False, options: TemplateOptions | None = None
    ) -> None:
        prepared = prepare_prompt(model, prompt, chat, options)
        #: It is bound to the prompt, if that is its source. No text of the decoder's comes before a continuation then.
        self.model, prompt = prepared.bind(model), "" if model.needs_source else prompt
        self.ids, self.notes = list(prepared.ids), prepared.notes
        conversation = conversation_of(prompt, chat, options)
        text = model.tokenizer.template.render(conversation) if conversation else prompt
        #: None if the prompt was given as ids.
        self._text = text if isinstance(text, str) else None
        #: The special tokens that come before the text's own.
        self._start: list[int] = []
        if self._text is not None:
            own = model.tokenizer.encode_text(self._text, add_special=False)
            places = (place for place in range(len(self.ids)) if self.ids[place : place + len(own)] == own)
            self._start = self.ids[: next(places, 0)] if own else self.ids
            self.ids = self._start + own

    def followed_by(self, text: str) -> list[int]:
        check_characters(self.model, len(text))
        if self._text is not None:
            return self._start + self.model.tokenizer.encode_text(self._text + text, add_special=False)
        kept, ids = continue_ids(self.model.tokenizer, self.ids, text)
        return self.ids[:kept] + ids


def continue_ids(tokenizer: Tokenizer, ids: Sequence[int], text: str, keep: int = 1) -> Continuation:
    """The tokens that write `text` after `ids`, of which the first `keep` always stay.

    `ids` need not be what the tokenizer would make of their own text, and sampled tokens often are not.
    """
    pieces = [tokenizer.piece(token) for token in ids[-_WINDOW:]]
    before, joined = _with_and_without(tokenizer, b"".join(pieces).decode(errors="replace"), text)
    shared = common_length(before, joined)
    merged = b"".join(map(tokenizer.piece, before[shared:]))
    for count in range(min(len(pieces), len(ids) - keep) + 1):
        if b"".join(pieces[len(pieces) - count :]) == merged:
            return Continuation(len(ids) - count, joined[shared:])
    for separator in _SEPARATORS:
        before, joined = _with_and_without(tokenizer, separator, text)
        if joined[: len(before)] == before:
            return Continuation(len(ids), joined[len(before) :])
    return Continuation(len(ids), tokenizer.encode_text(text, add_special=False))


def _with_and_without(tokenizer: Tokenizer, start: str, text: str) -> tuple[list[int], list[int]]:
    tokenizer.encode_text(text, add_special=False)  # Alone first, so that a bad character is counted from its start.
    return tokenizer.encode_text(start, add_special=False), tokenizer.encode_text(start + text, add_special=False)
