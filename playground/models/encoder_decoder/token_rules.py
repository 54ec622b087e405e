"""The tokens that a model's config makes its decoder start with, and those that it forbids or forces later."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from playground.errors import PlaygroundError
from playground.models.encoder_decoder.languages import LANGUAGE_CODES
from playground.sampling import Settings, Stage
from playground.sampling.context import SamplerContext
from playground.sampling.maths import Floats
from playground.sampling.stage import TokenAtStage

_FIRST = "the model's config forbids it as the first new token (begin_suppress_tokens)"
_ALWAYS = "the model's config forbids it (suppress_tokens)"
_BAD_WORD = "the model's config forbids it here (bad_words_ids)"


@dataclass(frozen=True)
class TokenRules:
    #: `decoder_start_token_id`.
    start: int | None
    #: The tokens after it. None stands for Whisper's language, which the model chooses from `languages`.
    forced: tuple[int | None, ...]
    languages: tuple[int, ...]
    suppressed: tuple[int, ...]
    suppressed_first: tuple[int, ...]
    #: The last token of each is forbidden after the others.
    bad_words: tuple[tuple[int, ...], ...]
    #: What the last token that `max_length` leaves room for must be.
    forced_last: tuple[int, ...]
    #: The tokenizer's `clean_up_tokenization_spaces`: text has no space before a full stop, a comma and the like.
    cleans_up_spaces: bool = False

    @classmethod
    def read(cls, options: Mapping[str, Any], vocab_size: int) -> Self:
        """`options` are those of generation_config.json, or else of config.json."""

        def ids(name: str, given: Any = None) -> tuple[int, ...]:
            given = options.get(name) if given is None else given
            tokens = given if isinstance(given, list) else [] if given is None else [given]
            if any(type(token) is not int for token in tokens):
                raise PlaygroundError(f"{name} in the model's config must hold token ids, not {given!r:.100}.")
            return tuple(token for token in tokens if 0 <= token < vocab_size)

        try:
            forced, languages = _forced(options), list((options.get("lang_to_id") or {}).values())
            words = [ids("bad_words_ids", word) for word in options.get("bad_words_ids") or ()]
        except (TypeError, ValueError, LookupError, AttributeError) as error:
            raise PlaygroundError(
                f"The forced or forbidden tokens in the model's config cannot be read: {error!r:.200}."
            ) from None
        start = options.get("decoder_start_token_id")
        start = options.get("bos_token_id") if start is None else start
        for token in (start, *forced):
            if token is not None and not ids("A start token", token):
                raise PlaygroundError(
                    f"The model's config starts its decoder with the id {token}, which it does not have."
                )
        return cls(
            start,
            tuple(forced),
            ids("lang_to_id", languages),
            ids("suppress_tokens"),
            ids("begin_suppress_tokens"),
            tuple(word for word in words if word and not (len(word) == 1 and word[0] in ids("eos_token_id"))),
            ids("forced_eos_token_id"),
        )

    def start_ids(self, logits_after: Callable[[list[int]], Floats]) -> tuple[int, ...]:
        if self.start is None:
            raise PlaygroundError(
                "The model's files do not say which token its decoder starts with. "
                "Put its config.json or generation_config.json, with decoder_start_token_id, beside it."
            )
        ids = [self.start]
        for token in self.forced:
            if token is not None:
                ids.append(token)
            elif len(ids) == 1 and self.languages:
                ids.append(self.languages[int(logits_after(ids)[list(self.languages)].argmax())])
        return tuple(ids)

    def stages(self, settings: Settings) -> list[Stage]:
        stages = []
        if self.suppressed or self.suppressed_first or self.bad_words:
            stages.append(Stage("suppress_tokens", "suppressed tokens", _suppress, self, _why_suppressed))
        if self.forced_last and settings.max_length:
            reason = "the model's config forces end of text at max_length (forced_eos_token_id)"
            stages.append(Stage("forced_eos_token_id", "forced end", _force_last, self, lambda case: reason))
        return stages


def _forced(options: Mapping[str, Any]) -> list[int | None]:
    """As transformers has it: Whisper's `language` and `task` replace any `forced_decoder_ids`."""
    language, task = options.get("language"), options.get("task")
    if language or task:
        name = str(language).strip("<|>").lower()
        token = options["lang_to_id"][f"<|{LANGUAGE_CODES.get(name, name)}|>"] if language else None
        forced = [token, options["task_to_id"][task or "transcribe"]]
    else:
        by_place = dict(options.get("forced_decoder_ids") or [(1, options.get("forced_bos_token_id"))])
        forced = [by_place[place] for place in range(1, len(by_place) + 1)]
    if (last := options.get("no_timestamps_token_id")) not in (None, forced[-1]):
        forced.append(last)
    return forced


def _suppress(logits: Floats, rules: TokenRules, context: SamplerContext) -> Floats:
    history = context.history
    banned = [*rules.suppressed, *(rules.suppressed_first if len(history) == context.prompt_length else ())]
    banned += [last for *start, last in rules.bad_words if history[len(history) - len(start) :].tolist() == start]
    after = logits.copy()
    after[banned] = -np.inf
    return after


def _why_suppressed(case: TokenAtStage) -> str:
    rules: TokenRules = case.value
    if case.token in rules.suppressed:
        return _ALWAYS
    is_first = len(case.context.history) == case.context.prompt_length
    return _FIRST if is_first and case.token in rules.suppressed_first else _BAD_WORD


def _force_last(logits: Floats, rules: TokenRules, context: SamplerContext) -> Floats:
    if len(context.history) + 1 != context.settings.max_length:
        return logits
    after = np.full_like(logits, -np.inf)
    after[list(rules.forced_last)] = 0
    return after
