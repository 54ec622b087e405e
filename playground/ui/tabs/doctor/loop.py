"""Naming the bug in a decode loop, from its prompt's ids or from the logits that it saved."""

from collections.abc import Generator
from dataclasses import replace

from pydantic import Field

from playground.diagnosis.compare import Comparison, FileSide, ModelSide
from playground.diagnosis.prompts.check import check_prompt_ids
from playground.errors import PlaygroundError
from playground.logits.files import parse_ids
from playground.ui.json_types import FractionDone
from playground.ui.routes import Request, long
from playground.ui.services import Services
from playground.ui.tabs.doctor.files import contents_of
from playground.views.verdict import LoopView, prompt_view, saved_loop_view

#: A loop's bug shows in its first steps, so the page needs no more of a file. The command has no limit.
MAX_ROWS = 2048


class LoopRequest(Request):
    model: str
    #: From the route doctor/read. Without it, only the ids are checked.
    logits: str | None = None
    name: str = Field("The pasted text", max_length=1024)
    ids: str = ""
    prompt: str = ""
    chat: bool | None = None


def loop(request: LoopRequest, services: Services) -> Generator[FractionDone, None, LoopView]:
    model, ids = services.model(request.model), list(parse_ids(request.ids))
    if ids:
        services.text(model, ids, len(ids))
    if request.logits is None:
        if request.prompt:  # The page's limit on a prompt's length holds even where only the ids are checked.
            services.prompt(model, request.prompt, bool(request.chat))
        if not ids:
            raise PlaygroundError("Give the prompt's ids, or a file of the logits that your loop saved.")
        return prompt_view(check_prompt_ids(model.tokenizer, ids, request.prompt or None, request.chat))

    saved = FileSide.of(request.name, contents_of(request.logits, services))
    if saved.ids:
        services.text(model, saved.ids, saved.prompt_length or len(saved.ids))
    if len(saved.values) > MAX_ROWS:
        raise PlaygroundError(f"This page reads at most {MAX_ROWS:,} rows. Save the loop's first dozen steps.")
    if ids and request.prompt and not saved.ids:  # The ids are the loop's own, to be held against the text.
        saved, ids = replace(saved, ids=tuple(ids)), []
    side, prompt = ModelSide(request.model, model), ids or request.prompt or None
    comparison = Comparison(side, saved, prompt, chat=bool(request.chat), prepare=services.prompt)
    services.limits.check("new_tokens", comparison.unknown_tokens)
    positions = []
    for at in comparison:
        positions.append(at)
        yield {"fraction": len(positions) / len(comparison.positions)}
    return saved_loop_view(comparison.report(positions))


ROUTES = (long(loop, "loop"),)
