"""Comparing two models: on a prompt, after their samplers, or on a long text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from playground.decoding.detokenize import detokenize
from playground.decoding.notes import idle_settings
from playground.decoding.prompt import PromptInput
from playground.decoding.step import DecodeStep, decode_step, finish_at
from playground.diagnosis.compare.comparison import Comparison
from playground.diagnosis.compare.copies import compare_copies
from playground.diagnosis.compare.difference import ComparedPosition, Scores
from playground.diagnosis.compare.gates import WORST
from playground.diagnosis.compare.prompt import encoding_differences, tokenizing_model
from playground.diagnosis.compare.report import ComparisonReport, WrittenText
from playground.diagnosis.compare.sides import SAME_MODEL, ModelSide, with_cache
from playground.errors import PlaygroundError
from playground.medium import worded
from playground.models import NoCandidatesError, Tokenizer
from playground.sampling import Settings
from playground.sampling.distribution import Distribution
from playground.sampling.formatting import plural
from playground.sampling.values import Number

DEFAULT_WINDOW = 512
_SMALLEST_WINDOW = 4


class ModelComparison(Comparison[ModelSide]):
    """Both read the prompt, and then `new_tokens` of A's top tokens."""

    def __init__(self, a: ModelSide, b: ModelSide, prompt: PromptInput | None, new_tokens: int = 0, **how: Any) -> None:
        Number(0, 10_000_000, whole=True).check("max_new_tokens", new_tokens)
        super().__init__(a, b, prompt, **how)
        self._context = min(model.context_length for model in self._models)
        self.positions = self._plan(new_tokens)
        if a.model is b.model and a.reader is b.reader and not (a.settings or b.settings):
            self._notes.append(SAME_MODEL)
        if a.reader is with_cache and self.positions.stop == 1:
            self._doubts.append(
                "A text of one token never reads the KV cache. Give a longer prompt, or ask for new tokens."
            )

    def _plan(self, new_tokens: int) -> range:
        length = len(self._given)
        if not length:
            advice = "Give a prompt, a file of them as --prompts, or a long text as --text-file."
            raise PlaygroundError(f"Two models are compared on a text. {worded(advice, 'Type a prompt.')}")
        self._check_text(self._given)
        if length + new_tokens > self._context:
            new_tokens = self._context - length
            self._notes.append(
                f"The context holds {self._context:,} tokens, so at most {new_tokens:,} new ones follow."
            )
        for model in self._models:
            if not model.can("whole_vocabulary") and length > 1:
                try:
                    model.distribution(self._given[:1])
                except NoCandidatesError:  # A server that takes text cannot be asked what follows the start token.
                    return range(1, length + new_tokens)
        return range(length + new_tokens)

    def _compare(self, index: int, a: Scores, b: Scores) -> ComparedPosition:
        for letter, scores in (("A", a), ("B", b)):
            if isinstance(scores, Distribution) and scores.unlisted is None:
                raise PlaygroundError(f"{letter}, at position {index}: {scores.caveat} Compare a shorter text.")
        return super()._compare(index, a, b)

    def _go_on(self, at: ComparedPosition) -> bool:
        top = next((pair.token for pair in at.pairs if pair.token < self._width), 0)
        token = at.drawn[0] if at.drawn else top
        if self._has_ended(self._sides[0], [*self._ids, token]):
            return False
        self._ids.append(token)
        return True

    def _has_ended(self, side: ModelSide, ids: Sequence[int]) -> bool:
        # A full context still has logits at its last position.
        return finish_at(side.model, side.settings or Settings(), ids, self._prompt_length) not in (None, "context")

    def _untested(self) -> Iterator[str]:
        if len(self._ids) == len(self._given) and self._sides[0].reader is not with_cache:
            yield "decoding one token at a time through the KV caches (ask for new tokens)"
        yield from super()._untested()

    def report(self) -> ComparisonReport:
        report, (a, b) = super().report(), self._sides
        if a.settings:  # It is then the samplers that differ.
            return report
        differ, found = compare_copies(a.model, b.model, bool(report.differing))
        return replace(report, copies_differ=differ, observations=[*found, *report.observations])


