"""What the model predicts at every position and after each layer, and how surprising each token was."""

import math
from collections.abc import Sequence

from typing_extensions import TypedDict

from playground.decoding.prefix_cache import TokenScore
from playground.sampling.candidate import Labeller
from playground.sampling.formatting import number, percent
from playground.sampling.maths import Floats, bits, rank, softmax, top_ids
from playground.views.figures import (
    BLUE,
    ORANGE,
    Figure,
    figure,
    labelled_axis,
    plain,
    rows_axis,
    token_heat,
    vertical_line,
)

_POSITION_PIXELS = 26
_HEADERS = ("position", "token", "rank", "logit", "probability", "best", "logit", "probability", "entropy, bits")
_LAYER_PIXELS = 22


class PositionsView(TypedDict):
    figure: Figure
    headers: Sequence[str]
    rows: list[list[str]]


class AlongView(TypedDict):
    figure: Figure
    summary: str


def positions_view(
    scores: Sequence[TokenScore], before: Sequence[int], first: int, label: Labeller, ranks: int
) -> PositionsView:
    """Position by rank. `scores[i]` is of position `first + i`, which comes after the token `before[i]`."""
    probs = [[math.exp(logit - score.logsumexp) for logit in score.top_logits[:ranks].tolist()] for score in scores]
    tops = [score.top_ids[:ranks].tolist() for score in scores]
    logits = [score.top_logits[:ranks].tolist() for score in scores]
    heat = token_heat(tops, probs, [score.token for score in scores], label, logits)
    scale = {"title": {"text": "raw"}, "tickformat": ".0%", "thickness": 10, "lenmode": "pixels", "len": 150}
    rows = [f"{first + place}: {plain(label(token), 12)} →" for place, token in enumerate(before)]
    heat_map = figure(
        [heat | {"colorbar": scale | {"y": 1, "yanchor": "top"}}],
        xaxis=labelled_axis([f"rank {rank + 1}" for rank in range(ranks)], side="top", fixedrange=True),
        yaxis=rows_axis(rows, automargin=True),
        margin={"l": 20, "r": 12, "t": 28, "b": 4},
        height=max(_POSITION_PIXELS * len(rows) + 32, 190),
    )
    table = [_table_row(position, score, label) for position, score in enumerate(scores, first)]
    return {"figure": heat_map, "headers": _HEADERS, "rows": table}


def _table_row(position: int, score: TokenScore, label: Labeller) -> list[str]:
    best_logit = float(score.top_logits[0])
    own = [label(score.token), f"{score.rank:,}", number(score.logit), percent(math.exp(score.logprob))]
    best = [label(int(score.top_ids[0])), number(best_logit), percent(math.exp(best_logit - score.logsumexp))]
    return [str(position), *(own if score.rank else ["(next)", "", "", ""]), *best, f"{bits(score.entropy):.2f}"]


def along_view(scores: Sequence[TokenScore], prompt_length: int, label: Labeller) -> AlongView:
    """Entropy and surprisal at positions 1, 2, 3..., and the perplexity."""
    positions = list(range(1, len(scores) + 1))
    labels = [plain(label(score.token), 16) for score in scores]
    common = {"x": positions, "text": labels, "hovertemplate": "%{text}: %{y:.2f} bits"}
    surprisal = {"type": "bar", "name": "surprisal of the token", "y": [bits(abs(score.logprob)) for score in scores]}
    entropy = {"type": "scatter", "name": "entropy of the choice", "y": [bits(score.entropy) for score in scores]}
    ticks = {"tickvals": positions, "ticktext": labels, "automargin": True} if len(scores) <= 40 else {}
    written = scores[prompt_length - 1 :]
    parts = [("the whole text", scores), *([("the new tokens", written)] if 0 < len(written) < len(scores) else [])]
    return {
        "figure": figure(
            [
                common | surprisal | {"marker": {"color": ORANGE}, "textposition": "none"},
                common | entropy | {"line": {"color": BLUE}, "mode": "lines+markers" if ticks else "lines"},
            ],
            xaxis=ticks or {"title": {"text": "position"}},
            yaxis={"title": {"text": "bits"}, "rangemode": "tozero", "automargin": True},
            shapes=[vertical_line(prompt_length - 0.5, dash="dot", width=1)] if written else [],
            legend={"orientation": "h", "y": 1, "yanchor": "bottom"},
        ),
        "summary": "Perplexity under the raw model: "
        + ", ".join(f"{perplexity(part):,.2f} over {name}" for name, part in parts)
        + ".",
    }


def perplexity(scores: Sequence[TokenScore]) -> float:
    mean_surprisal = -sum(score.logprob for score in scores) / len(scores)
    return math.exp(mean_surprisal) if mean_surprisal < 700 else math.inf


class LayersView(TypedDict):
    tokens: Figure
    rank: Figure


def layers_view(lens: Floats, label: Labeller, chosen: int, shown: int) -> LayersView:
    """`lens` is [layers, vocab]. Each layer has `shown` tokens; the first is at the bottom, as networks are drawn."""
    tops, probs, ranks = [], [], []
    for logits in lens:
        tops.append(top_ids(logits, shown).tolist())
        probs.append(softmax(logits)[tops[-1]].tolist())
        ranks.append(rank(logits, chosen))
    layers = labelled_axis([f"layer {layer + 1}" for layer in range(len(lens))], range=[-0.5, len(lens) - 0.5])
    frame = {"margin": {"l": 68, "r": 12, "t": 48, "b": 4}, "height": max(_LAYER_PIXELS * len(lens), 90) + 52}
    line = {"type": "scatter", "mode": "lines+markers", "x": ranks, "y": list(range(len(lens)))}
    title = {"text": f"rank of {plain(label(chosen), 16)}", "standoff": 4}
    return {
        "tokens": figure(
            [token_heat(tops, probs, [chosen] * len(lens), label) | {"showscale": False}],
            xaxis=labelled_axis([f"rank {place + 1}" for place in range(shown)], side="top"),
            yaxis=layers,
            **frame,
        ),
        "rank": figure(
            [line | {"line": {"color": ORANGE}, "hovertemplate": "rank %{x:,}<extra></extra>"}],
            xaxis={
                "type": "log",
                "side": "top",
                "title": title,
                "dtick": 1,
                "range": [-0.15, math.log10(lens.shape[1]) + 0.15],
            },
            yaxis=layers,
            **frame,
        ),
    }
