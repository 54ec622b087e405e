"""Getting the candidates after some token ids: the whole vocabulary, a top list by ids or by text, or a reply."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from playground.models.servers.llama_server import LlamaServer
from playground.models.servers.model.codecs import CollectedTokenizer
from playground.models.servers.model.server_model import NoCandidatesError
from playground.models.servers.model.template import CANNOT_CONTINUE, END_OF_REPLY, ROLE_MARKERS
from playground.models.servers.openai import OpenAIServer
from playground.models.servers.responses import ResponsePosition, TokenLogprob
from playground.models.servers.server import NextToken, Server
from playground.models.tokenization.tokenizer import Tokenizer
from playground.sampling.maths import Floats, Ids

#: Tokens in the first request for a reply. Each later request asks for twice as many as the last.
REPLY_TOKENS = 64
ONLY_CHAT = "This server has only a chat API for this model, and it scores no prompt. Send the prompt as a chat."
_REPLACEMENT = "\ufffd".encode()


@dataclass(frozen=True, eq=False)
class Listing:
    """One position's candidates, in as little memory as they need."""

    #: None if the server ended the text and gave no figures. `ids` is then the end-of-text token.
    logprobs: Floats | None
    #: None for the whole vocabulary, in order.
    ids: Ids | None = None
    #: How many of the first are surely the likeliest of all.
    ranked: int = 0
    #: A sentence on why these may not be the candidates after exactly the ids that were asked about.
    caveat: str | None = None

    @classmethod
    def of(cls, position: ResponsePosition, id_of: Callable[[TokenLogprob], int | None]) -> Self:
        """A candidate that `id_of` cannot name joins the unlisted ones, and those below it are no longer ranked."""
        named: dict[int, float] = {}
        ranked = position.ranked
        for place, candidate in enumerate(position.top):
            if (token := id_of(candidate)) is None or token in named:
                ranked = min(ranked, place)
            else:
                named[token] = candidate.logprob
        if not named:
            raise NoCandidatesError("Each candidate here is part of a character, and this server does not name those.")
        return cls(np.array(list(named.values())), np.array(list(named)), ranked)

    @classmethod
    def ending(cls, eos_id: int | None) -> Self:
        ended = "The server ends the text here, and gives no probabilities for that."
        if eos_id is None:
            raise NoCandidatesError(ended)
        return cls(None, np.array([eos_id]), 1, ended)

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in (self.logprobs, self.ids) if each is not None) + 1000


ListingReader = Callable[[Sequence[int]], Listing]


def whole_reader(server: LlamaServer, tokenizer: Tokenizer, width: int) -> ListingReader:
    def read(ids: Sequence[int]) -> Listing:
        logprobs, pieces = server.whole_vocabulary(ids)
        if len(pieces) != width or any(piece and piece != tokenizer.piece(token) for token, piece in enumerate(pieces)):
            raise server.client.error("now runs a model with another vocabulary. Open the model again.")
        return Listing(logprobs)

    return read


def ids_reader(server: Server, tokenizer: Tokenizer) -> ListingReader:
    def id_of(candidate: TokenLogprob) -> int | None:
        if candidate.id is None:
            raise server.unreadable()
        return candidate.id if 0 <= candidate.id < tokenizer.size else None

    return lambda ids: _listing(server.next_token(ids), id_of, tokenizer)


def _listing(found: NextToken, id_of: Callable[[TokenLogprob], int | None], tokenizer: Tokenizer) -> Listing:
    return Listing.of(found.position, id_of) if found.position else Listing.ending(tokenizer.eos_id)


