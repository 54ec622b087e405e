"""The tokens that a model's config makes its decoder start with, and those that it forbids or forces later."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from playground.errors import PlaygroundError
from playground.models.encoder_decoder.languages import LANGUAGE_CODES
from playground.sampling import Settings, Stage
from playground.sampling.maths import Floats
from playground.sampling.stage import SamplerContext, TokenAtStage


@dataclass(frozen=True)
class TokenRules:
    #: `decoder_start_token_id`.
    start: int | None
    #: For each place after it, the tokens that may stand there: one, or Whisper's languages for it to choose from.
    forced: tuple[tuple[int, ...], ...]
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
        choices = (ids("lang_to_id", languages) if token is None else (token,) for token in forced)
        return cls(
            start,
            tuple(filter(None, choices)),
            ids("suppress_tokens"),
            ids("begin_suppress_tokens"),
            tuple(word for word in words if word and not (len(word) == 1 and word[0] in ids("eos_token_id"))),
            ids("forced_eos_token_id"),
        )

    @property
    def places(self) -> tuple[tuple[int, ...], ...]:
        """For each of a text's first places, the tokens that may stand there."""
        return () if self.start is None else ((self.start,), *self.forced)

    def start_ids(self, logits_after: Callable[[list[int]], Floats]) -> tuple[int, ...]:
        if self.start is None:
            raise PlaygroundError(
                "The model's files do not say which token its decoder starts with. "
                "Put its config.json or generation_config.json, with decoder_start_token_id, beside it."
            )
        ids = [self.start]
        for allowed in self.forced:
            ids.append(allowed[int(logits_after(ids)[list(allowed)].argmax()) if len(allowed) > 1 else 0])
        return tuple(ids)

    def stages(self, settings: Settings) -> list[Stage]:
        rules = (self.forced, self.suppressed, self.suppressed_first, self.bad_words)
        applies = any(rules) or (self.forced_last and settings.max_length)
        return [Stage("suppress_tokens", "suppressed tokens", _apply, self, _reason)] if applies else []

    def forced_after(self, context: SamplerContext) -> tuple[int, ...]:
        """The only tokens that may come next, or none if the model is free to choose."""
        history = context.history
        if 0 < len(history) <= len(self.forced) and history[0] == self.start:
            return self.forced[len(history) - 1]
        return self.forced_last if len(history) + 1 == context.settings.max_length else ()

    def forbidden_after(self, context: SamplerContext) -> dict[str, tuple[int, ...]]:
        """By the config's name for each rule."""
        history = context.history
        is_first = len(history) == max(context.prompt_length, 1 + len(self.forced))
        words = (last for *start, last in self.bad_words if history[len(history) - len(start) :].tolist() == start)
        return {
            "suppress_tokens": self.suppressed,
            "begin_suppress_tokens": self.suppressed_first if is_first else (),
            "bad_words_ids": tuple(words),
        }


def generation_options(files: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """As in transformers, generation_config.json replaces config.json, which still gives the start if it does not."""
    config = files.get("config.json", {})
    starts = {name: config.get(name) for name in ("decoder_start_token_id", "forced_decoder_ids")}
    own = files.get("generation_config.json", config)
    return starts | {name: value for name, value in own.items() if value is not None}


def _forced(options: Mapping[str, Any]) -> list[int | None]:
    """None stands for a language. As in transformers, `language` and `task` replace any `forced_decoder_ids`."""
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


def _apply(logits: Floats, rules: TokenRules, context: SamplerContext) -> Floats:
    if allowed := rules.forced_after(context):
        after = np.full_like(logits, -np.inf)
        # A token that is certain costs a beam nothing.
        after[list(allowed)] = logits[list(allowed)] if len(allowed) > 1 else 0
    else:
        after = logits.copy()
        after[[token for tokens in rules.forbidden_after(context).values() for token in tokens]] = -np.inf
    return after


def _reason(case: TokenAtStage) -> str:
    rules: TokenRules = case.value
    if allowed := rules.forced_after(case.context):
        forced = "a language" if len(allowed) > 1 else "another token" if case.is_cut else "it"
        return f"the model's config forces {forced} here"
    option = next(name for name, tokens in rules.forbidden_after(case.context).items() if case.token in tokens)
    return f"the model's config forbids it here ({option})"
