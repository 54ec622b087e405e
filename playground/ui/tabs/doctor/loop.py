"""Naming the bug in a decode loop, from its prompt's ids or from the logits that it saved."""

from collections.abc import Generator
from dataclasses import replace

from pydantic import Field

from playground.diagnosis.compare import Comparison, FileSide, ModelSide
from playground.diagnosis.compare.saved_logits.sources import saved_source
from playground.diagnosis.prompts.check import check_prompt_ids
from playground.diagnosis.prompts.report import PromptReport
from playground.errors import PlaygroundError
from playground.logits.files import parse_ids
from playground.models import Tokenizer
from playground.ui.json_types import FractionDone
from playground.ui.routes import Request, long
from playground.ui.services import Services
from playground.ui.tabs.doctor.files import contents_of
from playground.views.loop_verdict import LoopView, prompt_view, saved_loop_view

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
    if request.prompt:  # The page's limit on a prompt's length holds even where only the ids are checked.
        services.prompt(model, request.prompt, bool(request.chat))
    if request.logits is None:
        if not ids:
            raise PlaygroundError("Give the prompt's ids, or a file of the logits that your loop saved.")
        return prompt_view(check_prompt_ids(model.tokenizer, ids, request.prompt or None, request.chat))

    saved = FileSide.of(request.name, contents_of(request.logits, services))
    if saved.ids:
        services.text(model, saved.ids, saved.prompt_length or len(saved.ids))
    if len(saved.values) > MAX_ROWS:
        raise PlaygroundError(f"This page reads at most {MAX_ROWS:,} rows. Save the loop's first dozen steps.")
    if not (ids or saved.ids or request.prompt or model.needs_source):
        raise PlaygroundError("The saved steps hold no token ids. Give the ids that you fed, or the prompt's text.")
    shared = min(len(ids), len(saved.ids))
    if ids[:shared] != list(saved.ids[:shared]):
        raise PlaygroundError("The saved steps hold other token ids than those that you typed. Empty that box.")
    # The rows are judged on the ids that the loop fed. Those ids are then held against the text.
    own_ids = max(ids, list(saved.ids), key=len)
    prompt = (ids or None) if own_ids else request.prompt
    if model.needs_source:  # The prompt is its source, and the ids are its decoder's.
        source = saved_source(model, saved)
        services.limits.check("prompt_tokens", len(source.values) if source and source.kind == "text" else 0)
        saved, prompt, own_ids = replace(saved, ids=tuple(own_ids)), request.prompt or None, []
    side = ModelSide(request.model, model)
    comparison = Comparison(side, saved, prompt, chat=bool(request.chat), prepare=services.prompt)
    services.limits.check("new_tokens", comparison.unknown_tokens)
    positions = []
    for at in comparison:
        positions.append(at)
        yield {"fraction": len(positions) / len(comparison.positions)}
    report = comparison.report(positions)
    if not own_ids or model.tokenizer.is_ids_only:
        return saved_loop_view(report, None, model.warnings)
    length = report.measurements.prompt_length
    return saved_loop_view(report, _check_prompt(model.tokenizer, own_ids, length, request), model.warnings)


def _check_prompt(tokenizer: Tokenizer, ids: list[int], length: int, request: LoopRequest) -> PromptReport:
    """The ids may go on after the prompt, and the rows show only roughly where it ends."""
    check = check_prompt_ids(tokenizer, ids[:length], request.prompt or None, request.chat)
    spelt = ids[: len(check.expected)]
    # One token more than the text's is a mistake in the prompt, such as a trailing space, and not a reply.
    if request.prompt and spelt == check.expected and len(spelt) != length - 1:
        return check_prompt_ids(tokenizer, spelt, request.prompt, request.chat)
    return check


ROUTES = (long(loop, "loop"),)
