"""Naming the bug in a decode loop, from its prompt's ids or from the logits that it saved."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import Field

from playground.diagnosis.compare import Comparison, FileSide, ModelSide
from playground.diagnosis.compare.findings import findings, headline, verdict
from playground.diagnosis.logitsfile import parse_ids
from playground.diagnosis.loops.prompt_ids import check_prompt_ids
from playground.diagnosis.loops.report import ids_of
from playground.errors import PlaygroundError
from playground.ui.server.routes import Request, long
from playground.ui.server.services import Services
from playground.ui.tabs.doctor.files import contents_of

#: A loop's bug shows in its first steps, so the page needs no more of a file. The command has no limit.
MAX_ROWS = 2048
#: Of the table of ids.
MAX_SHOWN = 400


class LoopRequest(Request):
    model: str
    #: From the route doctor/read. Without it, only the ids are checked.
    logits: str | None = None
    name: str = Field("The pasted text", max_length=1024)
    ids: str = ""
    prompt: str = ""
    chat: bool | None = None


def loop(request: LoopRequest, services: Services) -> Iterator[Any]:
    model, ids = services.model(request.model), list(parse_ids(request.ids))
    if ids:
        services.text(model, ids, len(ids))
    # The page's limit on a prompt's length holds even where only the ids are checked.
    meant = services.prompt(model, request.prompt, bool(request.chat)).ids if request.prompt else ()
    if request.logits is None:
        if not ids:
            raise PlaygroundError("Give the prompt's ids, or a file of the logits that your loop saved.")
        check = check_prompt_ids(model.tokenizer, ids, request.prompt or None, request.chat)
        shown = check.shown_rows()
        cut = [f"The table ends after {MAX_SHOWN} rows."] * (len(shown) > MAX_SHOWN)
        yield {
            "verdict": check.verdict,
            "summary": f"Found: {', '.join(check.pitfalls)}." if check.findings else check.summary,
            "findings": [finding.to_dict() for finding in check.findings],
            "source": check.source,
            "rows": [row and vars(row) for row in shown[:MAX_SHOWN]],
            "notes": [*cut, *check.notes],
        }
        return

    saved = FileSide.of(request.name, contents_of(request.logits, services))
    if saved.ids:
        services.text(model, saved.ids, saved.prompt_length or len(saved.ids))
    if len(saved.values) > MAX_ROWS:
        raise PlaygroundError(f"This page reads at most {MAX_ROWS:,} rows. Save the loop's first dozen steps.")
    comparison = Comparison(ModelSide(request.model, model), saved, ids or meant, chat=bool(request.chat))
    services.limits.check("new_tokens", comparison.positions.stop - max(len(ids or meant), len(saved.ids)))
    positions = []
    for at in comparison:
        positions.append(at)
        yield {"fraction": len(positions) / len(comparison.positions)}
    report = comparison.report(positions)
    if request.chat and not report.loop_bugs:
        check = check_prompt_ids(model.tokenizer, report.ids[: report.prompt_length], chat=True)
        report = replace(report, loop_bugs=tuple(check.findings))
    bugs = report.loop_bugs
    yield {
        "verdict": "bug" if bugs else "correct" if verdict(report) == "agree" else "unknown",
        "summary": f"Found: {', '.join(ids_of(bugs))}." if bugs else headline(report),
        "findings": [bug.to_dict() for bug in bugs],
        "source": "",
        "rows": [],
        "notes": [*(line for line in findings(report) if not any(bug.fix in line for bug in bugs)), *report.notes],
    }


ROUTES = (long(loop, "loop"),)
