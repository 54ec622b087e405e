"""Sampled texts as jobs of a batch, and how likely, repetitive and varied they are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from statistics import fmean
from typing import Self

from playground.decoding.batch import BatchLimit, BatchRun, Workload
from playground.decoding.prompt import Prompt
from playground.decoding.step import DecodeStep, StopReason, decode_step, finish_at, new_text
from playground.decoding.strategies.sample import TopLists
from playground.lazy import lazy
from playground.models import Model, NoCandidatesError
from playground.models.readers import Row, Rows, Text
from playground.sampling import Sampler
from playground.sampling.sampler import NoTokenLeftError


@dataclass(frozen=True)
class Sample:
    token_ids: tuple[int, ...] = ()
    #: The random number that drew each token.
    numbers: Sequence[float] = ()
    #: The raw model's log-probability of each token that it gives one for.
    logprobs: Sequence[float] = ()
    finish: StopReason | None = None
    #: Why it could not go on, as when its sampler left no token. The other samples carry on.
    problem: str | None = None
    #: At some step, the model's whole logits might have given another token than a server's answer did.
    is_estimate: bool = False

    @property
    def is_done(self) -> bool:
        return bool(self.finish or self.problem)

    @property
    def is_cut_off(self) -> bool:
        """It ended at a limit on its length."""
        return self.finish in ("max_new_tokens", "max_length", "context")

    def text(self, model: Model, prompt_ids: Sequence[int]) -> str:
        return new_text(model, prompt_ids, self.token_ids, self.finish)


@dataclass(eq=False)
class SampleWriter:
    """Writes the text that `generate` would, a token at each step."""

    model: Model
    prompt_ids: Text
    sampler: Sampler
    max_new_tokens: int
    sample: Sample = Sample()
    #: The next step, if a server's top list has settled it and no row is wanted.
    _listed: DecodeStep | None = None

    @property
    def ids(self) -> Text:
        return self.prompt_ids + self.sample.token_ids

    @property
    def is_done(self) -> bool:
        return self.sample.is_done

    @property
    def steps(self) -> int:
        return len(self.sample.token_ids)

    def text(self, tokens: int | None = None) -> str:
        """Of the new tokens, or of the first so many."""
        is_whole = tokens is None or tokens >= self.steps
        return (self.sample if is_whole else Sample(self.sample.token_ids[:tokens])).text(self.model, self.prompt_ids)

    def wanted(self) -> list[list[Text]]:
        self._listed = self._top_lists.step(self.ids)
        return [[] if self._listed else [self.ids]]

    def advance(self, rows: Sequence[Rows]) -> None:
        self.write(self._listed.outcome.raw if self._listed else rows[0][self.ids])
        self._listed = None

    @lazy
    def _top_lists(self) -> TopLists:
        return TopLists(self.model, self.sampler, len(self.prompt_ids))

    def write(self, row: Row) -> None:
        """Choose the next token from what the model says after `ids`."""
        sample, history, start = self.sample, self.ids, len(self.prompt_ids)
        if isinstance(row, NoCandidatesError):
            if not sample.token_ids:
                raise row
            self.give_up(str(row))
            return
        try:
            step = decode_step(self.sampler, row, history, start)
        except NoTokenLeftError as error:
            self.give_up(str(error))
            return
        outcome, raw = step.outcome, step.outcome.raw
        self.sample = Sample(
            (*sample.token_ids, step.token),
            (*sample.numbers, step.number),
            sample.logprobs if raw.unlisted is None else (*sample.logprobs, raw.logprob(step.token)),
            finish_at(self.model, self.sampler.settings, (*history, step.token), start, self.max_new_tokens),
            is_estimate=sample.is_estimate or not outcome.is_exact or outcome.falls_in_unlisted(step.number),
        )

    def give_up(self, problem: str) -> None:
        self.sample = replace(self.sample, problem=problem)


def sample_many(
    model: Model, prompt_ids: Sequence[int], samplers: Sequence[Sampler], max_new_tokens: int, width: int
) -> Iterator[tuple[Sample, ...]]:
    """Yield all the samples of one prompt after each step. At most `width` of them are written at a time."""
    prompt = Prompt(tuple(prompt_ids))
    writers = [SampleWriter(model, prompt.ids, sampler, max_new_tokens) for sampler in samplers]
    for _ in BatchRun([Workload(model, [prompt])], lambda *_: writers, len(writers), max_new_tokens, BatchLimit(width)):
        yield tuple(writer.sample for writer in writers)


@dataclass(frozen=True)
class SampleMeasures:
    #: A token, under the raw model. It falls as texts ramble, which the next two reward. None if no token has one.
    mean_logprob: float | None
    repetition: float
    #: None unless some prompt has two texts.
    diversity: float | None
    #: The share of the texts that ended at a limit on their length.
    cut_off: float
    #: The model's whole logits might have given other texts than a server's answers did.
    is_estimate: bool

    @classmethod
    def of(cls, by_prompt: Sequence[Sequence[Sample]]) -> Self:
        """Diversity is between the texts of one prompt, and is then averaged over the prompts."""
        samples = [sample for each in by_prompt for sample in each]
        tokens = sum(len(sample.logprobs) for sample in samples)
        varied = [diversity([sample.token_ids for sample in each]) for each in by_prompt]
        known = [value for value in varied if value is not None]
        return cls(
            sum(sum(sample.logprobs) for sample in samples) / tokens if tokens else None,
            fmean(repetition(sample.token_ids) for sample in samples),
            fmean(known) if known else None,
            fmean(sample.is_cut_off for sample in samples),
            any(sample.is_estimate for sample in samples),
        )


def repetition(token_ids: Sequence[int]) -> float:
    """The share of adjacent pairs of tokens that have come before: rep-2 in Su et al. 2022."""
    pairs = list(pairwise(token_ids))
    return 1 - len(set(pairs)) / len(pairs) if pairs else 0.0


def diversity(texts: Sequence[Sequence[int]]) -> float | None:
    """The mean Jaccard distance between two texts' sets of adjacent token pairs. None for fewer than two texts.

    It is 0 if all are the same and 1 if no two share a pair. A text's start counts as a token, so one token is a pair.
    """
    pairs = [set(pairwise([-1, *text])) for text in texts if text]
    return fmean(len(a ^ b) / len(a | b) for a, b in combinations(pairs, 2)) if len(pairs) > 1 else None
