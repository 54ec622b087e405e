"""Text that the user types to be forced, as tokens."""

from collections.abc import Sequence

from pydantic import Field
from typing_extensions import TypedDict

from playground.decoding.prompt import check_characters
from playground.decoding.scoring.continuation import continue_ids
from playground.errors import PlaygroundError
from playground.ui.routes import quick
from playground.ui.services import Services
from playground.ui.tabs.explore.position import Position, PositionRequest


class TypedRequest(PositionRequest):
    text: str = Field(min_length=1)


class TypedTokens(TypedDict):
    position: int
    ids: Sequence[int]
    #: The labels of the earlier tokens that the new ones replace.
    merged: str


def typed(request: TypedRequest, services: Services) -> TypedTokens:
    """The tokens to force, and the position of the first. That is earlier if the text merges with what precedes it."""
    services.will_wait()
    at = Position.of(request, services)
    at.model.require("token_ids")
    check_characters(at.model, len(request.text))
    # A constraint starts where the prompt ends, so then the prompt must stay whole.
    keep = request.prompt_length if at.settings.constraint else 1
    kept, ids = continue_ids(at.model.tokenizer, at.ids, request.text, keep)
    if not ids:
        raise PlaygroundError("This model's tokenizer makes no token of that text.")
    services.text(at.model, [*at.ids[:kept], *ids], min(kept, request.prompt_length))
    return {"position": kept, "ids": ids, "merged": "".join(map(at.label, at.ids[kept:]))}


ROUTES = (quick(typed, "typed"),)
