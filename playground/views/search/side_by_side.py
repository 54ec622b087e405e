"""Texts side by side, from several strategies or from many samples, and how likely and how varied they are."""

from collections.abc import Sequence
from itertools import combinations, pairwise
from statistics import fmean

from typing_extensions import TypedDict

from playground.decoding.detokenize import detokenize
from playground.decoding.run_record import RunRecord
from playground.decoding.samples import Sample
from playground.models import Model
from playground.sampling.formatting import marked, number, percent


class TextMeasures(TypedDict):
    text: str
    token_ids: list[int]
    logprob: str
    per_token: str
    repetition: str
    seconds: str


class SampleCell(TypedDict):
    text: str
    token_ids: Sequence[int]
    numbers: Sequence[float]
    #: For each token, under the raw model. None if no token has one.
    logprob: str | None
    #: With the end-of-text token.
    ended: bool
    problem: str | None
    done: bool


class SampleColumn(TypedDict):
    cells: list[SampleCell]
    logprob: str | None
    repetition: str | None
    diversity: str | None


def repetition(token_ids: Sequence[int]) -> float:
    """The share of adjacent pairs of tokens that have come before: rep-2 in Su et al. 2022."""
    pairs = list(pairwise(token_ids))
    return 1 - len(set(pairs)) / len(pairs) if pairs else 0.0


def text_measures(run: RunRecord) -> TextMeasures:
    """The figures are an estimate if the model's whole logits might have given another text."""
    count = len(run.token_ids)
    is_estimate = any(step.estimate_reason or step.fell_in_unlisted for step in run.steps)
    return {
        "text": run.text,
        "token_ids": run.token_ids,
        "logprob": marked(number(run.logprob), is_estimate),
        "per_token": marked(number(run.logprob / count), is_estimate),
        "repetition": marked(f"{repetition(run.token_ids):.0%}", is_estimate),
        "seconds": f"{run.seconds:.2f} s",
    }


def diversity(texts: Sequence[Sequence[int]]) -> float | None:
    """The mean Jaccard distance between two texts' sets of adjacent token pairs. None for fewer than two texts.

    It is 0 if all are the same and 1 if no two share a pair. A text's start counts as a token, so one token is a pair.
    """
    pairs = [set(pairwise([-1, *text])) for text in texts if text]
    return fmean(len(a ^ b) / len(a | b) for a, b in combinations(pairs, 2)) if len(pairs) > 1 else None


def sample_column(model: Model, prompt_ids: Sequence[int], samples: Sequence[Sample]) -> SampleColumn:
    """The measures are None until every text is done."""
    texts = [sample.token_ids for sample in samples]
    is_done = all(sample.is_done for sample in samples)
    varied = diversity(texts) if is_done else None
    is_estimate = any(sample.is_estimate for sample in samples)
    return {
        "cells": [_cell(model, prompt_ids, sample) for sample in samples],
        "logprob": _logprob_per_token(samples) if is_done else None,
        "repetition": marked(percent(fmean(map(repetition, texts))), is_estimate) if is_done else None,
        "diversity": None if varied is None else marked(percent(varied), is_estimate),
    }


def _logprob_per_token(samples: Sequence[Sample]) -> str | None:
    """Under the raw model. It falls as texts ramble, which the other two measures reward."""
    logprobs = [logprob for sample in samples for logprob in sample.logprobs]
    return marked(number(fmean(logprobs)), any(sample.is_estimate for sample in samples)) if logprobs else None


def _cell(model: Model, prompt_ids: Sequence[int], sample: Sample) -> SampleCell:
    shown = sample.token_ids[:-1] if sample.finish == "eos" else sample.token_ids
    return {
        "text": detokenize(model.decode, [*prompt_ids, *shown], len(prompt_ids)).completion.replace("\n", "↵"),
        "token_ids": sample.token_ids,
        "numbers": sample.numbers,
        "logprob": _logprob_per_token([sample]),
        "ended": sample.finish == "eos",
        "problem": sample.problem,
        "done": sample.is_done,
    }
