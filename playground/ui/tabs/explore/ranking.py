"""Ranking continuations of the text before the selected position, as `playground.score` does."""

from collections.abc import Sequence

from pydantic import Field
from typing_extensions import TypedDict

from playground.decoding.prompt import check_characters
from playground.decoding.scoring.result import HEADERS
from playground.decoding.scoring.scorer import score
from playground.errors import PlaygroundError
from playground.ui.routes import long
from playground.ui.services import Services
from playground.ui.tabs.explore.position import TextRequest

MAX_TEXTS = 100


class RankRequest(TextRequest):
    texts: list[str] = Field(min_length=1)
    #: The prompt as it was typed. If `ids` are its tokens, each text is encoded together with all of it.
    typed: str = ""


class RankedText(TypedDict):
    text: str
    cells: list[str]


class Ranking(TypedDict):
    headers: Sequence[str]
    rows: list[RankedText]
    notes: Sequence[str]


def rank(request: RankRequest, services: Services) -> Ranking:
    model, ids = request.opened(services)
    if len(request.texts) > MAX_TEXTS:
        raise PlaygroundError(f"That is {len(request.texts):,} texts, and the page ranks at most {MAX_TEXTS}.")
    for text in (request.typed, *request.texts):
        check_characters(model, len(text))
    services.limits.check("new_tokens", sum(len(model.tokenizer.encode_text(text, False)) for text in request.texts))
    is_typed = request.typed and tuple(model.encode(request.typed)) == ids
    scores = score(model, request.typed if is_typed else ids, request.texts)
    rows: list[RankedText] = [{"text": each.text, "cells": each.cells()} for each in scores.ranked]
    return {"headers": HEADERS, "rows": rows, "notes": scores.notes}


ROUTES = (long(rank, "rank"),)
