"""The columns of the page's candidates chart: what each cell says, and how long its bar is or where its dot lies."""

import math
from collections.abc import Sequence
from typing import Literal

from typing_extensions import TypedDict

from playground.sampling import Outcome
from playground.sampling.candidate import Candidate
from playground.sampling.formatting import marked, number, percent
from playground.sampling.settings import stage_label

Scale = Literal["prob", "logit", "logprob"]
Shape = Literal["bar", "dot"]

#: The sampler's bars may grow to this many times the model's longest before the scale has to change.
_HEADROOM = 2


class CandidateCell(TypedDict):
    text: str
    value: float | None
    #: The bar's length or the dot's place, from 0 to 1. None if the cell has no mark.
    size: float | None


class CandidateColumn(TypedDict):
    name: Literal["logit", "model", "sampler"]
    title: str
    note: str
    shape: Shape
    #: One for each row.
    cells: list[CandidateCell]


def cut_text(row: Candidate) -> str | None:
    """What is shown in place of the sampler's value, such as "cut by top-p"."""
    if row.cut_by is None:
        return None
    return marked("cut" if row.id is None else f"cut by {stage_label(row.cut_by)}", row.is_estimate)


def sampler_text(row: Candidate) -> str:
    """The sampler's probability, or the stage that cut the token."""
    return cut_text(row) or _percent(row, row.sampler_prob, row.is_estimate)


def model_text(outcome: Outcome, row: Candidate) -> str:
    return _percent(row, row.prob, outcome.raw.is_estimate)


def _percent(row: Candidate, prob: float, is_estimate: bool) -> str:
    """NaN beside a known probability comes from a faulty sampler. Otherwise, the input cannot tell."""
    return "unknown" if math.isnan(prob) and math.isnan(row.prob) else marked(percent(prob), is_estimate)


def candidate_columns(outcome: Outcome, rows: Sequence[Candidate], scale: Scale) -> list[CandidateColumn]:
    """From left to right: the logit, the model's probability, and what the sampler leaves, with a cell for each row.

    Probabilities are bars. Logits have no natural zero for a bar to start from, so they are dots. The last two columns
    share a scale. A row for many tokens has a value but no mark: their sum would dwarf the single tokens' bars.
    """
    logits, probs = [row.logit for row in rows], [row.prob for row in rows]
    sampler_probs = [row.sampler_prob for row in rows]
    if scale == "logit":
        before, after = logits, [row.sampler_logit for row in rows]
    elif scale == "logprob":
        before, after = [_log(prob) for prob in probs], [_log(prob) for prob in sampler_probs]
    else:
        before, after = probs, sampler_probs
    shape: Shape = "bar" if scale == "prob" else "dot"
    ends = (_bar_ends if shape == "bar" else _dot_ends)(_of_tokens(rows, before), _of_tokens(rows, after))

    is_whole = outcome.raw.is_whole and not outcome.raw.is_logprobs
    score: CandidateColumn = {
        "name": "logit",
        "title": "Logit",
        "note": "the model's score" if is_whole else "up to a constant",
        "shape": "dot",
        "cells": _cells(rows, logits, None, "dot", _dot_ends(_of_tokens(rows, logits)), outcome.raw.caveat is not None),
    }
    title, note = {
        "prob": ("Probability", "softmax of the logits" if is_whole else "before the sampler"),
        "logit": (score["title"], score["note"]),
        "logprob": ("Log-probability", "log of the softmax"),
    }[scale]
    cells = _cells(rows, before, probs, shape, ends, outcome.raw.is_estimate)
    model: CandidateColumn = {"name": "model", "title": title, "note": note, "shape": shape, "cells": cells}
    cells = _cells(rows, after, sampler_probs, shape, ends, not outcome.is_exact)
    sampler: CandidateColumn = {
        "name": "sampler",
        "title": "After the sampler" if outcome.is_exact else "Sampler estimate",
        "note": ", then ".join(result.stage.title for result in outcome.stages) or "every stage is off",
        "shape": shape,
        "cells": [
            {"text": cut, "value": 0 if scale == "prob" else None, "size": None} if (cut := cut_text(row)) else cell
            for row, cell in zip(rows, cells, strict=True)
        ],
    }
    return [model, sampler] if scale == "logit" else [score, model, sampler]


def _log(prob: float) -> float:
    return -math.inf if prob <= 0 else math.log(prob)


def _of_tokens(rows: Sequence[Candidate], values: Sequence[float]) -> list[float]:
    return [value for row, value in zip(rows, values, strict=True) if row.id is not None and math.isfinite(value)]


def _bar_ends(before: list[float], after: list[float]) -> tuple[float, float]:
    """The range of the bars' scale. It has room to spare, so that the model's bars keep still while a slider moves."""
    return 0.0, max([min(max(before, default=0) * _HEADROOM, 1.0), *after])


def _dot_ends(*columns: list[float]) -> tuple[float, float]:
    values = [value for column in columns for value in column] or [0.0]
    return min(*values, max(values) - 1), max(values)


def _cells(
    rows: Sequence[Candidate],
    values: Sequence[float],
    probs: Sequence[float] | None,
    shape: Shape,
    ends: tuple[float, float],
    is_estimate: bool,
) -> list[CandidateCell]:
    """One column's cells. `size` runs from 0 to 1 between `ends`.

    A row that stands for many tokens has no logit, so it shows its entry of `probs`.
    """
    low, high = ends
    cells: list[CandidateCell] = []
    for place, (row, value) in enumerate(zip(rows, values, strict=True)):
        text = marked(percent(value) if shape == "bar" else number(value), is_estimate)
        if row.id is None and probs is None:
            text = ""
        elif row.id is None and probs is not None and math.isnan(value):
            text = "unknown" if math.isnan(probs[place]) else marked(f"{percent(probs[place])} together", is_estimate)
        is_known = math.isfinite(value)
        size = round((value - low) / (high - low or 1), 4) if is_known and row.id is not None else None
        cells.append({"text": text, "value": value if is_known else None, "size": size})
    return cells
