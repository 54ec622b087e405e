"""A comparison or a sweep as one HTML file that works offline, for someone who was not there."""

import os
from pathlib import Path
from typing import Any

import jinja2

from playground.decoding.prompt_sets.sweep_result import NO_WINNER, SweepResult
from playground.diagnosis.compare.gates import GatedReport, Gates
from playground.diagnosis.compare.prompt_set.report import PromptSetReport
from playground.diagnosis.compare.report import ComparisonReport
from playground.diagnosis.compare.wording import where
from playground.errors import PlaygroundError
from playground.files import check_target, user_path, writing_into
from playground.resources import ASSETS, plotly_script
from playground.views.compare import paired_table, worst_table
from playground.views.prompt_set import ending_remark, prompt_set_view
from playground.views.sweep import sweep_figure

_SIGNATURE = b'<meta name="generator" content="Logit Playground summary" />'
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(ASSETS / "summaries"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def summary_html(result: GatedReport | SweepResult, gates: Gates | None = None) -> str:
    """With `gates`, it begins with whether the comparison passed them."""
    if isinstance(result, SweepResult):
        script = plotly_script().read_text("utf-8")
        shown = {"result": result, "advice": NO_WINNER, "remark": ending_remark, "figure": sweep_figure(result)}
        return _TEMPLATES.get_template("sweep.html").render(shown, plotly=script, failures=None)
    check = {"failures": None if gates is None else result.failures(gates), "limits": gates and gates.description}
    if isinstance(result, PromptSetReport):
        return _TEMPLATES.get_template("prompt_set.html").render(check, view=prompt_set_view(result))
    assert isinstance(result, ComparisonReport)
    return _TEMPLATES.get_template("comparison.html").render(check, view=_one_text(result))


def _one_text(report: ComparisonReport) -> dict[str, Any]:
    texts = [(f"{letter} writes", each["text"]) for letter, each in zip("AB", report.written, strict=False)]
    if report.tokenizer and report.ids:
        texts.insert(0, ("text", report.tokenizer.decode(report.ids)))
    return {
        "headline": report.summary,
        "names": (report.a, report.b),
        "findings": report.findings,
        "notes": report.notes,
        "scope": "Over the text" if report.reply_from is None else "In the reply",
        "totals": report.totals(),
        "texts": texts,
        "worst": worst_table(report),
        "positions": [(where(report, at), paired_table(report, at)) for at in report.worst],
    }


def check_path(path: str | os.PathLike[str]) -> Path:
    """Refuse a path that holds anything but an earlier summary, or that cannot be written. Call it before slow work."""
    target = user_path(path)
    check_target(target, _is_summary)
    folder = next(each for each in target.absolute().parents if os.path.lexists(each))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise PlaygroundError(f"{target} cannot be written, since {folder} is no folder that you can write in.")
    return target


def save(result: GatedReport | SweepResult, path: str | os.PathLike[str], gates: Gates | None = None) -> None:
    target = check_path(path)
    with writing_into(target.parent, _is_summary) as staging:
        (staging / target.name).write_text(summary_html(result, gates), "utf-8", errors="replace")


def _is_summary(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURE in file.read(400)
