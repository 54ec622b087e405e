"""Exporting a run as a link, a file, a table or a report, and opening a link or a file."""

from typing import Annotated, Any

from playground.decoding.formats.run_file import SavedRun, prompt_length, read_file, read_link
from playground.decoding.formats.saving import check_pieces, renumbered, with_pieces
from playground.decoding.prompt import checked_ids
from playground.errors import PlaygroundError
from playground.lessons.pitfalls import faulty_hooks
from playground.lru_cache import MEGABYTE
from playground.sampling import Settings
from playground.ui.json_types import Request, dump_of
from playground.ui.services import Services
from playground.ui.tabs.explore.steps import Position, PositionRequest
from playground.views.export.html import run_report
from playground.views.export.spreadsheet import candidates_csv

OpenedRun = Annotated[dict[str, Any], dump_of(SavedRun)]


class RunRequest(Request):
    run: SavedRun


class LinkRequest(Request):
    link: str


def link(request: RunRequest, services: Services) -> str:
    return _to_keep(request.run, services).to_link()


def save(request: RunRequest, services: Services) -> str:
    return _to_keep(request.run, services).to_json()


def _to_keep(run: SavedRun, services: Services) -> SavedRun:
    """Saving loads no model, so it works while a model's server is down."""
    model = services.models.loaded(run.model) if run.model in services.models.names else None
    return with_pieces(run, model) if model else run


def open_link(request: LinkRequest, services: Services) -> OpenedRun:
    return _opened(read_link(request.link, services.limits.request_bytes), services)


def open_file(request: Request, services: Services, data: bytes) -> OpenedRun:
    return _opened(read_file(data), services)


def _opened(run: SavedRun, services: Services) -> OpenedRun:
    """The page sends a run back whole to open, share or export it, so a run must fit in one request."""
    size, limit = len(RunRequest(run=run).model_dump_json(exclude_none=True).encode()), services.limits.request_bytes
    if size > limit:
        elsewhere = " Open it on your own machine." if services.hosted else ""
        raise PlaygroundError(
            f"That run has {len(run.nodes):,} tokens in its branches and takes {size / MEGABYTE:.2f} MB without "
            f"indentation, but this page works with runs of up to {limit / MEGABYTE:g} MB.{elsewhere}"
        )
    if run.pieces and run.model in services.models.names:
        run = renumbered(run, services.model(run.model))
    return run.model_dump(exclude_none=True)


def admit(request: RunRequest, services: Services) -> dict[int, str]:
    """Check that this server can continue a saved run. Returns labels for its tokens and those in its logit bias."""
    run = request.run
    model = services.same_model(run.model, run.fingerprint)
    if model.vocab_size != run.vocab_size:
        raise PlaygroundError(
            f"That run was made with a model of {run.vocab_size:,} tokens, but {run.model} here has "
            f"{model.vocab_size:,}. Open it where it was made."
        )
    check_pieces(run, model)
    path = run.path()
    services.text(model, [node.id for node in path], prompt_length(path))
    faulty_hooks(run.sampler.bugs)
    tokens = {*(node.id for node in run.nodes), *Settings.from_dict(run.sampler.settings).logit_bias}
    return {token: model.tokenizer.label(token) for token in checked_ids(model, list(tokens))}


def csv(request: PositionRequest, services: Services) -> str:
    at = Position.of(request, services)
    tokens = at.shown_tokens(request.top)
    return candidates_csv(at.outcome, at.label, tokens, request.model, at.model.decode(list(at.ids)), request.bugs)


def report(request: RunRequest, services: Services) -> str:
    admit(request, services)
    model = services.bound(services.model(request.run.model), request.run.source)
    return run_report(request.run, model, services.cache, processors=services.processors)
