"""The draw as charts: which token a random number picks, and how often each comes up in many draws."""

from collections.abc import Sequence
from typing import NotRequired

import numpy as np
from typing_extensions import TypedDict

from playground.sampling import Outcome
from playground.sampling.candidate import Labeller, stretch
from playground.sampling.draw import draw_many
from playground.sampling.formatting import percent, plural
from playground.sampling.maths import top_ids
from playground.views.candidates import NO_DRAW, draw_sentence
from playground.views.figures import (
    BLUE,
    GREY,
    ORANGE,
    SKY,
    Figure,
    NoView,
    PlotlyJson,
    figure,
    labelled_axis,
    note_above,
    plain,
    vertical_line,
)


class DrawView(TypedDict):
    bar: Figure
    sentence: str
    counts: NotRequired[Figure]


def draw_view(
    outcome: Outcome, label: Labeller, number: float | None, token: int | None, top: int, numbers: Sequence[float]
) -> DrawView | NoView:
    """The cumulative bar, and with `numbers`, how often they pick each token.

    `token` is what the text has at this position, if anything. `number` is None if no draw put it there.
    """
    if not np.isfinite(outcome.probs.sum()):
        return {"problem": NO_DRAW}
    tokens = [int(each) for each in top_ids(outcome.probs, top) if outcome.probs[each] > 0]
    if number is not None:
        picked, sentence = outcome.draw(number), draw_sentence(outcome, label, number, token)
    else:
        assert token is not None
        picked, sentence = token, _undrawn_sentence(outcome, label, token)
    if outcome.estimate_reason:
        sentence += f" {outcome.estimate_reason}"
    view: DrawView = {"bar": _cumulative_bar(outcome, label, number, picked, tokens), "sentence": sentence}
    if numbers:
        view["counts"] = _counts(outcome, label, tokens, numbers)
    return view


def _undrawn_sentence(outcome: Outcome, label: Labeller, token: int) -> str:
    opening = f"Nothing was drawn here: “{label(token)}” was typed or forced."
    if not outcome.raw.lists(token):
        return f"{opening} The server does not list it, so its probability is not known."
    if outcome.probs[token] == 0:
        return f"{opening} " + outcome.marked_sentence("No random number would pick it.")
    chance = outcome.marked(percent(outcome.probs[token]))
    return f"{opening} " + outcome.marked_sentence(f"A draw would pick it {chance} of the time.")


def _cumulative_bar(outcome: Outcome, label: Labeller, number: float | None, picked: int, tokens: list[int]) -> Figure:
    spans = [(label(token), *stretch(outcome, token), token == picked) for token in tokens]
    others = int(np.count_nonzero(outcome.probs)) - len(tokens)
    colours = [(SKY, "#a5d3ee")[place % 2] for place in range(len(spans))]
    if others:
        spans.append((plural(others, "other"), spans[-1][2], 1 - outcome.unlisted, False))
        colours.append("#c4c9d1")
    if outcome.unlisted:
        spans.append(("unlisted", 1 - outcome.unlisted, 1.0, False))
        colours.append("#e3e6ea")
    if picked not in tokens and outcome.probs[picked] > 0:
        spans.append((label(picked), *stretch(outcome, picked), True))
        colours.append(ORANGE)
    bar = {
        "type": "bar",
        "orientation": "h",
        "y": [0] * len(spans),
        "base": [start for _, start, _, _ in spans],
        "x": [end - start for _, start, end, _ in spans],
        "text": [plain(name, 16) for name, *_ in spans],
        "hovertext": [
            f"{plain(name)}: {outcome.marked(percent(end - start))}, {start:.4f} to {end:.4f}"
            for name, start, end, _ in spans
        ],
        "hoverinfo": "text",
        "textposition": "inside",
        "insidetextanchor": "middle",
        "textangle": 0,
        "textfont": {"color": "#111"},
        "marker": {"color": [ORANGE if span[3] else colour for span, colour in zip(spans, colours, strict=True)]},
    }
    return figure(
        [bar],
        xaxis={
            "range": [0, 1],
            "title": {"text": outcome.marked_sentence("the sampler's probabilities, end to end")},
            "showgrid": False,
        },
        yaxis={"visible": False},
        uniformtext={"mode": "hide", "minsize": 11},
        margin={"l": 10, "r": 10, "t": 26, "b": 48},
        **({} if number is None else _pointer(number, label(picked))),
    )


def _pointer(number: float, picked: str) -> PlotlyJson:
    anchor = "left" if number < 0.25 else "right" if number > 0.75 else "center"
    note = note_above(number, f"<b>{number:.3f} picks {plain(picked, 24)}</b>", xanchor=anchor)
    return {"shapes": [vertical_line(number, width=3)], "annotations": [note]}


def _counts(outcome: Outcome, label: Labeller, tokens: list[int], numbers: Sequence[float]) -> Figure:
    drawn = np.bincount(draw_many(outcome.probs, numbers), minlength=len(outcome.probs))
    shares = outcome.probs[tokens] / (1 - outcome.unlisted)  # Only listed tokens can be drawn.
    names, counts, probs = [label(token) for token in tokens], drawn[tokens].tolist(), shares.tolist()
    if others := int(np.count_nonzero(outcome.probs)) - len(tokens):
        names.append(plural(others, "other"))
        counts.append(len(numbers) - sum(counts))
        probs.append(1 - sum(probs))
    expected = np.clip(probs, 0, 1) * len(numbers)
    spread = 2 * np.sqrt(expected * (1 - expected / len(numbers)))
    places = list(range(len(names)))
    bars = {"type": "bar", "name": f"drawn, of {len(numbers):,}", "x": places, "y": counts, "hoverinfo": "y"}
    hover = outcome.marked("%{y:.1f}<extra></extra>")
    marks = {"type": "scatter", "mode": "markers", "name": "expected, ± 2σ", "x": places, "y": expected.tolist()}
    return figure(
        [
            bars | {"marker": {"color": ORANGE}},
            marks
            | {"marker": {"color": BLUE, "symbol": "diamond", "size": 9}, "hovertemplate": hover}
            | {"error_y": {"array": spread.tolist(), "color": GREY}},
        ],
        xaxis=labelled_axis([plain(name, 14) for name in names], automargin=True),
        yaxis={"title": {"text": outcome.marked_sentence("times")}, "rangemode": "nonnegative", "automargin": True},
        legend={"orientation": "h", "y": 1, "yanchor": "bottom"},
    )
