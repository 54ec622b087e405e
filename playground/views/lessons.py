"""A lesson's two sides as charts with the same rows and the same scale."""

import numpy as np
from typing_extensions import TypedDict

from playground.lessons.pitfalls.record import Lesson
from playground.lessons.pitfalls.trial import Trial, TrialSide
from playground.sampling.formatting import number, percent, plural, precise_percent
from playground.sampling.maths import bits, entropy, rank, top_ids
from playground.views.figures import (
    GREY,
    RIGHT,
    WRONG,
    Figure,
    PlotlyJson,
    figure,
    note_above,
    plain,
    rows_axis,
    vertical_line,
)

ROWS = 8
_LEADERS = 3
# Against the line 1/V, tokens from far down the ranking show that the tail rises as the head falls.
_FAR_RANKS = (100, 1000, 10_000)
_LABEL_WIDTH = 24
_MARGIN = {"l": 124, "r": 44, "t": 22, "b": 24}


class SideView(TypedDict):
    title: str
    axis: str
    is_right: bool
    figure: Figure
    #: The chart as a screen reader says it.
    spoken: str
    facts: str


def compared_tokens(trial: Trial) -> list[int]:
    """The likeliest tokens of each side and those that differ most, in the model's order so that rows stay put."""
    right, raw = trial.right.probs, trial.right.outcome.raw_logits
    wrong = trial.wrong.probs if trial.wrong.is_distribution else right
    # Where a side is nearly flat, its likeliest tokens are the model's, not whichever ids come first.
    telling = np.maximum(right, wrong) + np.abs(right - wrong) + 1e-9 * trial.right.outcome.raw_probs
    best = (*top_ids(right + 1e-9 * trial.right.outcome.raw_probs, _LEADERS).tolist(), int(wrong.argmax()))
    tokens = list(dict.fromkeys([*best, *top_ids(telling, ROWS).tolist()]))[:ROWS]
    return sorted(tokens, key=lambda token: (-raw[token], token))


def spread_tokens(trial: Trial) -> list[int]:
    raw = trial.right.outcome.raw_logits
    places = [place - 1 for place in _FAR_RANKS if place <= len(raw)]
    return [*top_ids(raw, ROWS + 1 - len(places)).tolist(), *np.argpartition(-raw, places or 0)[places].tolist()]


def sides_view(trial: Trial, lesson: Lesson) -> list[SideView]:
    sides = trial.right, trial.wrong
    tokens = spread_tokens(trial) if lesson.against_uniform else compared_tokens(trial)
    rows = [_rows(side, tokens, lesson) for side in sides]
    # The row of all other tokens does not set the scale, or it would often leave the rest too small to compare.
    longest = max(float(side.probs[tokens].max()) for side in sides if side.is_distribution)
    views: list[SideView] = []
    for side, row, title in zip(sides, rows, lesson.sides, strict=True):
        is_right = side is trial.right or lesson.is_fixed(trial)
        labels, values = [label for label, _ in row], [value for _, value in row]
        share = _small_percent if lesson.against_uniform else percent
        texts = [share(value) if side.is_distribution or np.isnan(value) else number(value) for value in values]
        colours = [RIGHT if is_right else WRONG] * len(tokens) + [GREY] * (len(row) - len(tokens))
        are_logits = not side.is_distribution and np.isfinite(values).all()
        if are_logits:
            axis = _logit_axis(values)
        else:
            axis = _log_axis(trial, tokens) if lesson.against_uniform else _linear_axis(longest)
        chart = _bars(labels, values, texts, colours, axis)
        if not lesson.against_uniform and values[-1] > longest:
            _label_last_bar_inside(chart)
        views.append(
            {
                "title": title.format(amount=side.loop.amount),
                "axis": "logit" if are_logits else lesson.axis,
                "is_right": is_right,
                "figure": chart,
                "spoken": "; ".join(f"{label} {text}" for label, text in zip(labels, texts, strict=True)),
                "facts": _facts(side, lesson),
            }
        )
    return views


