"""The logit lens: what the model would predict if it stopped after each layer."""

from typing import Any

from playground.sampling.maths import Floats, rank, softmax, top_ids
from playground.sampling.wording import percent
from playground.views.candidates import Labeller
from playground.views.figures import HEAT, ORANGE, Figure, figure, labelled_axis, plain

_RANKS = 5
_ROW_HEIGHT = 22


def layers_view(lens: Floats, label: Labeller, chosen: int) -> dict[str, Any]:
    """`lens` is [layers, vocab]. The first layer is at the bottom, as networks are drawn."""
    tops, probs, ranks = [], [], []
    for logits in lens:
        tops.append(top_ids(logits, _RANKS).tolist())
        probs.append(softmax(logits)[tops[-1]].tolist())
        ranks.append(rank(logits, chosen))
    texts = [[_cell(label(token), token == chosen) for token in top] for top in tops]
    hovers = [
        [f"{plain(label(token))}: {percent(prob)}" for token, prob in zip(top, row, strict=True)]
        for top, row in zip(tops, probs, strict=True)
    ]
    heat: Figure = {"type": "heatmap", "z": probs, "text": texts, "hovertext": hovers, "hoverinfo": "text"}
    heat |= {"texttemplate": "%{text}", "textfont": {"color": "#111", "size": 12}, "xgap": 2, "ygap": 2}
    layers = labelled_axis([f"layer {layer + 1}" for layer in range(len(lens))], range=[-0.5, len(lens) - 0.5])
    frame = {"margin": {"l": 68, "r": 12, "t": 48, "b": 4}, "height": max(_ROW_HEIGHT * len(lens), 90) + 52}
    line = {"type": "scatter", "mode": "lines+markers", "x": ranks, "y": list(range(len(lens)))}
    title = {"text": f"rank of {plain(label(chosen), 16)}", "standoff": 4}
    return {
        "tokens": figure(
            [heat | {"colorscale": HEAT, "zmin": 0, "zmax": 1, "showscale": False}],
            xaxis=labelled_axis([f"rank {place + 1}" for place in range(_RANKS)], side="top"),
            yaxis=layers,
            **frame,
        ),
        "rank": figure(
            [line | {"line": {"color": ORANGE}, "hovertemplate": "rank %{x:,}<extra></extra>"}],
            xaxis={"type": "log", "side": "top", "title": title, "dtick": 1},
            yaxis=layers,
            **frame,
        ),
    }


def _cell(text: str, is_chosen: bool) -> str:
    return f"<b>✓{plain(text, 11)}</b>" if is_chosen else plain(text, 12)
