"""Taking a run away, as a link, a file, a table or a report, and bringing one back."""

from typing import Any

from playground.decoding.rules import checked_ids
from playground.decoding.saved import SavedRun, read_file, read_link
from playground.diagnosis.pitfalls import faulty_parts
from playground.errors import PlaygroundError
from playground.ui.explore.place import Place, PlaceRequest
from playground.ui.routes import Request, long, quick, upload
from playground.ui.services import Services
from playground.ui.shell import Nothing
from playground.views.candidates import shown_tokens
from playground.views.report import run_report
from playground.views.spreadsheet import candidates_csv


class RunRequest(Request):
    run: SavedRun


class LinkRequest(Request):
    link: str


def link(request: RunRequest, services: Services) -> str:
    return request.run.to_link()


def save(request: RunRequest, services: Services) -> str:
    return request.run.to_json()


def open_link(request: LinkRequest, services: Services) -> dict[str, Any]:
    return read_link(request.link, services.limits.request_bytes).model_dump(exclude_none=True)


def open_file(request: Nothing, services: Services, data: bytes) -> dict[str, Any]:
    return read_file(data).model_dump(exclude_none=True)


def admit(request: RunRequest, services: Services) -> dict[int, str]:
    """Check that this server can carry a run on, and label its tokens."""
    run = request.run
    model = services.model(run.model)
    if model.vocab_size != run.vocab_size:
        raise PlaygroundError(
            f"That run was made with a model of {run.vocab_size:,} tokens, but {run.model} here has "
            f"{model.vocab_size:,}. Open it where it was made."
        )
    path = run.path()
    services.text(model, [node.id for node in path], sum(node.how == "prompt" for node in path))
    faulty_parts(run.sampler.bugs)
    return {token: model.tokenizer.label(token) for token in checked_ids(model, [*{node.id for node in run.nodes}])}


def labels(request: PlaceRequest, services: Services) -> dict[int, str]:
    """Of the text's tokens, and of the biased ones."""
    place = Place.of(request, services)
    return {
        token: place.label(token) for token in checked_ids(place.model, [*{*place.ids, *place.settings.logit_bias}])
    }


def csv(request: PlaceRequest, services: Services) -> str:
    place = Place.of(request, services)
    tokens = shown_tokens(place.outcome, request.top, [place.chosen])
    return candidates_csv(place.outcome, place.label, tokens, position=len(place.ids))


def report(request: RunRequest, services: Services) -> str:
    admit(request, services)
    return run_report(request.run, services.model(request.run.model), services.cache)


ROUTES = (*map(quick, (link, save, open_link, admit, labels, csv)), upload(open_file), long(report))