class SamplerComparison(ModelComparison):
    """The distributions after each side's settings, at the `new_tokens` that A draws."""

    def __init__(
        self, a: ModelSide, b: ModelSide, prompt: PromptInput | None, new_tokens: int, seed: int = 0, **how: Any
    ) -> None:
        super().__init__(a, b, prompt, new_tokens, **how)
        self._sides = [self._seeded(letter, side, seed) for letter, side in zip("AB", self._sides, strict=True)]
        self._normalised = None

    def _plan(self, new_tokens: int) -> range:
        for model in self._models:
            model.require("whole_vocabulary")
        positions = range(len(self._given) - 1, super()._plan(new_tokens).stop - 1)
        if not positions:
            raise PlaygroundError("Samplers act on new tokens. Ask for at least one, after a prompt that leaves room.")
        return positions

    def _seeded(self, letter: str, side: ModelSide, seed: int) -> ModelSide:
        settings = side.settings or Settings()
        if settings.strategy not in ("sample", "greedy"):
            raise PlaygroundError(
                f"The strategy {settings.strategy!r} has no one distribution at a position. Compare sample or greedy."
            )
        if settings.seed not in (None, seed):
            raise PlaygroundError(f"Both samplers draw with the seed {seed}. Take the seed out of {letter}'s settings.")
        self._notes += [f"{letter}: {note}" for note in idle_settings(settings, bool(side.model.eos_ids))]
        return replace(side, settings=settings.replace(seed=seed))

    def _compare(self, index: int, a: Scores, b: Scores) -> ComparedPosition:
        mine, theirs = self._sample(self._sides[0], a, self._ids), self._sample(self._sides[1], b, self._ids)
        at = super()._compare(index, mine.outcome.logits[: self._width], theirs.outcome.logits[: self._width])
        caveats = mine.outcome.estimate_reason, theirs.outcome.estimate_reason
        return replace(at, caveats=caveats, drawn=(mine.token, theirs.token))

    def _sample(self, side: ModelSide, scores: Scores, ids: Sequence[int]) -> DecodeStep:
        # A server's own answer knows which settings it can only estimate.
        raw = scores if isinstance(scores, Distribution) else scores[: self._width]
        return decode_step(side.sampler, raw, ids, self._prompt_length)

    def report(self) -> ComparisonReport:
        return replace(super().report(), written=[self._own_text(0), self._own_text(1)])

    def _own_text(self, place: int) -> WrittenText:
        """What one sampler writes. Its recorded draws hold until one differs from A's; after that it runs alone."""
        side, ids = self._sides[place], list(self._given)
        for drawn in (at.drawn for at in self._compared if at.drawn):
            ids.append(drawn[place])
            if drawn[place] != drawn[0] or self._has_ended(side, ids):
                break
        later = side.scores(ids, len(ids) - 1)
        while len(ids) <= self.positions.stop and not self._has_ended(side, ids):
            ids.append(self._sample(side, next(later), ids).token)
        shown = ids[:-1] if ids[-1] in side.model.eos_ids else ids
        text = detokenize(side.model.decode, shown, self._prompt_length).completion
        return {"token_ids": ids[self._prompt_length :], "text": text}


class WindowedComparison(ModelComparison):
    """A long text, by the method of llama.cpp's llama-perplexity.

    The text is cut into windows that are each read from an empty KV cache. Only a window's second half is scored, so
    that every scored token has at least half a window of context.
    """

    def __init__(
        self, a: ModelSide, b: ModelSide, text: str, window: int | None, most: int | None, tokenizer: Tokenizer | None
    ) -> None:
        self._text, self._window, self._most = text, window, most
        super().__init__(a, b, None, tokenizer=tokenizer)

    def _plan(self, new_tokens: int) -> range:
        if self._window is not None:
            Number(_SMALLEST_WINDOW, self._context, whole=True).check("window", self._window)
        if self._most is not None:
            Number(1, 10**9, whole=True).check("max_windows", self._most)
        self._all_ids = ids = tokenizing_model(self._models).encode(self._text)
        if len(ids) < _SMALLEST_WINDOW:
            raise PlaygroundError(f"The text has only {plural(len(ids), 'token')}. Give a longer one.")
        size = min(self._window or DEFAULT_WINDOW, self._context, len(ids))
        self._offsets = range(0, len(ids) - size + 1, size)[: self._most]
        self._prompt = replace(self._prompt, faults=encoding_differences(self._models, self._text))
        unread = len(ids) - len(self._offsets) * size
        self._notes.append(
            f"The text has {len(ids):,} tokens. It is read in {plural(len(self._offsets), 'window')} of {size:,}, and "
            "the second half of each is scored."
            + (f" The last {plural(unread, 'token')} went unread." if unread else "")
        )
        return range(size // 2, size - 1)

    def __iter__(self) -> Iterator[float]:
        """Candidates are kept only for the worst positions, so the text may be of any length."""
        ids, size, compared = self._all_ids, self._offsets.step, self._compared
        # If the tokenizer begins every text with a start token, that token replaces the first of each window.
        start = ids[:1] if ids[0] == tokenizing_model(self._models).bos_id else []
        worst: list[int] = []
        for offset in self._offsets:
            self._given = (*start, *ids[offset + len(start) : offset + size])
            self._check_text(self._given)
            for at in self._run():
                compared.append(replace(at, index=offset + at.index))
                worst = sorted([*worst, len(compared) - 1], key=lambda place: compared[place].severity, reverse=True)
                if len(worst) > WORST:
                    compared[worst[-1]] = replace(compared[worst[-1]], pairs=())
                    worst.pop()
                yield len(compared) / (len(self._offsets) * len(self.positions))

    def report(self) -> ComparisonReport:
        ids = self._all_ids
        return replace(super().report(), ids=ids, prompt_length=len(ids), window=self._offsets.step)
