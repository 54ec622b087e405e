"""A run as a table or a chart, for a notebook."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from playground.decoding.run import Run
from playground.errors import PlaygroundError
from playground.sampling.formatting import marked, percent
from playground.sampling.settings import BEAMS
from playground.sampling.values import OneOf
from playground.views.figures import HEAT, VERMILION, Figure, figure, labelled_axis, plain
from playground.views.search.beam_tree import BeamTree
from playground.views.search.contrastive import similarity_figure

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = {
    "beam": "int64",
    "step": "int64",
    "rank": "Int64",
    "id": "int64",
    "token": "str",
    "logit": "float64",
    "logprob": "float64",
    "prob": "float64",
    "chosen": "bool",
    "sampler_prob": "float64",
    "cut_by": "object",
    "estimate_reason": "object",
}
_PLOTTED_RANKS = 8


def run_frame(run: Run) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(_frame_rows(run), columns=list(_COLUMNS), dtype=object).astype(_COLUMNS)


def _frame_rows(run: Run) -> Iterator[tuple[Any, ...]]:
    for place, beam in enumerate(run.beams):
        for step, (move, best) in enumerate(run.choices_of(beam)):
            listed = zip(best.ids.tolist(), best.logits, best.logprobs, strict=True)
            rows: list[tuple[int | None, int, float, float]] = [(rank, *row) for rank, row in enumerate(listed, 1)]
            if move.token not in best.ids:
                rows.append((None, move.token, move.logit, move.logprob))
            for rank, token, logit, logprob in rows:
                raw, sampled = (logit, logprob, np.exp(logprob)), move.sampled[token]
                label, is_chosen = run.model.tokenizer.label(token), token == move.token
                processed = sampled.prob, sampled.cut_by, run.steps[step].estimate_reason
                yield place, step, rank, token, label, *raw, is_chosen, *processed


def run_figure(run: Run, kind: str | None = None) -> Figure:
    kind = ("tree" if run.settings.strategy in BEAMS else "candidates") if kind is None else kind
    OneOf(("candidates", "tree", "similarity")).check("kind", kind)
    if not run.steps:
        raise PlaygroundError("This run has no new tokens to plot. Generate at least one.")
    if kind == "similarity" and run.directions is None:
        raise PlaygroundError("Only contrastive search keeps hidden states. Run it with strategy='contrastive'.")
    if kind == "tree" and run.settings.strategy not in BEAMS:
        raise PlaygroundError("Only beam search grows a tree. Run it with strategy='beam' and num_beams of 2 or more.")
    if kind == "tree":
        drawn = BeamTree(run).figure()
    else:
        drawn = similarity_figure(run) if kind == "similarity" else steps_figure(run)
    drawn["layout"].setdefault("height", 640)
    return drawn


def steps_figure(run: Run) -> Figure:
    """The best text's candidates by step and rank. The chosen token is outlined, and named beside its step."""
    label, choices = run.model.tokenizer.label, run.choices_of(run.beams[0])
    ranked = [best.ids[:_PLOTTED_RANKS].tolist() for _, best in choices]
    heat = {
        "type": "heatmap",
        "z": [np.exp(best.logprobs[:_PLOTTED_RANKS]).tolist() for _, best in choices],
        "text": [[plain(label(token), 12) for token in tokens] for tokens in ranked],
        "texttemplate": "%{text}",
        "textfont": {"size": 12, "color": "#1b2430"},
        "customdata": [
            [marked(percent(np.exp(value)), best.is_estimate) for value in best.logprobs[:_PLOTTED_RANKS]]
            for _, best in choices
        ],
        "hovertemplate": "%{text} %{customdata}<extra></extra>",
        "colorscale": HEAT,
        "colorbar": {"title": {"text": "raw<br>probability"}, "tickformat": ".0%", "thickness": 12},
    }
    cells = [(at, ranked[at].index(move.token)) for at, (move, _) in enumerate(choices) if move.token in ranked[at]]
    outline = {"type": "rect", "line": {"color": VERMILION, "width": 2}}
    names = [
        f"{plain(label(move.token), 14)} {marked(percent(np.exp(move.logprob)), best.is_estimate)}"
        for move, best in choices
    ]
    chosen = "chosen (an estimate)" if any(step.estimate_reason for step in run.steps) else "chosen"
    return figure(
        [heat | {"zmin": 0, "zmax": 1, "xgap": 2, "ygap": 2}],
        xaxis=labelled_axis([f"rank {rank + 1}" for rank in range(len(ranked[0]))], side="top"),
        yaxis=labelled_axis(names, autorange="reversed", automargin=True, title={"text": chosen}),
        shapes=[outline | {"x0": x - 0.5, "x1": x + 0.5, "y0": y - 0.5, "y1": y + 0.5} for y, x in cells],
        margin={"l": 56, "r": 12, "t": 30, "b": 8},
        height=max(40 + 26 * len(choices), 160),
    )
