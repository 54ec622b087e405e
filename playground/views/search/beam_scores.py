"""How the beams rank, and what the length penalty has to do with it."""

from collections.abc import Sequence

import numpy as np
from typing_extensions import TypedDict

from playground.decoding.run import Run
from playground.sampling import SPECS
from playground.sampling.formatting import number, plural
from playground.views.figures import Figure, figure, note_above, series_line, vertical_line
from playground.views.search.beam_reasons import score_text

_STATES = {None: "alive", "eos": "end of text", "stop": "stop string", "constraint": "constraint met"}


class BeamRow(TypedDict):
    text: str
    token_ids: Sequence[int]
    group: int
    state: str
    running_score: str
    length: int
    score: str


def beam_rows(run: Run) -> list[BeamRow]:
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
            "score": score_text(beam.score(length_penalty)),
        }
        for beam in run.beams
    ]


def length_penalty_summary(run: Run) -> str:
    """How the length penalty ranks the texts that were found.

    A search with another penalty may find others, since it also decides which finished texts are kept and when to stop.
    """
    best = run.beams[0]
    place, unpenalised = max(enumerate(run.beams, 1), key=lambda pair: pair[1].running_score)
    if len(run.beams) == 1:
        order = "There is only one text."
    elif len({len(beam.token_ids) for beam in run.beams}) == 1:
        order = "These texts are equally long, so the length penalty cannot change their order."
    elif unpenalised.running_score == best.running_score:
        order = "Of these texts, text 1 has the best running score as well as the best score."
    else:
        order = (
            f"Of these texts, text {place} ({plural(len(unpenalised.token_ids), 'token')}) has the best running score, "
            f"but the length penalty puts text 1 ({plural(len(best.token_ids), 'token')}) first."
        )
    return f"{order} A search with another length penalty may find other texts."


def length_penalty_figure(run: Run) -> Figure:
    """The rank that each of these texts would have under each length penalty."""
    low, high, step = SPECS["length_penalty"].slider or (0, 0, 1)
    used = run.settings.length_penalty
    penalties = np.union1d(np.arange(low, high + step / 2, step).round(6), [used])
    scores = np.array([[beam.score(penalty) for penalty in penalties] for beam in run.beams])
    ranks = np.argsort(np.argsort(-scores, axis=0, kind="stable"), axis=0) + 1
    shared = {"x": penalties.tolist(), "hovertemplate": "rank %{y} of these texts at length penalty %{x}"}
    lines = [series_line(at, 2.5, name=f"text {at + 1}", y=row, **shared) for at, row in enumerate(ranks.tolist())]
    name = {"xref": "paper", "x": 1, "xanchor": "left", "showarrow": False}
    marker = note_above(used, f"used: {used:g}")
    return figure(
        lines,
        xaxis={"title": {"text": "length penalty"}, "zeroline": False},
        yaxis={
            "title": {"text": "rank of these"},
            "range": [len(lines) + 0.5, 0.5],
            "dtick": 1,
            "showgrid": False,
            "ticklabelstandoff": 4,
        },
        shapes=[vertical_line(used, width=1)],
        annotations=[marker, *(name | {"y": line["y"][-1], "text": line["name"]} for line in lines)],
        margin={"l": 44, "r": 60, "t": 24, "b": 44},
        height=90 + 20 * max(run.settings.num_beams, 4),
        showlegend=False,
    )
