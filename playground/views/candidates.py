"""The candidates chart: a row for each of the best tokens and one for the rest, and the sentences under it."""

import math
from collections.abc import Sequence
from typing import Literal, NotRequired

import numpy as np
from typing_extensions import TypedDict

from playground.sampling import Outcome
from playground.sampling.candidate import Candidate, Labeller, explain, stretch
from playground.sampling.formatting import marked, number, percent, plural
from playground.sampling.maths import Floats, bits, rank, rough_entropy, top_ids
from playground.sampling.settings import stage_label

#: `cut_by` of the row for all other tokens, when none of them survives. Different stages may have cut them.
_SEVERAL = "several stages"
#: The label of the row for the tokens that a server or a file leaves out.
UNLISTED = "unlisted"
Scale = Literal["prob", "logit", "logprob"]
Shape = Literal["bar", "dot"]

#: The sampler's bars may grow to this many times the model's longest before the scale has to change.
_HEADROOM = 2
NO_DRAW = "The sampler returned NaN, so no draw can work: the loop falls back on token 0."


class ChartRow(TypedDict):
    #: None in a row that stands for many tokens.
    id: int | None
    label: str
    #: The whole row as a screen reader says it.
    text: str
    cut_by: str | None
    #: For a token from below the model's best.
    rank: NotRequired[int]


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


class CandidatesView(TypedDict):
    rows: Sequence[ChartRow]
    columns: list[CandidateColumn]
    #: The token that has `mark` written beside it.
    chosen: int | None
    mark: str
    summary: str


