"""Contrastive search: how one step's candidates were weighed, and how alike the tokens' hidden states are."""

import numpy as np
from typing_extensions import TypedDict

from playground.decoding.run import Contrast, Run
from playground.decoding.strategies.contrastive import cosine_matrix
from playground.sampling.formatting import percent
from playground.views.figures import GREY, HEAT, MODEL, VERMILION, Figure, figure, plain, rows_axis, vertical_line

#: The heat map has a cell for each pair, so it shows only this many tokens, the last.
MAX_HEAT_TOKENS = 160
_LABEL_WIDTH = 14


class ContrastRow(TypedDict):
    id: int
    label: str
    confidence: str
    penalty: str
    #: The position of the earlier token that it is most like.
    resembles: int
    resembles_label: str
    score: str
    #: The range of alpha in which it wins.
    wins: str


class ContrastView(TypedDict):
    figure: Figure
    rows: list[ContrastRow]
    winner: int
    summary: str


def contrast_view(run: Run, step: int, alpha: float) -> ContrastView:
    """One step, counted from 0, as it would go with this alpha."""
    record, ids, label = run.steps[step], run.prompt_ids + run.token_ids, run.model.tokenizer.label
    contrast = record.contrast
    assert contrast is not None
    scores = contrast.scores(alpha)
    winner, written = int(scores.argmax()), run.beams[0].path[step]
    labels = [label(move.token) for move in record.expansions]
    rows: list[ContrastRow] = [
        {
            "id": move.token,
            "label": labels[place],
            "confidence": percent(float(contrast.confidence[place])),
            "penalty": f"{contrast.penalty[place]:.3f}",
            "resembles": int(contrast.resembles[place]),
            "resembles_label": label(ids[contrast.resembles[place]]),
            "score": f"{scores[place]:.3f}",
            "wins": _span_text(winning_alphas(contrast, place)),
        }
        for place, move in enumerate(record.expansions)
    ]
    summary = f"At alpha {alpha:g}, “{labels[winner]}” wins"
    summary += ", as the likeliest candidate." if winner == 0 else f", though “{labels[0]}” is likelier."
    if winner != written:
        summary += f" The search, at alpha {run.settings.penalty_alpha:g}, wrote “{labels[written]}”."
    return {"figure": contrast_figure(contrast, labels, alpha), "rows": rows, "winner": winner, "summary": summary}


def winning_alphas(contrast: Contrast, place: int) -> tuple[float, float] | None:
    """The alphas for which a candidate beats all others. Its lead over each is a straight line in alpha."""
    lead_at_0 = contrast.confidence[place] - contrast.confidence
    lead_at_1 = contrast.penalty - contrast.penalty[place]
    if ((lead_at_0 < 0) & (lead_at_1 <= 0)).any():
        return None
    with np.errstate(divide="ignore", invalid="ignore"):
        crossings = lead_at_0 / (lead_at_0 - lead_at_1)
    low, high = crossings[lead_at_0 < 0].max(initial=0), crossings[lead_at_1 < 0].min(initial=1)
    return (float(low), float(high)) if low < high else None


def _span_text(span: tuple[float, float] | None) -> str:
    return "never" if span is None else f"{abs(span[0]):.2f} to {span[1]:.2f}"


def contrast_figure(contrast: Contrast, labels: list[str], alpha: float) -> Figure:
    """A bar to the right for each candidate's confidence, one to the left for its penalty, and a mark at its score."""
    scores = contrast.scores(alpha)
    rows, winner = list(range(len(labels))), int(scores.argmax())
    names = [plain(label, _LABEL_WIDTH) for label in labels]
    names[winner] = f"<b>▶ {names[winner]}</b>"
    bar = {"type": "bar", "orientation": "h", "y": rows, "hovertemplate": "%{x:.3f}"}
    penalties = {"name": "−α × penalty", "x": (-alpha * contrast.penalty).tolist()}
    confidences = {"name": "(1 − α) × confidence", "x": ((1 - alpha) * contrast.confidence).tolist()}
    diamond = {"symbol": "diamond", "size": 13, "color": "white", "line": {"color": "black", "width": 2}}
    dots = {"type": "scatter", "mode": "markers", "name": "score", "x": scores.tolist(), "y": rows, "marker": diamond}
    return figure(
        [
            bar | penalties | {"marker": {"color": VERMILION}},
            bar | confidences | {"marker": {"color": MODEL}},
            dots | {"hovertemplate": "%{x:.3f}"},
        ],
        barmode="relative",
        # The same range for every alpha, so that the bars move and the axis does not.
        xaxis={"range": [-1.03, float(contrast.confidence.max()) + 0.05], "fixedrange": True},
        yaxis=rows_axis(names),
        shapes=[vertical_line(float(scores[winner]), color=GREY, dash="dot", width=1.5)],
        legend={"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom", "font": {"size": 12}},
        margin={"l": 120, "r": 8, "t": 30, "b": 26},
        height=70 + 30 * max(len(rows), 3),
    )


def similarity_figure(run: Run) -> Figure:
    """The cosine between the hidden states of every two tokens."""
    assert run.directions is not None
    ids = run.prompt_ids + run.token_ids
    first = max(len(ids) - MAX_HEAT_TOKENS, 0)
    cosines = cosine_matrix(run.directions[first:], run.directions[first:]).astype(np.float64).round(2)
    # The position makes each name distinct, and Plotly thins such names out when they would overlap.
    names = [f"{plain(run.model.tokenizer.label(ids[at]), _LABEL_WIDTH)} {at}" for at in range(first, len(ids))]
    heat = {"type": "heatmap", "x": names, "y": names, "z": cosines.tolist(), "colorscale": HEAT}
    # A fixed scale, so that states that are all alike look it.
    heat |= {"zmin": min(float(cosines.min()), 0), "zmax": 1, "hovertemplate": "%{y} and %{x}: %{z}<extra></extra>"}
    heat |= {"colorbar": {"title": {"text": "cosine"}, "thickness": 12}}
    axis = {"type": "category", "showgrid": False, "automargin": True, "tickfont": {"size": 11}}
    edge = len(run.prompt_ids) - first - 0.5
    rule = {"type": "line", "line": {"color": "#1b2430", "width": 1, "dash": "dot"}}
    ends = {"0": -0.5, "1": len(names) - 0.5}
    prompt_end = [
        rule | {f"{across}{end}": edge for end in ends} | {f"{along}{end}": at for end, at in ends.items()}
        for across, along in ("xy", "yx")
    ]
    return figure(
        [heat],
        xaxis=axis | {"tickangle": -90},
        yaxis=axis | {"autorange": "reversed"},
        shapes=prompt_end if edge > 0 else [],
    )
