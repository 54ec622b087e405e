"""The trade-off between likely and varied texts, for a sweep and for Search's grid."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from playground.decoding.prompt_sets.sweep_result import SweepResult
from playground.decoding.samples import SampleMeasures
from playground.sampling.formatting import marked, number, percent
from playground.views.figures import SERIES, Figure, PlotlyJson, figure, plain, to_plotly

if TYPE_CHECKING:
    import plotly.graph_objects as go

#: To go with SERIES, so that colour alone carries no meaning.
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross", "x", "star")
_GRID = "rgba(128,128,128,0.25)"


def trade_off_figure(samplers: Sequence[tuple[str, SampleMeasures]]) -> Figure:
    """A point for each labelled sampler. With one seed there is no diversity, so repetition takes its place."""
    has_diversity = all(found.diversity is not None for _, found in samplers)
    across = "diversity between seeds" if has_diversity else "repetition"

    def point(place: int, label: str, found: SampleMeasures) -> PlotlyJson:
        share, logprob = (found.diversity or 0) if has_diversity else found.repetition, found.mean_logprob or 0
        figures = marked(f"{number(logprob)} per token, {across} {percent(share)}", found.is_estimate)
        return {
            "type": "scatter",
            "mode": "markers",
            "name": marked(plain(label, 60), found.is_estimate),
            "x": [share],
            "y": [logprob],
            "hovertext": [f"{plain(label)}<br>{figures}"],
            "hoverinfo": "text",
            "cliponaxis": False,
            "marker": {"size": 14, "color": SERIES[place % len(SERIES)], "symbol": _SYMBOLS[place % len(_SYMBOLS)]},
        }

    axis = {"fixedrange": True, "gridcolor": _GRID, "zeroline": False}
    return figure(
        [point(place, *each) for place, each in enumerate(samplers) if each[1].mean_logprob is not None],
        xaxis=axis | {"title": {"text": across}, "tickformat": ".3~%", "rangemode": "tozero"},
        yaxis=axis | {"title": {"text": "log-prob per token"}, "rangemode": "tozero"},
        showlegend=True,
        legend={"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        height=320,
    )


def sweep_figure(result: SweepResult) -> Figure:
    labels = [
        each.label + ("" if each.pass_rate is None else f": {percent(each.pass_rate)} meet expect")
        for each in result.samplers
    ]
    return trade_off_figure([(label, each.measures) for label, each in zip(labels, result.samplers, strict=True)])


def plot(result: SweepResult) -> "go.Figure":
    return to_plotly(sweep_figure(result))