def shown_tokens(outcome: Outcome, top: int, chosen: int | None = None) -> list[int]:
    """The model's best tokens in its order, so that rows stay put while a slider moves.

    After them come the `chosen` one, and a few that the sampler lifts from further down, as a bias or a penalty can.
    One that a server does not list has no values to show, and is left out.
    """
    best, also = outcome.raw.best(top).tolist(), [chosen] if chosen is not None and outcome.raw.lists(chosen) else []
    probs = outcome.probs[best]
    lifted = outcome.drawable.ids[outcome.drawable.probs > max(probs.max() / 4, probs.min()) * (1 + 1e-9)]
    if len(lifted) > top or not set(best).issuperset(lifted.tolist()):
        lifted = lifted[top_ids(outcome.probs[lifted], top)]
    extra = [token for token in dict.fromkeys([*also, *lifted.tolist()]) if token not in best]
    extra = extra[: max(top // 3, 1)]
    return best + sorted(extra, key=lambda token: -outcome.raw_logits[token])


def candidate_rows(outcome: Outcome, label: Labeller, top: int, chosen: int | None = None) -> list[Candidate]:
    tokens = shown_tokens(outcome, top, chosen)
    rows = Candidate.of_each(outcome, tokens, label)
    listed = outcome.raw.listed
    others = len(outcome.probs if listed is None else listed) - len(tokens)
    if others > 0:
        prob = _rest(outcome.raw_probs, 1 - (outcome.raw.unlisted or 0), tokens)
        sampler_prob = _rest(outcome.probs, outcome.drawable.total, tokens)
        is_cut = outcome.survivors == sum(row.sampler_logit > -np.inf for row in rows)
        rows.append(_many(outcome, plural(others, "other"), prob, sampler_prob, is_cut))
    return rows if listed is None else [*rows, unlisted_row(outcome)]


def unlisted_row(outcome: Outcome) -> Candidate:
    """All the tokens that the distribution does not list. A probability that is not known is NaN."""
    if outcome.raw.unlisted is None:
        prob, sampler_prob, is_cut = np.nan, 0.0 if outcome.is_exact else np.nan, outcome.is_exact
    else:
        prob, sampler_prob = outcome.raw.unlisted, outcome.unlisted
        is_cut = prob > 0 and sampler_prob == 0
    return _many(outcome, UNLISTED, prob, sampler_prob, is_cut)


def _many(outcome: Outcome, label: str, prob: float, sampler_prob: float, is_cut: bool) -> Candidate:
    cut_by = _SEVERAL if is_cut else None
    return Candidate(None, "", label, np.nan, prob, np.nan, sampler_prob, cut_by, not outcome.is_exact)


def _rest(probs: Floats, total: float, tokens: list[int]) -> float:
    """The probability of all other tokens. A small one is summed, since subtracting would leave mostly noise."""
    if (difference := total - sum(probs[tokens].tolist())) > 1e-4:
        return difference
    rest = probs.copy()
    rest[tokens] = 0
    return float(rest.sum())


def candidates_view(
    outcome: Outcome, label: Labeller, top: int, scale: Scale = "prob", chosen: int | None = None, mark: str = ""
) -> CandidatesView:
    """All that the page's candidates panel shows. The `chosen` token is always there, with `mark` beside it."""
    rows = candidate_rows(outcome, label, top, chosen)
    summary = (
        f"{outcome.survivors:,} of {plural(len(outcome.probs), 'token')} "
        f"{'survives' if outcome.survivors == 1 else 'survive'}. Entropy {bits(outcome.raw.entropy):.2f} bits from "
        f"the model, {bits(rough_entropy(outcome.drawable.probs)):.2f} from the sampler."
    )
    if outcome.raw.listed is not None:
        summary = f"{outcome.survivors:,} of {plural(len(outcome.raw.listed), 'listed token')} "
        summary += "survives." if outcome.survivors == 1 else "survive."
    if outcome.estimate_reason:
        summary = f"The sampler's figures are an estimate (≈). {outcome.estimate_reason} {summary}"
    elif outcome.raw.listed is not None:
        summary += " The sampler's figures are exact."
    return {
        "rows": [_chart_row(outcome, row, place >= top) for place, row in enumerate(rows)],
        "columns": candidate_columns(outcome, rows, scale),
        "chosen": chosen,
        "mark": mark,
        "summary": summary,
    }


def _chart_row(outcome: Outcome, row: Candidate, is_below_top: bool) -> ChartRow:
    text = f"{row.label}: model {model_text(outcome, row)}, sampler {sampler_text(row)}"
    shown: ChartRow = {"id": row.id, "label": row.label, "text": text, "cut_by": cut_text(row)}
    if is_below_top and row.id is not None:
        shown["rank"] = rank(outcome.raw_logits, row.id)
    return shown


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


def token_sentence(outcome: Outcome, label: Labeller, token: int) -> str:
    verb = "is" if outcome.logits[token] == -np.inf else "gets"
    return outcome.marked_sentence(f"“{label(token)}” {verb} {explain(outcome, token)}.")


def draw_sentence(outcome: Outcome, label: Labeller, number: float, recorded: int | None = None) -> str:
    """Why this token and not the likeliest. `recorded` is the token that the number picked when it was drawn."""
    return outcome.marked_sentence(_why_drawn(outcome, label, number, recorded))


def _why_drawn(outcome: Outcome, label: Labeller, number: float, recorded: int | None) -> str:
    if not np.isfinite(outcome.probs.sum()):
        return NO_DRAW
    token, best = outcome.draw(number), outcome.drawable.likeliest
    start, end = stretch(outcome, token)
    digits = min(max(1 - math.floor(math.log10(max(end - start, 1e-12))), 3), 9)
    opening = f"The random number {number:.{digits}f}"
    if recorded not in (None, token):
        return f"{opening} picked “{label(recorded)}” then. With the present settings it picks “{label(token)}”."
    if outcome.falls_in_unlisted(number):
        return (
            f"{opening} falls among the unlisted tokens, {1 - outcome.unlisted:.{digits}f} to 1. The server does not "
            f"name those, so “{label(token)}” is drawn from the listed ones instead."
        )
    if len(outcome.drawable.ids) == 1 and not outcome.unlisted:
        return f"Only “{label(token)}” is left, so every random number picks it."
    sentence = f"{opening} falls in the stretch of “{label(token)}”, {start:.{digits}f} to {end:.{digits}f}"
    if outcome.probs[token] == outcome.probs[best]:
        return f"{sentence}."
    return f"{sentence}. The likeliest, “{label(best)}”, needs a number below {outcome.probs[best]:.{digits}f}."
