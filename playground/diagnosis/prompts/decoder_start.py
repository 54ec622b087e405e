"""Whether an encoder-decoder's text begins with the start token and the forced tokens of its config."""

import re
from collections.abc import Sequence
from itertools import dropwhile

from playground.diagnosis.prompts.difference import difference
from playground.diagnosis.prompts.report import PromptReport
from playground.diagnosis.report import Finding, listed
from playground.diagnosis.token_text import labelled
from playground.lessons.pitfalls.bugs.encoder_decoder import WRONG_START_TOKEN
from playground.models import Tokenizer

#: In the order that Whisper was trained on: the start, the language, the task, and whether to leave out timestamps.
WHISPER_SLOTS = {
    "start token": re.compile(r"<\|startoftranscript\|>"),
    "language": re.compile(r"<\|[a-z]{2,3}\|>"),
    "task": re.compile(r"<\|(transcribe|translate)\|>"),
    "<|notimestamps|>": re.compile(r"<\|notimestamps\|>"),
}
_TIMESTAMP = re.compile(r"<\|\d+\.\d+\|>")
#: The one slot of Whisper's that may be left out, to have timestamps.
_OPTIONAL = len(WHISPER_SLOTS) - 1


def is_for_decoder(tokenizer: Tokenizer, ids: Sequence[int]) -> bool:
    """Whether these ids cannot be a source's: they hold no text, or the source is speech."""
    if not tokenizer.decoder_start:
        return False
    is_speech = whisper_slot(tokenizer, tokenizer.decoder_start[0][0]) == 0
    return is_speech or all(map(tokenizer.is_special, ids)) or is_within_start(tokenizer, ids)


def is_within_start(tokenizer: Tokenizer, ids: Sequence[int]) -> bool:
    """Whether a right loop may force all of these ids."""
    text = _without_earlier_text(tokenizer, ids)
    return len(text) <= len(tokenizer.decoder_start) and _first_misfit(tokenizer, text) is None


def check_decoder_ids(tokenizer: Tokenizer, ids: list[int], prompt: str | None) -> PromptReport:
    """Their start, and then any text, which should spell `prompt` if that is given."""
    fault, doubts = start_fault(tokenizer, ids, len(ids)), []
    if not fault and len(_without_earlier_text(tokenizer, ids)) < len(_needed(tokenizer)):
        doubts.append("The ids stop before the tokens that the model's config forces, so the model must choose those.")
    expected = with_right_start(tokenizer, ids) if fault or doubts else _with_right_text(tokenizer, ids, prompt)
    if prompt is not None and expected != ids and not doubts:
        fault = fault or difference(tokenizer, ids, expected)
    return PromptReport(
        bugs=[fault] if fault else [],
        doubts=doubts,
        notes=["The ids were read as the decoder's."],
        ids=ids,
        expected=expected,
        tokenizer=tokenizer,
        source="the model's config",
    )


def _with_right_text(tokenizer: Tokenizer, ids: list[int], prompt: str | None) -> list[int]:
    """For ids that start rightly. Their text may be closed by the end token."""
    text = _without_earlier_text(tokenizer, ids)
    forced = sum(_fits(tokenizer, *pair) for pair in zip(text, tokenizer.decoder_start, strict=False))
    rest = text[forced:]
    spelt = tokenizer.encode_text(tokenizer.decode(rest, skip_special=True) if prompt is None else prompt, False)
    words = list(dropwhile(tokenizer.is_special, spelt))
    if forced > _OPTIONAL:
        words = [token for token in words if not _TIMESTAMP.fullmatch(tokenizer.text(token))]
    end = rest[-1:] if words and rest[-1:] == [tokenizer.eos_id] != words[-1:] else []
    return ids[: len(ids) - len(rest)] + words + end


def with_right_start(tokenizer: Tokenizer, ids: Sequence[int]) -> list[int]:
    """A language or task that the ids hold is kept."""
    text = _without_earlier_text(tokenizer, ids)
    words = list(dropwhile(lambda token: tokenizer.is_special(token) or (token,) in tokenizer.decoder_start, text))
    own = text[: len(text) - len(words)]
    start = [
        next((token for token in own if _fits(tokenizer, token, allowed)), min(allowed))
        for allowed in tokenizer.decoder_start
    ]
    return [*ids[: len(ids) - len(text)], *start, *words]


def start_fault(tokenizer: Tokenizer, ids: Sequence[int], given: int = 0) -> Finding | None:
    """The ids are judged as far as they go. The first `given` are known to be the loop's own, and not the model's."""
    text = _without_earlier_text(tokenizer, ids)
    place = _first_misfit(tokenizer, text)
    if place is None:
        return None
    allowed, found = tokenizer.decoder_start[place], labelled(tokenizer, text[place])
    slot = whisper_slot(tokenizer, allowed[0])
    wanted = f"a {list(WHISPER_SLOTS)[slot]}" if slot else labelled(tokenizer, allowed[0])
    if place:
        cause = f"After {labelled(tokenizer, text[place - 1])} the model's config forces {wanted}, not {found}."
    else:
        cause = f"The decoder starts with {found}, and the model's config starts it with {wanted}."
    own = text[: max(given, place + 1)]
    right = with_right_start(tokenizer, own)[: len(tokenizer.decoder_start)]
    fed, expected = (listed([tokenizer.label(token) for token in each]) for each in (own[: len(right)], right))
    return Finding.of(WRONG_START_TOKEN.id, cause, fed, expected, fix=f"Begin the decoder's ids with {listed(right)}.")


def _needed(tokenizer: Tokenizer) -> list[tuple[int, ...]]:
    return [allowed for allowed in tokenizer.decoder_start if whisper_slot(tokenizer, allowed[0]) != _OPTIONAL]


def _first_misfit(tokenizer: Tokenizer, ids: Sequence[int]) -> int | None:
    pairs = enumerate(zip(ids, _needed(tokenizer), strict=False))
    return next((place for place, (token, allowed) in pairs if not _fits(tokenizer, token, allowed)), None)


def _fits(tokenizer: Tokenizer, token: int, allowed: Sequence[int]) -> bool:
    """A loop may choose another language or task than the config's."""
    slot = whisper_slot(tokenizer, token)
    return token in allowed or (slot is not None and slot == whisper_slot(tokenizer, allowed[0]))


def _without_earlier_text(tokenizer: Tokenizer, ids: Sequence[int]) -> list[int]:
    """Whisper may be told what was said before, in front of its start token."""
    if ids and tokenizer.text(ids[0]) == "<|startofprev|>":
        return list(dropwhile(lambda token: whisper_slot(tokenizer, token) != 0, ids)) or list(ids)
    return list(ids)


def whisper_slot(tokenizer: Tokenizer, token: int) -> int | None:
    fits = (slot for slot, pattern in enumerate(WHISPER_SLOTS.values()) if pattern.fullmatch(tokenizer.text(token)))
    return next(fits, None)
