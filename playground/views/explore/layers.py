"""The logit lens: what the model would predict if it stopped after each layer."""

import math

from typing_extensions import TypedDict

from playground.sampling.candidate import Labeller
from playground.sampling.maths import Floats, rank, softmax, top_ids
from playground.views.figures import ORANGE, Figure, figure, labelled_axis, plain, token_heat

_ROW_HEIGHT = 22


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
    frame = {"margin": {"l": 68, "r": 12, "t": 48, "b": 4}, "height": max(_ROW_HEIGHT * len(lens), 90) + 52}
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
