"""How the beams rank, and what the length penalty has to do with it."""

from collections import Counter
from typing import Any

import numpy as np

from playground.decoding.run import Run
from playground.sampling import SPECS
from playground.sampling.formatting import number, plural
from playground.views.figures import DASHES, SERIES, Figure, figure

_STATES = {None: "alive", "eos": "end of text", "stop": "stop string", "constraint": "constraint met"}


def beam_rows(run: Run) -> list[dict[str, Any]]:
    """A row for each beam, best first, with the division that gives its score."""
    length_penalty = run.settings.length_penalty
    return [
        {
            "text": run.text_of(beam).replace("\n", "↵"),
            "token_ids": beam.token_ids,
            "group": beam.group + 1,
            "state": _STATES.get(beam.finish, "length limit"),
            "running_score": number(beam.running_score),
            "length": len(beam.token_ids),
            "score": f"{beam.score(length_penalty):#.4g}",
        }
        for beam in run.beams
    ]


def step_summary(run: Run) -> str:
    counts = Counter(move.status for move in run.steps[-1].expansions)
    summary = f"Step {len(run.steps)}: {counts['kept']} kept, {counts['pruned']} pruned, {counts['finished']} finished."
    if dead_ends := run.steps[-1].dead_ends:
        stages = " or ".join(dict.fromkeys(dead_ends.values()))
        return f"{summary} The search drops {plural(len(dead_ends), 'beam')} with no token left after {stages}."
    if run.finish and all(beam.finish in ("eos", "stop") for beam in run.beams):
        return f"{summary} The search stops, as no live text scores above the finished ones."
    return summary


def length_penalty_summary(run: Run) -> str:
    best = run.beams[0]
    if len({len(beam.token_ids) for beam in run.beams}) == 1:
        return "These texts are equally long, so the length penalty cannot change their order."
    place, unpenalised = max(enumerate(run.beams, 1), key=lambda pair: pair[1].running_score)
    if unpenalised.running_score == best.running_score:
        return "Text 1 leads on its running score too, without the length penalty."
    return (
        f"The length penalty puts text 1 ({plural(len(best.token_ids), 'token')}) first. "
        f"By running score alone, text {place} ({plural(len(unpenalised.token_ids), 'token')}) would lead."
    )


def length_penalty_figure(run: Run) -> Figure:
    """The rank that each of these texts would have under each length penalty."""
    low, high, step = SPECS["length_penalty"].slider or (0, 0, 1)
    used = run.settings.length_penalty
    penalties = np.union1d(np.arange(low, high + step / 2, step).round(6), [used])
    scores = np.array([[beam.score(penalty) for penalty in penalties] for beam in run.beams])
    ranks = np.argsort(np.argsort(-scores, axis=0, kind="stable"), axis=0) + 1
    lines = [
        {
            "type": "scatter",
            "mode": "lines",
            "name": f"text {place + 1}",
            "x": penalties.tolist(),
            "y": ranks[place].tolist(),
            "line": {"color": SERIES[place % len(SERIES)], "dash": DASHES[place % len(DASHES)], "width": 2.5},
            "hovertemplate": "rank %{y} at length penalty %{x}",
        }
        for place in range(len(run.beams))
    ]
    name = {"xref": "paper", "x": 1, "xanchor": "left", "showarrow": False}
    marker = {"x": used, "yref": "paper", "y": 1, "yanchor": "bottom", "showarrow": False, "text": f"used: {used:g}"}
    return figure(
        lines,
        xaxis={"title": {"text": "length penalty"}, "zeroline": False},
        yaxis={
            "title": {"text": "rank"},
            "range": [len(lines) + 0.5, 0.5],
            "dtick": 1,
            "showgrid": False,
            "ticklabelstandoff": 4,
        },
        shapes=[{"type": "line", "x0": used, "x1": used, "yref": "paper", "y0": 0, "y1": 1, "line": {"width": 1}}],
        annotations=[marker, *(name | {"y": line["y"][-1], "text": line["name"]} for line in lines)],
        margin={"l": 44, "r": 60, "t": 24, "b": 44},
        height=90 + 20 * max(run.settings.num_beams, 4),
        showlegend=False,
    )
