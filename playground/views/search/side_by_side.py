"""Texts side by side, from several strategies or from many samples, and how likely and how varied they are."""

from collections.abc import Sequence

from typing_extensions import TypedDict

from playground.decoding.run import Run
from playground.decoding.samples import Sample, SampleMeasures, repetition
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


def text_measures(run: Run) -> TextMeasures:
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


def sample_column(model: Model, prompt_ids: Sequence[int], samples: Sequence[Sample]) -> SampleColumn:
    """The measures are None until every text is done."""
    cells = [_cell(model, prompt_ids, sample) for sample in samples]
    if not all(sample.is_done for sample in samples):
        return {"cells": cells, "logprob": None, "repetition": None, "diversity": None}
    found = SampleMeasures.of([samples])
    return {
        "cells": cells,
        "logprob": _logprob_per_token(found),
        "repetition": marked(percent(found.repetition), found.is_estimate),
        "diversity": None if found.diversity is None else marked(percent(found.diversity), found.is_estimate),
    }


def _logprob_per_token(found: SampleMeasures) -> str | None:
    return None if found.mean_logprob is None else marked(number(found.mean_logprob), found.is_estimate)


def _cell(model: Model, prompt_ids: Sequence[int], sample: Sample) -> SampleCell:
    return {
        "text": sample.text(model, prompt_ids).replace("\n", "↵"),
        "token_ids": sample.token_ids,
        "numbers": sample.numbers,
        "logprob": _logprob_per_token(SampleMeasures.of([[sample]])),
        "ended": sample.finish == "eos",
        "problem": sample.problem,
        "done": sample.is_done,
    }
