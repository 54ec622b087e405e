"""Beam search as a tree: a column for each step, a band for each group, and a box for each text that was weighed."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from playground.decoding.run import BeamStepRecord, Expansion, Run, final_score
from playground.sampling.formatting import number
from playground.views.figures import GREY, SERIES, Figure, PlotlyJson, figure, plain
from playground.views.search.beam_reasons import StepReasons, step_reasons

# In pixels, for 12-pixel monospace type.
_CHARACTER, _ROW, _GAP, _TOP = 7.3, 23, 28, 26
_LABEL_WIDTH = 14
_MARKS = {"kept": "", "pruned": "✕", "finished": "■"}
#: By a node's standing: the opacity of its box, and the width of the line to it.
_WEIGHTS = {"best": (0.55, 3.5), "alive": (0.22, 1.6), "dead end": (0.07, 0.9), "pruned": (0.0, 0.5)}


@dataclass(frozen=True, eq=False)
class TreeNode:
    move: Expansion
    #: 1 for the first new token.
    step: int
    #: From the top of its group's band.
    row: int
    parent: "TreeNode | None"
    label: str
    #: On the way to the best text or to another of the present beams; or else a dead end, or pruned.
    standing: str
    #: Why it was pruned or dropped, and any diversity penalty that it paid.
    notes: tuple[str, ...] = ()

    @property
    def score_text(self) -> str:
        return f"{number(self.move.running_score)}{_MARKS[self.move.status]}"


@dataclass(frozen=True)
class ExplainedStep:
    summary: str
    reasons: list[str]
    #: Where its column is, in shares of the tree's width.
    left: float
    width: float


class BeamTree:
    """Places are in pixels across, and in rows down."""

    def __init__(self, run: Run, pruned: bool = True) -> None:
        """`pruned` is whether the pruned texts are shown."""
        self._run, self.groups = run, run.settings.num_beam_groups
        self.reasons = list(step_reasons(run))
        self.columns = _columns(run, self.reasons, pruned)
        self._nodes = [node for column in self.columns for node in column]
        self.widths = [_column_width(column) for column in self.columns]
        *self.lefts, end = accumulate((width + _GAP for width in self.widths), initial=float(_GAP))
        self.width = (end - _GAP if self.columns else 100) + 8
        # At least the usual number of rows, so that the tree keeps its height as it grows.
        usual = run.settings.num_beams // self.groups * (2 if pruned else 1)
        self.band_rows = max([usual, *(node.row + 1 for node in self._nodes)])
        self.band = self.band_rows + (0.9 if self.groups > 1 else 0)

    def explained_steps(self) -> list[ExplainedStep]:
        steps = []
        for step, (record, reasons) in enumerate(zip(self._run.steps, self.reasons, strict=True)):
            counts = Counter(move.status for move in record.expansions)
            summary = (
                f"Step {step + 1}: {counts['kept']} kept, {counts['pruned']} pruned, {counts['finished']} finished."
            )
            left, width = self.lefts[step] - _GAP / 4, self.widths[step] + _GAP / 2
            steps.append(ExplainedStep(summary, reasons.sentences, left / self.width, width / self.width))
        return steps

    def figure(self, overview: bool = False) -> Figure:
        """The tree, as wide as its labels need. An `overview` has no labels and fits any width."""
        width, rows = self.width, self.band * self.groups
        steps = {
            "tickvals": [left + wide / 2 for left, wide in zip(self.lefts, self.widths, strict=True)],
            "ticktext": [str(step) if overview else f"step {step}" for step in range(1, len(self.columns) + 1)],
        }
        fixed = {"showgrid": False, "zeroline": False, "fixedrange": True}
        layout = {
            "xaxis": fixed | steps | {"range": [0, width], "side": "top", "tickangle": 0},
            "yaxis": fixed | {"range": [rows, 0], "visible": False},
            "height": round(rows * _ROW) + _TOP + 4,
            "margin": {"l": 0, "r": 0, "t": _TOP, "b": 4},
            "font": {"family": "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace", "size": 12},
            "showlegend": False,
            "hovermode": "closest",
        }
        traces = [*self._edges(), self._boxes()]
        if overview:
            return figure([*traces, self._marks()], **layout, **self._bands(self.lefts[:1]))
        return figure([*traces, *self._labels()], **layout, **self._bands(self.lefts[::3]), width=round(width))

    def y(self, node: TreeNode) -> float:
        return (node.move.group + 1) * self.band - self.band_rows + node.row + 0.5

    def left(self, node: TreeNode) -> float:
        return self.lefts[node.step - 1]

    def right(self, node: TreeNode) -> float:
        return self.left(node) + self.widths[node.step - 1]

    def _edges(self) -> list[PlotlyJson]:
        """One trace for each look, with gaps between its lines: thousands of traces would be slow to draw."""
        traces: dict[tuple[float, str], PlotlyJson] = {}
        for node in self._nodes:
            width, colour = look = _WEIGHTS[node.standing][1], _colour(node)
            line = {"type": "scatter", "mode": "lines", "line": {"width": width, "color": colour}, "hoverinfo": "skip"}
            trace = traces.setdefault(look, line | {"x": [], "y": []})
            start = (self.right(node.parent), self.y(node.parent)) if node.parent else (2, self.y(node) - node.row)
            trace["x"] += [start[0], self.left(node), None]
            trace["y"] += [start[1], self.y(node), None]
        return [traces[look] for look in sorted(traces)]

    def _boxes(self) -> PlotlyJson:
        nodes, length_penalty = self._nodes, self._run.settings.length_penalty
        return {
            "type": "bar",
            "orientation": "h",
            "base": [self.left(node) for node in nodes],
            "x": [self.right(node) - self.left(node) for node in nodes],
            "y": [self.y(node) for node in nodes],
            "width": 0.82,
            "marker": {
                "color": [_colour(node, _WEIGHTS[node.standing][0]) for node in nodes],
                "line": {
                    "color": [_colour(node, 0.3 if node.standing in ("pruned", "dead end") else 1) for node in nodes],
                    "width": [2.5 if node.move.status == "finished" else 1 for node in nodes],
                },
            },
            "hovertext": [_hover(node, length_penalty) for node in nodes],
            "hoverinfo": "text",
        }

    def _text(self, nodes: Sequence[TreeNode], x: list[float], texts: list[str], side: str) -> PlotlyJson:
        trace = {"type": "scatter", "mode": "text", "textposition": f"middle {side}", "hoverinfo": "skip"}
        return trace | {"x": x, "y": [self.y(node) for node in nodes], "text": texts}

    def _labels(self) -> list[PlotlyJson]:
        traces = []
        for is_pruned, look in ((False, {}), (True, {"opacity": 0.62})):
            some = [node for node in self._nodes if (node.standing == "pruned") == is_pruned]
            labels = [plain(node.label, _LABEL_WIDTH) for node in some]
            labels = [
                f"<b>{text}</b>" if node.standing == "best" else text for node, text in zip(some, labels, strict=True)
            ]
            scores = [node.score_text for node in some]
            traces.append(self._text(some, [self.left(node) + 4 for node in some], labels, "right") | look)
            traces.append(self._text(some, [self.right(node) - 4 for node in some], scores, "left") | look)
        return traces

    def _marks(self) -> PlotlyJson:
        finished = [node for node in self._nodes if node.move.status == "finished"]
        middles = [(self.left(node) + self.right(node)) / 2 for node in finished]
        return self._text(finished, middles, [_MARKS["finished"]] * len(finished), "center")

    def _bands(self, named_at: Sequence[float]) -> PlotlyJson:
        """A rule above each group, and its name often enough to be in view however far the tree is scrolled."""
        if self.groups == 1:
            return {}
        rule = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "line": {"color": GREY, "width": 1, "dash": "dot"}}
        name = {"showarrow": False, "xanchor": "left", "yanchor": "top"}
        tops = [group * self.band + 0.08 for group in range(self.groups)]
        return {
            "shapes": [rule | {"y0": top, "y1": top} for top in tops],
            "annotations": [
                name | {"x": x, "y": top, "text": f"<i>group {group}</i>"}
                for group, top in enumerate(tops, 1)
                for x in named_at
            ],
        }


def _column_width(column: Sequence[TreeNode]) -> int:
    characters = max((min(len(node.label), _LABEL_WIDTH) + len(node.score_text) for node in column), default=0)
    return round((characters + 2.6) * _CHARACTER)


def _columns(run: Run, reasons: Sequence[StepReasons], pruned: bool) -> list[list[TreeNode]]:
    """Each step's nodes. They are in the order of their parents, so that no two lines in a band cross."""
    standings = dict.fromkeys(_held(run), "alive") | dict.fromkeys(enumerate(run.beams[0].path), "best")
    notes = _notes(run, reasons)
    columns: list[list[TreeNode]] = []
    parents: list[TreeNode] = []
    for step, record in enumerate(run.steps):
        order = sorted(
            (move.group, parents[move.source].row if step else 0, -move.running_score, place)
            for place, move in enumerate(record.expansions)
            if pruned or move.status != "pruned"
        )
        nodes: dict[int, TreeNode] = {}
        filled: Counter[int] = Counter()
        for group, *_, place in order:
            move = record.expansions[place]
            standing = standings.get((step, place), "pruned" if move.status == "pruned" else "dead end")
            label = run.model.tokenizer.label(move.token)
            parent, own = parents[move.source] if step else None, notes.get((step, place), ())
            nodes[place] = TreeNode(move, step + 1, filled[group], parent, label, standing, own)
            filled[group] += 1
        columns.append(list(nodes.values()))
        parents = [nodes[place] for place, move in enumerate(record.expansions) if move.status == "kept"]
    return columns