class TextReader:
    """For a server that takes text, and names each candidate by its text."""

    def __init__(self, server: Server, tokenizer: Tokenizer) -> None:
        self._server, self._tokenizer = server, tokenizer
        self._is_collected = isinstance(tokenizer, CollectedTokenizer)
        self._added = tokenizer.encode_text("", add_special=True)[:1]
        self._id_of_piece: Callable[[bytes], int | None]
        if isinstance(tokenizer, CollectedTokenizer):
            self._id_of_piece = tokenizer.id_of
        else:  # SentencePiece has "A" both as a byte and, later, as an ordinary token. The later one is meant.
            self._id_of_piece = {tokenizer.piece(token): token for token in range(tokenizer.size)}.get

    def __call__(self, ids: Sequence[int]) -> Listing:
        text, is_same_split = self._text(list(ids))
        found = self._server.next_token(text)
        listing = _listing(found, self._id_of, self._tokenizer)
        if self._is_collected or listing.caveat or (is_same_split and found.prompt_tokens in (None, len(ids))):
            return listing
        return replace(listing, caveat="The server takes text, and splits this text into other tokens than these.")

    def _id_of(self, candidate: TokenLogprob) -> int | None:
        """Part of a character is not named: a server garbles it, and could not be sent it either."""
        piece = candidate.piece
        return self._id_of_piece(piece) if piece and _REPLACEMENT not in piece and _is_text(piece) else None

    def _text(self, ids: list[int]) -> tuple[str, bool]:
        """The text to send, and whether encoding it gives these ids again."""
        tokenizer = self._tokenizer
        own = ids[1:] if ids[:1] == self._added else ids
        if not (text := tokenizer.decode(own)):
            raise NoCandidatesError("This server takes text, so it cannot be asked what follows the start token alone.")
        if not _is_text(b"".join(map(tokenizer.piece, own))):
            raise NoCandidatesError("This server takes text, so it cannot be asked what follows part of a character.")
        if self._is_collected or tokenizer.encode_text(text, add_special=True) == ids:
            return text, True
        unspaced = text  # SentencePiece puts a space of its own after each special token.
        for marker in {tokenizer.text(token) for token in own if tokenizer.is_special(token)}:
            unspaced = unspaced.replace(f"{marker} ", marker)
        return (unspaced, True) if tokenizer.encode_text(unspaced, add_special=True) == ids else (text, False)


def _is_text(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


class ReplyReader:
    """For a server with only a chat API. It is asked for its likeliest reply, and only that reply can be followed."""

    def __init__(self, server: OpenAIServer, tokenizer: CollectedTokenizer) -> None:
        self._server, self._tokenizer = server, tokenizer
        self._roles = {tokenizer.id_of(marker.encode()): role for role, marker in ROLE_MARKERS.items()}
        self._reply = functools.lru_cache(maxsize=32)(self._ask)

    def __call__(self, ids: Sequence[int]) -> Listing:
        starts = [place for place, token in enumerate(ids) if token in self._roles]
        if not starts or starts[0] != 0 or self._roles[ids[starts[-1]]] != "assistant":
            raise NoCandidatesError(ONLY_CHAT)
        messages = tuple(
            (self._roles[ids[start]], self._tokenizer.decode(ids[start + 1 : end]).removesuffix(END_OF_REPLY))
            for start, end in pairwise(starts)
        )
        written, most = list(ids[starts[-1] + 1 :]), REPLY_TOKENS
        if written[-1:] == [self._tokenizer.eos_id]:
            raise NoCandidatesError("The reply has ended.")
        while True:
            path, listings = self._reply(messages, most)
            if path[: len(written)] != written[: len(path)]:
                raise NoCandidatesError(CANNOT_CONTINUE)
            if len(written) < len(listings):
                return listings[len(written)]
            if len(path) < most:
                raise NoCandidatesError(CANNOT_CONTINUE)
            most *= 2

    def _ask(self, messages: tuple[tuple[str, str], ...], most: int) -> tuple[list[int], list[Listing]]:
        """The reply's tokens, and the candidates that each was chosen from."""
        reply = self._server.greedy_reply([{"role": role, "content": text} for role, text in messages], most)
        path = [self._id_of(position.token) for position in reply.positions]
        listings = [Listing.of(position, self._id_of) for position in reply.positions]
        if reply.finish_reason == "stop":
            listings.append(Listing.ending(self._tokenizer.eos_id))
        return [-1 if token is None else token for token in path], listings

    def _id_of(self, candidate: TokenLogprob) -> int | None:
        return self._tokenizer.id_of(candidate.piece) if candidate.piece else None
