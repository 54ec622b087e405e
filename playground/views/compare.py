"""A comparison as tables and charts, and as the Compare tab shows it."""

import math

from typing_extensions import TypedDict

from playground.diagnosis.compare.difference import ESTIMATE, LOWER_BOUND, TOP, TokenRating
from playground.diagnosis.compare.measurements import ComparedPosition, Measurements
from playground.diagnosis.compare.report import ComparisonReport, WrittenText
from playground.diagnosis.compare.wording import amount, totals, where
from playground.diagnosis.report import Verdict
from playground.sampling.formatting import precise_percent
from playground.views.figures import BLUE, ORANGE, VERMILION, Figure, PlotlyJson, figure, finite, labelled_axis, plain

TextTable = tuple[list[str], list[list[str]]]

TEXT_COLUMNS = ("after", "top of A", "top of B", "A draws", "B draws", "token")
_LABEL_WIDTH = 14
_CONTEXT_TOKENS = 6
MEASURES = {
    "kl": "KL",
    "total_variation": "probability moved",
    "logit_gap": "largest logit difference",
    "rank_changes": "rank changes",
}


class PositionView(TypedDict):
    where: str
    figure: Figure
    table: TextTable


class ComparisonView(TypedDict):
    names: tuple[str, str]
    notes: list[str]
    verdict: Verdict
    headline: str
    findings: list[str]
    reply_from: int | None
    totals: list[tuple[str, str]]
    prompt_ids: tuple[int, ...]
    written: list[WrittenText]
    measures: dict[str, Figure]
    table: TextTable
    #: The index of the first of `positions`, and of the one to show at first.
    first: int
    selected: int
    positions: list[PositionView]


def comparison_view(report: ComparisonReport) -> ComparisonView:
    measured = report.measurements
    of_interest = measured.first_other_draw or next(iter(measured.top_changes), measured.worst)
    return {
        "names": measured.names,
        "notes": report.notes,
        "verdict": report.verdict,
        "headline": report.summary,
        "findings": report.findings,
        "reply_from": measured.reply_from,
        "totals": totals(measured),
        "prompt_ids": measured.ids[: measured.prompt_length],
        "written": report.written,
        "measures": {measure: measure_figure(measured, measure) for measure in MEASURES},
        "table": positions_table(measured),
        "first": measured.positions[0].index,
        "selected": of_interest.index,
        "positions": [
            {"where": where(measured, at), "figure": paired_figure(measured, at), "table": paired_table(measured, at)}
            for at in measured.positions
        ],
    }


def comparison_tables(measured: Measurements, position: int | None, lists_all: bool) -> list[tuple[str, TextTable]]:
    """What follows the verdict in a terminal, with titles: the worst positions or all, and one's candidates."""
    tables = []
    if lists_all:
        tables.append(("Every position", positions_table(measured)))
    elif measured.differing:
        tables.append(("The positions with the highest KL", worst_table(measured)))
    if position is not None:
        at = measured.with_candidates(position)
        tables.append((f"Candidates at {where(measured, at)}", paired_table(measured, at)))
    return tables


def positions_table(measured: Measurements) -> TextTable:
    def row(at: ComparedPosition) -> list[str]:
        found = at.difference
        figures = amount(found.kl), precise_percent(found.total_variation), amount(found.logit_gap), found.rank_changes
        return [
            *(str(at.index), measured.label(at.token) + (" ?" if at.is_guessed else "")),
            *(f"{found.mark}{each}" for each in figures),
            *_two(measured, *found.tops),
            *(_two(measured, *at.drawn) if at.drawn else ()),
        ]

    headers = ["position", "after", *MEASURES.values(), "top of A", "top of B"]
    if measured.written:
        headers += ["A draws", "B draws"]
    return headers, [row(at) for at in measured.positions]


def worst_table(measured: Measurements) -> TextTable:
    """The positions with the highest KL, each with the text that leads up to it."""

    def row(at: ComparedPosition) -> list[str]:
        before = measured.ids[max(0, at.index + 1 - _CONTEXT_TOKENS) : at.index + 1] if at.token is not None else ()
        found = at.difference
        figures = found.mark + amount(found.kl), found.mark + precise_percent(found.total_variation)
        return [str(at.index), "".join(map(measured.label, before)) or "–", *figures, *_two(measured, *found.tops)]

    headers = ["position", "after", "KL", "probability moved", "top of A", "top of B"]
    return headers, [row(at) for at in measured.worst_positions]


def _two(measured: Measurements, mine: int | None, theirs: int | None) -> tuple[str, str]:
    return measured.label(mine), ("" if mine == theirs else "≠ ") + measured.label(theirs)


def _marks(at: ComparedPosition) -> list[str]:
    """What goes before A's own figures, and B's."""
    return [ESTIMATE if is_estimate else "" for is_estimate in at.difference.estimated]