def _held(run: Run) -> set[tuple[int, int]]:
    """The step and place of each token of every text that the search still holds, even one outside `run.beams`."""
    groups = {group.number: group for step in run.steps if isinstance(step, BeamStepRecord) for group in step.groups}
    paths = [beam.path for group in groups.values() for beam in group.finished]
    live: list[tuple[int, ...]] = [()]
    for record in run.steps:
        live = [(*live[move.source], place) for place, move in enumerate(record.expansions) if move.status == "kept"]
    return {token for path in (*paths, *live) for token in enumerate(path)}


def _notes(run: Run, by_step: Sequence[StepReasons]) -> dict[tuple[int, int], tuple[str, ...]]:
    notes: dict[tuple[int, int], tuple[str, ...]] = {}
    for step, (record, reasons) in enumerate(zip(run.steps, by_step, strict=True)):
        found = [((step, place), f"Pruned: {reason}.") for place, reason in reasons.pruned.items()]
        found += [(token, f"Dropped at step {step + 1}: {reason}.") for token, reason in reasons.dropped.items()]
        for group in record.groups if isinstance(record, BeamStepRecord) else ():
            for place in group.picks:
                if paid := run.settings.diversity_penalty * group.penalised.get(record.expansions[place].token, 0):
                    found.append(((step, place), f"It paid a diversity penalty of {paid:g}."))
        for token, note in found:
            notes[token] = (*notes.get(token, ()), note)
    return notes


def _colour(node: TreeNode, opacity: float = 1.0) -> str:
    colour = GREY if node.standing == "pruned" else SERIES[node.move.group % len(SERIES)]
    return f"rgba({','.join(str(int(colour[at : at + 2], 16)) for at in (1, 3, 5))},{opacity})"


def _hover(node: TreeNode, length_penalty: float) -> str:
    ending, earlier = node.label, node.parent
    while earlier and len(ending) < 36:
        ending, earlier = earlier.label + ending, earlier.parent
    move, said = node.move, node.notes
    if node.standing == "dead end" and not any(note.startswith("Dropped") for note in said):
        said += ("Every text that grew from it was dropped later.",)
    notes = "".join(f"<br>{plain(line)}" for note in said for line in textwrap.wrap(note, 56))
    return (
        f"{'…' if earlier else ''}{plain(ending)}<br>{move.status}; the token's log-probability {number(move.logprob)}"
        f"<br>running score {number(move.running_score)}, "
        f"after the length penalty {final_score(move.running_score, node.step, length_penalty):.3f}{notes}"
    )
