"""A run as one HTML file that works offline: its text, every position's candidates, and its branches."""

import json
from collections.abc import Iterator
from typing import Any

import jinja2

from playground.decoding.formats.run_file import SavedNode, SavedRun, prompt_length
from playground.decoding.prefix_cache import PrefixCache
from playground.decoding.step import sampler_for
from playground.diagnosis.pitfalls import faulty_hooks
from playground.errors import PlaygroundError
from playground.models import Model
from playground.resources import ASSETS, plotly_script
from playground.sampling import Settings
from playground.sampling.maths import Floats, bits
from playground.views.candidates import candidate_rows, candidates_view
from playground.views.explore.draw import draw_sentence, token_sentence
from playground.views.explore.positions import along_view
from playground.views.explore.report_figure import candidates_figure


def run_report(run: SavedRun, model: Model, cache: PrefixCache) -> str:
    path = run.path()
    ids = [node.id for node in path]
    scores = list(cache.scores(model, ids))
    surprisals = [0.0, *(bits(abs(score.logprob)) for score in scores)]
    data = {
        "tokens": [
            {"label": model.tokenizer.label(node.id), "how": node.how, "surprisal": min(surprisal, 99)}
            for node, surprisal in zip(path, surprisals, strict=True)
        ],
        "views": [None, *_views(run, model, cache, path)],
        "along": along_view(scores, prompt_length(path), model.tokenizer.label) if scores else None,
        "selected": run.selected,
    }
    folder = ASSETS / "report"
    template = jinja2.Environment(autoescape=True).from_string((folder / "report.html").read_text("utf-8"))
    return template.render(
        model=run.model,
        text=model.decode(ids),
        sampler=_describe(run.sampler.settings, run.sampler.bugs),
        branches=[model.decode(branch) for branch in _other_branches(run)],
        # Inside a script element, "<" is all that could end it early.
        data=json.dumps(data, allow_nan=False).replace("<", "\\u003c"),
        style=(folder / "report.css").read_text("utf-8"),
        script=(folder / "report.js").read_text("utf-8"),
        plotly=plotly_script().read_text("utf-8"),
    )


def _views(run: SavedRun, model: Model, cache: PrefixCache, path: list[SavedNode]) -> Iterator[Any]:
    """A drawn token is shown under the sampler that drew it, and any other position under the present one."""
    ids, label = [node.id for node in path], model.tokenizer.label

    def view(position: int, logits: Floats) -> dict[str, Any]:
        node = path[position] if position < len(path) else None
        saved = run.sampler if node is None or node.sampler is None else run.samplers[node.sampler]
        sampler = sampler_for(model, Settings.from_dict(saved.settings), faulty_hooks(saved.bugs))
        try:
            outcome = sampler(logits, ids[:position], prompt_length(path[:position]))
        except PlaygroundError as error:
            return {"lines": [str(error)]}
        mark = "" if node is None else "in the text" if node.how == "prompt" else node.how
        shown = candidates_view(outcome, label, run.top, run.scale, node.id if node else None, mark)
        lines = [f"Sampler: {_describe(saved.settings, saved.bugs)}.", shown["summary"]]
        if node:
            lines.append(token_sentence(outcome, label, node.id))
        if node and node.number is not None:
            lines.append(draw_sentence(outcome, label, node.number, node.id))
        rows = candidate_rows(outcome, label, run.top, [node.id] if node else [])
        return {"figure": candidates_figure(rows, run.scale, shown["chosen"], mark), "lines": lines}

    for position, logits in enumerate(cache.rows(model, ids, 1, keep_from=len(ids)), 1):
        yield view(position, logits)
    yield view(len(ids), cache.logits(model, ids))


def _describe(settings: dict[str, Any], bugs: list[str]) -> str:
    parts = [*(f"{name} {value}" for name, value in settings.items()), *(f"BUG {bug}" for bug in bugs)]
    return ", ".join(parts) or "every stage off"


def _other_branches(run: SavedRun) -> Iterator[list[int]]:
    parents = {node.parent for node in run.nodes}
    for index in range(len(run.nodes)):
        if index not in parents and index != run.leaf:
            yield [node.id for node in run.path(index)]
