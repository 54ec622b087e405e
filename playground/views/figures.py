"""What all figures share. A figure is plain Plotly JSON with no background or text colour, so it suits any theme."""

import html
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from typing_extensions import TypedDict

from playground.sampling.formatting import number, percent, shortened

if TYPE_CHECKING:
    import plotly.graph_objects as go

#: A trace, an axis or another part of a figure. Only Plotly reads it.
PlotlyJson = dict[str, Any]


class Figure(TypedDict):
    data: list[PlotlyJson]
    layout: PlotlyJson


# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, VERMILION = "#0072b2", "#e69f00", "#009e73", "#d55e00"
SKY, PURPLE, GREY = "#56b4e9", "#cc79a7", "#8a8f98"
MODEL, SAMPLER, RIGHT, WRONG = BLUE, ORANGE, BLUE, VERMILION
SERIES = (BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE, GREY, "#b5a800")
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot", "6px,2px", "2px,6px")
#: For heat maps. Dark text can be read on all of it.
HEAT = [[0, "#f4f8fb"], [0.5, "#a5d3ee"], [1, "#3d9fd6"]]


class NoView(TypedDict):
    """The page shows this sentence in place of a view that has nothing to draw."""

    problem: str


def plain(text: str, width: int | None = None) -> str:
    """Text that Plotly shows as it is, though it reads tags, entities, `%{...}` and `$...$` in every label."""
    if width is not None:
        text = shortened(text, width)
    return html.escape(text, quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


def finite(values: Sequence[float] | Any) -> list[float | None]:
    """Numbers as JSON can hold them: a gap for infinity and NaN."""
    return [value if math.isfinite(value) else None for value in map(float, values)]


def labelled_axis(labels: Sequence[str], **more: Any) -> PlotlyJson:
    """An axis whose items sit at 0, 1, 2... Plotly would merge equal labels if they were the values themselves."""
    ticks = {"tickvals": list(range(len(labels))), "ticktext": list(labels)}
    return {**ticks, "showgrid": False, "zeroline": False, **more}


def rows_axis(labels: Sequence[str], rows: int = 0, **more: Any) -> PlotlyJson:
    """Labelled rows from the top down, with room for at least `rows`."""
    span = [max(len(labels), rows) - 0.5, -0.5]
    return labelled_axis(labels, range=span, fixedrange=True, ticklabelstandoff=4, **more)


def vertical_line(x: float, **look: Any) -> PlotlyJson:
    return {"type": "line", "x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "paper", "line": look}


def note_above(x: float, text: str, **more: Any) -> PlotlyJson:
    return {"x": x, "y": 1, "yref": "paper", "yanchor": "bottom", "showarrow": False, "text": text, **more}


def series_line(place: int, width: float, **trace: Any) -> PlotlyJson:
    """One of several lines. Each has its own dashes too, so that colour alone carries no meaning."""
    look = {"color": SERIES[place % len(SERIES)], "dash": _DASHES[place % len(_DASHES)], "width": width}
    return {"type": "scatter", "mode": "lines", "line": look, **trace}


def figure(data: Sequence[PlotlyJson], **layout: Any) -> Figure:
    return {"data": list(data), "layout": {"margin": {"l": 56, "r": 12, "t": 12, "b": 44}, **layout}}


def token_heat(
    tops: Sequence[Sequence[int]],
    probs: Sequence[Sequence[float]],
    ticked: Sequence[int],
    label: Callable[[int], str],
    logits: Sequence[Sequence[float]] | None = None,
) -> PlotlyJson:
    """A heat map trace of probabilities with the tokens written in, and a tick on one token of each row."""

    def cell(token: int, is_ticked: bool) -> str:
        return f"<b>✓{plain(label(token), 11)}</b>" if is_ticked else plain(label(token), 12)

    def hover(row: int, place: int, token: int) -> str:
        logit = f", logit {number(logits[row][place])}" if logits else ""
        return f"{plain(label(token))}: {percent(probs[row][place])}{logit}"

    return {
        "type": "heatmap",
        "z": probs,
        "text": [[cell(token, token == tick) for token in top] for top, tick in zip(tops, ticked, strict=True)],
        "hovertext": [[hover(row, place, token) for place, token in enumerate(top)] for row, top in enumerate(tops)],
        "hoverinfo": "text",
        "texttemplate": "%{text}",
        "textfont": {"color": "#111", "size": 12},
        "colorscale": HEAT,
        "zmin": 0,
        "zmax": 1,
        "xgap": 2,
        "ygap": 2,
    }


def to_plotly(definition: Figure) -> "go.Figure":
    """The same figure for a notebook."""
    import plotly.graph_objects as go

    return go.Figure(definition["data"], {"template": "plotly_white", **definition["layout"]})
