"""What every way of writing text agrees on: how a prompt is read, how a position is sampled, and when to stop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from playground.errors import PlaygroundError
from playground.sampling import CORRECT, Outcome, Parts, Settings, apply
from playground.sampling.distribution import Distribution
from playground.sampling.maths import Floats, Ids

if TYPE_CHECKING:
    from playground.models import Model

Finish = Literal["eos", "stop", "max_length", "context"]

#: Positions in one model call while scoring, and so the most whose full logits are held at once.
CHUNK = 64

# No tokenizer packs this many characters into a token on average, so longer text is refused without encoding it.
_MAX_CHARACTERS_PER_TOKEN = 200


@dataclass(frozen=True)
class Prompt:
    ids: tuple[int, ...]
    #: What the user should know about how it was read.
    notes: tuple[str, ...] = ()


def prepare_prompt(model: "Model", prompt: str | Sequence[int] | Ids, chat: bool = False) -> Prompt:
    """Text or ids as a prompt that the model can read. An empty one becomes the start token."""
    ids = _encoded(model, prompt, chat) if isinstance(prompt, str) else checked_ids(model, prompt)
    if not ids:
        start = model.bos_id if model.bos_id is not None else next(iter(model.eos_ids), None)
        if start is None:
            raise PlaygroundError(f"The prompt is empty, and {model.name} names no start token. Give it some text.")
        return Prompt((start,), (f"The prompt is empty, so the start token {model.tokenizer.label(start)} is used.",))
    if len(ids) > model.context_length:
        raise _too_long(model, f"{len(ids):,} tokens")
    return Prompt(ids)


def _encoded(model: "Model", text: str, chat: bool) -> tuple[int, ...]:
    if len(text) > model.context_length * _MAX_CHARACTERS_PER_TOKEN:
        raise _too_long(model, f"{len(text):,} characters")
    return tuple(model.encode(text, chat=chat)) if text or chat else ()


def _too_long(model: "Model", size: str) -> PlaygroundError:
    return PlaygroundError(
        f"The prompt has {size}, but {model.name} reads at most {model.context_length:,} tokens. Shorten the prompt."
    )


def checked_ids(model: "Model", ids: Sequence[int] | Ids) -> tuple[int, ...]:
    try:
        tokens: tuple[Any, ...] = tuple(ids)
    except TypeError:
        raise PlaygroundError(f"A prompt is text or a list of token ids, not {type(ids).__name__}.") from None
    for token in tokens:
        if type(token) is not int and (isinstance(token, bool) or not isinstance(token, Integral)):
            raise PlaygroundError(f"A prompt is text or a flat list of token ids, but this one holds {token!r}.")
        if not 0 <= int(token) < model.vocab_size:
            raise PlaygroundError(f"{model.name} has no token {token}: its ids run from 0 to {model.vocab_size - 1}.")
    return tuple(map(int, tokens))


def common_length(first: Sequence[int] | Ids, second: Sequence[int] | Ids) -> int:
    """How many tokens two texts share at their start."""
    length = min(len(first), len(second))
    differences = np.flatnonzero(np.not_equal(first[:length], second[:length]))
    return int(differences[0]) if len(differences) else length


def in_blocks(model: "Model", ids: list[int], first: int, size: int = CHUNK) -> Iterator[Floats]:
    """As a decode loop reads: the text that is there many tokens at a time, and each new one through the cache."""
    context = model.start()
    if first:
        context.feed(ids[:first])
    while True:
        yield from context.feed(ids[context.length : context.length + size], all_logits=True).logits[0]


def outcome_at(
    model: "Model",
    logits: Floats | Distribution,
    settings: Settings,
    history: Sequence[int] | Ids,
    prompt_length: int,
    parts: Parts = CORRECT,
) -> Outcome:
    """The sampler chain at one position, with the model's own end-of-text tokens and DRY breakers."""
    breakers = model.tokenizer.containing(settings.dry_sequence_breakers) if settings.dry_multiplier else ()
    return apply(logits, settings, history, prompt_length, eos_ids=model.eos_ids, breaker_ids=breakers, parts=parts)


def finish_at(model: "Model", settings: Settings, history: Sequence[int], prompt_length: int) -> Finish | None:
    """Why no token may follow `history`, or None if one may."""
    written = history[prompt_length:]
    if len(written) and written[-1] in model.eos_ids:
        return "eos"
    if len(written) and settings.stop and _completes_stop(model, settings, history, prompt_length):
        return "stop"
    if settings.max_length and len(history) >= settings.max_length:
        return "max_length"
    return "context" if len(history) >= model.context_length else None


def _completes_stop(model: "Model", settings: Settings, history: Sequence[int], prompt_length: int) -> bool:
    """Whether a stop string lies in the new text and ends inside its last token."""
    stops = [stop.encode(errors="replace") for stop in settings.stop]
    start = max(prompt_length, len(history) - max(map(len, stops)))
    *before, last = (model.tokenizer.piece(int(token)) for token in history[start:])
    earlier = b"".join(before)
    return any(stop in earlier[max(len(earlier) - len(stop) + 1, 0) :] + last for stop in stops)


def describe_finish(finish: Finish, model: "Model", settings: Settings) -> str:
    return {
        "eos": "The model wrote its end-of-text token.",
        "stop": "The text reached a stop string.",
        "max_length": f"The text reached the maximum length of {settings.max_length:,} tokens.",
        "context": f"The text fills the model's context of {model.context_length:,} tokens.",
    }[finish]