def paired_table(measured: Measurements, at: ComparedPosition) -> TextTable:
    def cells(score: TokenRating) -> tuple[str, str, str]:
        if math.isnan(score.prob):
            return "unlisted", "unknown", "unknown"
        if score.rank is None:
            return "cut", "0%", "-∞"
        return f"{score.rank:,}", precise_percent(score.prob), f"{score.logit:#.6g}"

    rows = [
        [
            measured.label(pair.token),
            *(
                mark + cell
                for both in zip(cells(pair.a), cells(pair.b), strict=True)
                for mark, cell in zip(_marks(at), both, strict=True)
            ),
        ]
        for pair in at.difference.pairs
    ]
    return ["token", *(f"{name} {side}" for name in ("rank", "prob.", "logit") for side in "AB")], rows


def paired_figure(measured: Measurements, at: ComparedPosition) -> Figure:
    pairs = at.difference.pairs
    bar = {"type": "bar", "orientation": "h", "hovertemplate": "%{customdata}"}
    names = [plain(measured.label(pair.token), _LABEL_WIDTH) for pair in pairs]
    hatched = {"color": ORANGE, "pattern": {"shape": "/", "size": 5, "fillmode": "overlay", "fgopacity": 0.4}}
    rows = max(len(pairs), TOP)

    def side(place: int, probs: list[float]) -> PlotlyJson:
        mark, letter = _marks(at)[place], "AB"[place]
        texts = ["unlisted" if math.isnan(prob) else mark + precise_percent(prob) for prob in probs]
        return bar | {"x": finite(probs), "customdata": texts, "name": f"{letter} (estimate)" if mark else letter}

    return figure(
        [
            side(0, [pair.a.prob for pair in pairs]) | {"marker": {"color": BLUE}},
            side(1, [pair.b.prob for pair in pairs]) | {"marker": hatched},
        ],
        xaxis={"tickformat": ".3~%", "rangemode": "tozero", "fixedrange": True},
        yaxis=labelled_axis(names, range=[rows - 0.5, -0.5], fixedrange=True, ticklabelstandoff=4),
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        margin={"l": 120, "r": 20, "t": 28, "b": 26},
        height=54 + 27 * rows,
    )


def measure_figure(measured: Measurements, measure: str) -> Figure:
    """One measure at every position. An infinite value is a hatched bar that reaches the top."""
    values = [getattr(at.difference, measure) or 0 for at in measured.positions]
    ceiling = TOP if measure == "rank_changes" else max(filter(math.isfinite, values), default=0) or 1
    heights = [value if math.isfinite(value) else ceiling * 1.05 for value in values]
    changed = {at.index for at in measured.known if at.difference.has_other_top}
    indexes = [at.index for at in measured.positions]
    show = precise_percent if measure == "total_variation" else amount

    def mark(at: ComparedPosition, value: float) -> str:
        if at.is_guessed:
            return "?"
        return ("≠" if at.index in changed else "") + ("∞" if math.isinf(value) else "")

    bars = {
        "type": "bar",
        "x": indexes,
        "y": heights,
        "marker": {
            "color": [VERMILION if index in changed else BLUE for index in indexes],
            "opacity": [1 if measured.is_scored(at) else 0.3 for at in measured.positions],
            "pattern": {"shape": ["" if math.isfinite(value) else "x" for value in values]},
        },
        "text": list(map(mark, measured.positions, values)),
        "textposition": "outside",
        "cliponaxis": False,
        "hovertext": [
            f"{at.index}, after {plain(measured.label(at.token))}: {at.difference.mark}{show(value)}"
            for at, value in zip(measured.positions, values, strict=True)
        ],
        "hoverinfo": "text",
    }
    across = {"title": {"text": "position"}, "tickformat": "d"}
    if all(at.token is not None for at in measured.positions):
        labels = [plain(measured.label(at.token), 9) for at in measured.positions]
        across = labelled_axis(labels, tickvals=indexes, tickangle=-40, tickfont={"size": 12})
    up: PlotlyJson = {"tickformat": ".3~%"} if measure == "total_variation" else {"exponentformat": "e"}
    if measured.mark:
        up["title"] = {"text": f"{measured.mark} {'lower bound' if measured.mark == LOWER_BOUND else 'estimate'}"}
    up["visible"] = any(map(math.isfinite, values))
    return figure(
        [bars],
        xaxis=across | {"fixedrange": True},
        yaxis=up | {"range": [0, ceiling * 1.2], "fixedrange": True, "automargin": True},
        # By column, so that a position with no bar is as easy to click as any other.
        hovermode="x",
        margin={"l": 60, "r": 8, "t": 8, "b": 62},
    )
