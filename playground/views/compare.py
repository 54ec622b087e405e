"""A comparison as tables and charts, and as the Compare tab shows it."""

import math

from typing_extensions import TypedDict

from playground.diagnosis.compare.difference import ESTIMATE, LOWER_BOUND, TOP, ComparedPosition, TokenRating
from playground.diagnosis.compare.report import ComparisonReport, WrittenText
from playground.diagnosis.compare.wording import amount, where
from playground.diagnosis.report import Verdict
from playground.sampling.formatting import precise_percent
from playground.views.figures import (
    BLUE,
    ORANGE,
    VERMILION,
    Figure,
    PlotlyJson,
    figure,
    finite,
    labelled_axis,
    plain,
    rows_axis,
)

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
    of_interest = report.first_other_draw or next(iter(report.top_changes), report.worst[0])
    return {
        "names": (report.a, report.b),
        "notes": report.notes,
        "verdict": report.verdict,
        "headline": report.summary,
        "findings": report.findings,
        "reply_from": report.reply_from,
        "totals": report.totals(),
        "prompt_ids": tuple(report.ids[: report.prompt_length]),
        "written": report.written,
        "measures": {measure: measure_figure(report, measure) for measure in MEASURES},
        "table": positions_table(report),
        "first": report.compared[0].index,
        "selected": of_interest.index,
        "positions": [
            {"where": where(report, at), "figure": paired_figure(report, at), "table": paired_table(report, at)}
            for at in report.compared
        ],
    }


def comparison_tables(report: ComparisonReport, position: int | None, lists_all: bool) -> list[tuple[str, TextTable]]:
    """What follows the verdict in a terminal, with titles: the worst positions or all, and one's candidates."""
    tables = []
    if lists_all:
        tables.append(("Every position", positions_table(report)))
    elif report.differing:
        tables.append(("The positions with the highest KL", worst_table(report)))
    if position is not None:
        at = report.with_candidates(position)
        tables.append((f"Candidates at {where(report, at)}", paired_table(report, at)))
    return tables


def positions_table(report: ComparisonReport) -> TextTable:
    def row(at: ComparedPosition) -> list[str]:
        figures = amount(at.kl), precise_percent(at.total_variation), amount(at.logit_gap), at.rank_changes
        return [
            *(str(at.index), report.label(at.token) + (" ?" if at.is_guessed else "")),
            *(f"{at.mark}{each}" for each in figures),
            *_two(report, *at.tops),
            *(_two(report, *at.drawn) if at.drawn else ()),
        ]

    headers = ["position", "after", *MEASURES.values(), "top of A", "top of B"]
    if report.written:
        headers += ["A draws", "B draws"]
    return headers, [row(at) for at in report.compared]


def worst_table(report: ComparisonReport) -> TextTable:
    """The positions with the highest KL, each with the text that leads up to it."""

    def row(at: ComparedPosition) -> list[str]:
        before = report.ids[max(0, at.index + 1 - _CONTEXT_TOKENS) : at.index + 1] if at.token is not None else ()
        figures = at.mark + amount(at.kl), at.mark + precise_percent(at.total_variation)
        return [str(at.index), "".join(map(report.label, before)) or "–", *figures, *_two(report, *at.tops)]

    headers = ["position", "after", "KL", "probability moved", "top of A", "top of B"]
    return headers, [row(at) for at in report.worst]


def _two(report: ComparisonReport, mine: int | None, theirs: int | None) -> tuple[str, str]:
    return report.label(mine), ("" if mine == theirs else "≠ ") + report.label(theirs)


def _marks(at: ComparedPosition) -> list[str]:
    """What goes before A's own figures, and B's."""
    return [ESTIMATE if caveat else "" for caveat in at.caveats]


def paired_table(report: ComparisonReport, at: ComparedPosition) -> TextTable:
    def cells(score: TokenRating) -> tuple[str, str, str]:
        if math.isnan(score.prob):
            return "unlisted", "unknown", "unknown"
        if score.rank is None:
            return "cut", "0%", "-∞"
        return f"{score.rank:,}", precise_percent(score.prob), f"{score.logit:#.6g}"

    rows = [
        [
            report.label(pair.token),
            *(
                mark + cell
                for both in zip(cells(pair.a), cells(pair.b), strict=True)
                for mark, cell in zip(_marks(at), both, strict=True)
            ),
        ]
        for pair in at.pairs
    ]
    return ["token", *(f"{name} {side}" for name in ("rank", "prob.", "logit") for side in "AB")], rows


def paired_figure(report: ComparisonReport, at: ComparedPosition) -> Figure:
    pairs = at.pairs
    bar = {"type": "bar", "orientation": "h", "hovertemplate": "%{customdata}"}
    names = [plain(report.label(pair.token), _LABEL_WIDTH) for pair in pairs]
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
        yaxis=rows_axis(names, rows),
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        margin={"l": 120, "r": 20, "t": 28, "b": 26},
        height=54 + 27 * rows,
    )


def measure_figure(report: ComparisonReport, measure: str) -> Figure:
    """One measure at every position. An infinite value is a hatched bar that reaches the top."""
    values = [getattr(at, measure) or 0 for at in report.compared]
    ceiling = TOP if measure == "rank_changes" else max(filter(math.isfinite, values), default=0) or 1
    heights = [value if math.isfinite(value) else ceiling * 1.05 for value in values]
    changed = {at.index for at in report.known if at.has_other_top}
    indexes = [at.index for at in report.compared]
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
            "opacity": [1 if report.is_scored(at) else 0.3 for at in report.compared],
            "pattern": {"shape": ["" if math.isfinite(value) else "x" for value in values]},
        },
        "text": list(map(mark, report.compared, values)),
        "textposition": "outside",
        "cliponaxis": False,
        "hovertext": [
            f"{at.index}, after {plain(report.label(at.token))}: {at.mark}{show(value)}"
            for at, value in zip(report.compared, values, strict=True)
        ],
        "hoverinfo": "text",
    }
    across = {"title": {"text": "position"}, "tickformat": "d"}
    if all(at.token is not None for at in report.compared):
        labels = [plain(report.label(at.token), 9) for at in report.compared]
        across = labelled_axis(labels, tickvals=indexes, tickangle=-40, tickfont={"size": 12})
    up: PlotlyJson = {"tickformat": ".3~%"} if measure == "total_variation" else {"exponentformat": "e"}
    if report.mark:
        up["title"] = {"text": f"{report.mark} {'lower bound' if report.mark == LOWER_BOUND else 'estimate'}"}
    up["visible"] = any(map(math.isfinite, values))
    return figure(
        [bars],
        xaxis=across | {"fixedrange": True},
        yaxis=up | {"range": [0, ceiling * 1.2], "fixedrange": True, "automargin": True},
        # By column, so that a position with no bar is as easy to click as any other.
        hovermode="x",
        margin={"l": 60, "r": 8, "t": 8, "b": 62},
    )