def _small_percent(prob: float) -> str:
    """Like `percent`, with one more decimal place, so that even 1 / vocabulary size is shown as a number."""
    return "<0.0001%" if 0 < prob < 1e-6 else precise_percent(prob)


def _rows(side: TrialSide, tokens: list[int], lesson: Lesson) -> list[tuple[str, float]]:
    rows = [(lesson.label(side, token), float(side.probs[token])) for token in tokens]
    if lesson.against_uniform:
        ranks = [rank(side.outcome.raw_logits, token) for token in tokens]
        # A token from far down may be any word, and the chart goes on a projector.
        return [
            (f"{label if place <= ROWS + 1 else 'token'}  #{place:,}", value)
            for (label, value), place in zip(rows, ranks, strict=True)
        ]
    others = np.delete(side.probs, tokens)
    return [*rows, (plural(len(others), "other"), float(others.sum()))]


def _facts(side: TrialSide, lesson: Lesson) -> str:
    if not side.is_distribution:
        return "Not a distribution, so it has no entropy."
    facts = f"Entropy {bits(entropy(side.probs)):.2f} bits"
    if lesson.against_uniform:
        return f"{facts}, of at most {np.log2(len(side.probs)):.2f}"
    return f"{facts}; {plural(side.survivors, 'token')} possible"


def _linear_axis(longest: float) -> PlotlyJson:
    return {
        "xaxis": {"range": [0, longest * 1.12], "showticklabels": False, "showgrid": False},
        "margin": {"b": 4, "t": 4},
    }


def _label_last_bar_inside(chart: Figure) -> None:
    (bars,), layout = chart["data"], chart["layout"]
    text = bars["text"][-1] + (", off the scale" if bars["x"][-1] > layout["xaxis"]["range"][1] else "")
    bars["text"] = [*bars["text"][:-1], ""]
    place = {"x": 0, "y": bars["y"][-1], "xanchor": "left", "showarrow": False}
    layout["annotations"] = [place | {"text": text, "font": {"color": "black"}}]


def _logit_axis(logits: list[float]) -> PlotlyJson:
    low, high = min(*logits, 0), max(*logits, 0)
    room = 0.25 * (high - low)
    return {"xaxis": {"range": [low - room if low < 0 else low, high + room if high > 0 else high]}}


def _log_axis(trial: Trial, tokens: list[int]) -> PlotlyJson:
    uniform = 1 / len(trial.right.probs)
    low = max(np.floor(np.log10(max(min(trial.right.probs[tokens].min(), uniform), 1e-300)) - 0.5), -20)
    powers = range(0, int(low), -2 if low > -10 else -4)
    ticks = {
        "tickangle": 0,
        "tickvals": [10.0**power for power in powers],
        "ticktext": [f"10<sup>{p}</sup>" if p else "1" for p in powers],
    }
    return {
        "xaxis": {"type": "log", "range": [low, -0.05 * low], "showgrid": False, **ticks},
        "transition": {"duration": 350, "easing": "cubic-out"},
        "shapes": [vertical_line(uniform, color=GREY, width=2, dash="dash")],
        "annotations": [note_above(float(np.log10(uniform)), f"<b>1/V</b> = 1/{len(trial.right.probs):,}")],
    }


def _bars(labels: list[str], values: list[float], texts: list[str], colours: list[str], layout: PlotlyJson) -> Figure:
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": np.nan_to_num(values, posinf=0).tolist(),
        "y": list(range(len(labels))),
        "text": texts,
        "textposition": "outside",
        "constraintext": "none",
        "cliponaxis": False,
        "hoverinfo": "skip",
        "marker": {"color": colours},
    }
    names = [plain(label, _LABEL_WIDTH) for label in labels]
    fixed = {
        "xaxis": {"type": "linear", "fixedrange": True} | layout["xaxis"],
        "yaxis": rows_axis(names, automargin=True),
        "margin": _MARGIN | layout.get("margin", {}),
    }
    return figure([bars], **layout | fixed, showlegend=False, bargap=0.25)
