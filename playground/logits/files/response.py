"""A saved or pasted response of a server, as the lists of candidates at each position of its text."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from playground.logits.files.contents import Contents
from playground.logits.files.lists import TokenList, from_texts
from playground.logits.files.native_responses import parse_native
from playground.servers.responses import REPLACEMENT, ResponseChoice, ResponsePosition, ServerResponse, parse_response


def read_response(documents: Sequence[Any]) -> Contents | None:
    """None unless the documents are a server's response, or the parts of its stream.

    Each choice is one text of the batch. The prompt's own positions, if it has any, come first in each.
    """
    if not (response := parse_native(documents) or parse_response(documents)):
        return None
    response.require_logprobs()
    choices = [choice for choice in response.choices if choice.positions] or [ResponseChoice()]
    texts = [[*response.prompt, *choice.positions] for choice in choices]
    rows = [[_listed(position) for position in text] for text in texts]
    notes = tuple(_notes(response, choices, is_stream=len(documents) > 1))
    contents = from_texts([[row for row, _ in text] for text in rows], "logprobs", notes)
    assert contents.lists
    token_ids = np.full(contents.values.shape[:2], -1)
    for batch, text in enumerate(rows):
        places = [place for _, place in text]
        token_ids[batch, : len(text)] = contents.lists.ids[batch, np.arange(len(text)), places]
    written = tuple(tuple(position.token.piece for position in text) for text in texts)
    warnings = tuple(response.warnings)
    return replace(contents, token_ids=token_ids, written=written, source=response.api.name, warnings=warnings)


def _listed(position: ResponsePosition) -> tuple[TokenList, int]:
    """The candidates with the written token among them, and its place in the list."""
    token, tokens = position.token, list(position.top)
    same = [
        place
        for place, other in enumerate(tokens)
        if (other.id == token.id if None not in (other.id, token.id) else other.piece == token.piece)
        and (other.id is not None or not abs(other.logprob - token.logprob) > 1e-3)
    ]
    if not same:
        tokens.append(token)
    ids = [each.id for each in tokens]
    values = np.array([each.logprob for each in tokens])
    row = TokenList(values, None if None in ids else np.array(ids), [each.piece for each in tokens], position.ranked)
    return row, same[0] if same else len(tokens) - 1


def _notes(response: ServerResponse, choices: Sequence[ResponseChoice], is_stream: bool) -> Iterator[str]:
    positions = [position for choice in choices for position in choice.positions]
    if response.api.note:
        yield response.api.note
    if response.after_sampler:
        yield (
            "llama-server takes its prob fields after its own sampler, so they are the model's own only if the "
            "request had temperature 1 and no cuts or penalties."
        )
    if positions and not response.warnings and not any(position.top for position in positions):
        yield f"Only the written tokens are listed. For the others, send {response.api.request_fields}."
    if response.prompt:
        yield f"Positions 0 to {len(response.prompt) - 1} are the prompt, from its second token."
    unreported = [position for position in positions if math.isnan(position.token.logprob)]
    if unknown := sum(_listed(position)[1] == len(position.top) for position in unreported):
        yield f"The server gave no probability for {unknown:,} of the written tokens."
    if skipped := sum(not choice.positions and bool(choice.text) for choice in response.choices):
        yield f"{skipped:,} of the response's texts have no log-probabilities, and are left out."
    if any(REPLACEMENT in (token.piece or b"") for position in positions for token in position.top):
        yield "The server writes \ufffd in place of each byte of a token that is only part of a character."
    if any(map(_joins_tokens, positions)):
        yield "The server reports a character that took several tokens as one position, with its last token's numbers."
    if is_stream and any(choice.text and not choice.finish_reason for choice in choices):
        yield "The stream does not say that it ended, so it may be cut short."


def _joins_tokens(position: ResponsePosition) -> bool:
    token = position.token
    pieces = {other.piece for other in position.top if other.id == token.id}
    return token.id is not None and bool(pieces - {token.piece, None})
