"""The candidates as a Plotly figure, for the HTML report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from playground.sampling.candidate import Candidate
from playground.sampling.formatting import number, percent
from playground.sampling.maths import log
from playground.views.candidate_columns import Scale, cut_text
from playground.views.figures import MODEL, SAMPLER, Figure, figure, finite, labelled_axis, plain

_UNITS = {"prob": "probability", "logit": "logit", "logprob": "log-probability"}
_LABEL_WIDTH = 16
_ROOM = 1.45
_REST = "#b9bfc8"


def candidates_figure(
    rows: Sequence[Candidate], scale: Scale = "prob", chosen: int | None = None, mark: str = ""
) -> Figure:
    """Probabilities are bars. Logits have no natural zero for a bar to start from, so they are dots."""
    raw = [_value(row.logit, row.prob, scale) for row in rows]
    processed = [np.nan if row.cut_by else _value(row.sampler_logit, row.sampler_prob, scale) for row in rows]
    is_chosen = [row.id is not None and row.id == chosen for row in rows]
    raw_texts = [_text(value, row.prob, scale) for row, value in zip(rows, raw, strict=True)]
    processed_texts = [
        (cut_text(row) or _text(value, row.sampler_prob, scale)) + (f" <b>◀ {mark}</b>" if marked and mark else "")
        for row, value, marked in zip(rows, processed, is_chosen, strict=True)
    ]
    labels = [plain(row.label, _LABEL_WIDTH) for row in rows]
    labels = [f"<b>{label}</b>" if marked else label for label, marked in zip(labels, is_chosen, strict=True)]

    tokens = sum(row.id is not None for row in rows)
    low, high = _limits([*raw[:tokens], *processed[:tokens]], scale)
    # Every axis that Plotly draws, and every label that it measures for overflow, slows a slider down.
    axis = {"range": [low, high], "visible": False, "fixedrange": True}
    rows_axis = {"range": [len(rows) - 0.5, -0.5], "ticklabelstandoff": 4, "ticklabeloverflow": "allow"}
    return figure(
        [
            _trace(rows, raw, raw_texts, scale, (low, high), MODEL) | {"name": "model"},
            _trace(rows, processed, processed_texts, scale, (low, high), SAMPLER) | {"name": "sampler", "xaxis": "x2"},
        ],
        xaxis=axis | {"domain": [0, 0.44]},
        xaxis2=axis | {"domain": [0.46, 1], "anchor": "y", "range": [low, low + (high - low) * 54 / 44]},
        yaxis=labelled_axis(labels, fixedrange=True, **rows_axis),
        annotations=[_heading("Model", f"raw {_UNITS[scale]}", 0), _heading("Sampler", "processed", 0.46)],
        margin={"l": 130, "r": 4, "t": 26, "b": 4},
        showlegend=False,
        bargap=0.25,
    )


def _value(logit: float, prob: float, scale: Scale) -> float:
    return logit if scale == "logit" else prob if scale == "prob" else float(log(np.array(prob)))


def _text(value: float, prob: float, scale: Scale) -> str:
    if scale == "prob" or np.isnan(prob):
        return percent(prob)
    return f"{percent(prob)} together" if np.isnan(value) else number(value)


def _limits(values: list[float], scale: Scale) -> tuple[float, float]:
    """One scale for both halves, with room for the text after the longest bar."""
    known = [value for value in values if np.isfinite(value)] or [0.0, 1.0]
    if scale == "prob":
        return 0.0, max(*known, 1e-9) * _ROOM
    span = max(max(known) - min(known), 1.0)
    return min(known) - 0.06 * span, max(known) + 0.5 * span


def _trace(
    rows: Sequence[Candidate],
    values: list[float],
    texts: list[str],
    scale: Scale,
    limits: tuple[float, float],
    colour: str,
) -> Figure:
    low, high = limits
    trace = {
        "x": [low if value is None else value for value in finite(values)],
        "y": list(range(len(rows))),
        "text": texts,
        "hoverinfo": "text",
    }
    colours = [_REST if row.id is None else colour for row in rows]
    if scale == "prob":
        # The scale suits the single tokens. All the others together may run off it, and then their bar says so.
        # Bars stay clipped to the axis: otherwise Plotly hides the text of one that runs off it.
        inside = [value > high / _ROOM * 1.001 for value in values]
        trace["text"] = [text + " (off the scale)" * (value > high) for text, value in zip(texts, values, strict=True)]
        trace["textposition"] = ["inside" if is_inside else "outside" for is_inside in inside]
        bars = {"type": "bar", "orientation": "h", "insidetextanchor": "start", "textangle": 0, "constraintext": "none"}
        return trace | bars | {"marker": {"color": colours}, "insidetextfont": {"color": "#111"}}
    sizes = [12 if np.isfinite(value) else 0 for value in values]
    dots = {"type": "scatter", "mode": "markers+text", "textposition": "middle right", "cliponaxis": False}
    return trace | dots | {"marker": {"color": colours, "size": sizes, "opacity": 1, "line": {"width": 0}}}


def _heading(who: str, what: str, x: float) -> dict[str, Any]:
    place = {"xref": "paper", "yref": "paper", "x": x, "y": 1, "xanchor": "left", "yanchor": "bottom"}
    return place | {"text": f"<b>{who}</b> {what}", "showarrow": False, "name": who}
