"""Getting the candidates after some token ids: the whole vocabulary, a top list by ids or by text, or a reply."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Self

import numpy as np

from playground.models.model import NoCandidatesError
from playground.models.tokenization.tokenizer import Tokenizer
from playground.sampling.formatting import is_text
from playground.sampling.maths import Floats, Ids
from playground.servers.candidate_names import MARKER, CandidateNames
from playground.servers.llama_server import EVERY_TOKEN, LlamaServer, softmax_rounding
from playground.servers.openai import OpenAIServer
from playground.servers.responses import DROPS_SPACES, ResponseChoice, ResponsePosition, TokenLogprob
from playground.servers.server import Server
from playground.servers.tokens import CANNOT_CONTINUE, END_OF_REPLY, ROLE_MARKERS, CollectedTokenizer

#: Tokens in the first request for a reply. Each later request asks for twice as many as the last.
REPLY_TOKENS = 64
ONLY_CHAT = "This server has only a chat API for this model, and it scores no prompt. Send the prompt as a chat."
_OTHER_SPLIT = "The server takes text, and splits this text into other tokens than these."
_GUESSED_END = (
    "The server lists a token without a name here. It is taken for the end of text, but may be another control token "
    "or part of a character."
)


@dataclass(frozen=True, eq=False)
class Listing:
    """One position's candidates, in as little memory as they need."""

    #: None if the server gave no figures. `ids` is then the one token that it wrote.
    logprobs: Floats | None
    #: None for the whole vocabulary, in order.
    ids: Ids | None = None
    #: How many of the first are surely the likeliest of all.
    ranked: int = 0
    #: A sentence on why these may not be the candidates after exactly the ids that were asked about.
    caveat: str | None = None
    #: The candidates whose name is a guess, each with a sentence on why.
    guessed: Mapping[int, str] = field(default_factory=dict)
    #: For the candidates that the server has been seen to write: whether it ends the text there.
    ends: Mapping[int, bool] = field(default_factory=dict)
    #: As in `Distribution`.
    rounding: tuple[float, float] = (0.0, 0.0)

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
            raise NoCandidatesError(
                "Each candidate here is a control token or part of a character, and this server names none."
            )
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


#: The tokenizer is an argument, since each visitor to a server without a vocabulary has their own.
ListingReader = Callable[[Sequence[int], Tokenizer], Listing]


def llama_reader(server: LlamaServer, width: int, top: int = EVERY_TOKEN) -> ListingReader:
    """It lists every token, or the `top` likeliest if that is fewer."""

    def read(ids: Sequence[int], tokenizer: Tokenizer) -> Listing:
        logprobs, pieces = server.candidates(ids, top)
        server.check_unchanged()  # It answers under any model's name, so a restart would not show otherwise.
        is_known = (0 <= token < width and piece in (b"", tokenizer.piece(token)) for token, piece in pieces.items())
        if len(pieces) not in (top, width) or not all(is_known):
            raise server.client.error("now runs a model with another vocabulary. Open the model again.")
        if len(pieces) == width:
            return Listing(logprobs)
        return Listing(logprobs, np.array(list(pieces)), top, rounding=softmax_rounding(width))

    return read


class _EndTokens:
    """The server's word on which special tokens end a text. It is asked the first time that each is the likeliest."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._is_end: dict[bytes, bool | None] = {}

    def added_to(self, listing: Listing, prompt: str | Sequence[int], tokenizer: Tokenizer) -> Listing:
        pieces = {int(token): tokenizer.piece(token) for token in np.asarray(listing.ids)}
        best, piece = next(iter(pieces.items()))
        is_marker = isinstance(tokenizer, CollectedTokenizer) and MARKER.fullmatch(piece)
        if listing.ranked and (tokenizer.is_special(best) or is_marker) and piece not in self._is_end:
            self._is_end[piece] = _ends_at(self._server.greedy(prompt), best, piece)
        said = {token: self._is_end.get(piece) for token, piece in pieces.items()}
        return replace(listing, ends={token: is_end for token, is_end in said.items() if is_end is not None})


def _ends_at(reply: ResponseChoice, token: int, piece: bytes) -> bool | None:
    """Whether a greedy text stops at this token. None if it starts with another, or was cut off too soon to tell."""
    if any(first.token.id != token and first.token.piece != piece for first in reply.positions[:1]):
        return None
    if len(reply.positions) > 1:
        return False
    if reply.finish_reason == "stop" and reply.text.encode(errors="replace") in (b"", piece):
        return True
    return False if reply.text else None


def ids_reader(server: Server) -> ListingReader:
    ends = _EndTokens(server)

    def read(ids: Sequence[int], tokenizer: Tokenizer) -> Listing:
        def id_of(candidate: TokenLogprob) -> int | None:
            if candidate.id is None:
                raise server.unreadable()
            return candidate.id if 0 <= candidate.id < tokenizer.size else None

        if (position := server.next_token(ids).position) is None:
            return Listing.ending(tokenizer.eos_id)
        return ends.added_to(Listing.of(position, id_of), ids, tokenizer)

    return read


class TextReader:
    """For a server that takes text, and names each candidate by its text."""

    def __init__(self, server: Server, tokenizer: Tokenizer, eos_ids: Sequence[int]) -> None:
        self._server, self._eos_ids, self._ends = server, eos_ids, _EndTokens(server)
        self._added = tokenizer.encode_text("", add_special=True)[:1]
        # SentencePiece has "A" both as a byte and, later, as an ordinary token. The later one is meant.
        size = 0 if isinstance(tokenizer, CollectedTokenizer) else tokenizer.size
        self._vocabulary = {tokenizer.piece(token): token for token in range(size)}
        control = [
            tokenizer.piece(token) for token in range(size) if tokenizer.is_special(token) and token not in eos_ids
        ]
        self._names = CandidateNames(server, self._vocabulary or None, control)

    def __call__(self, ids: Sequence[int], tokenizer: Tokenizer) -> Listing:
        text, is_same_split = self._text(list(ids), tokenizer)
        found = self._server.next_token(text)
        # Of several ends of text, the one that has ended this conversation's turns is the likeliest.
        ends = (token for token in (*reversed(ids), tokenizer.eos_id, *self._eos_ids) if token in self._eos_ids)
        end = next(ends, None)
        if found.position is None:
            return Listing.ending(end)
        vocabulary = self._vocabulary
        named = self._names.named(text, found.position, b"" if end is None else tokenizer.piece(end))
        id_of = tokenizer.id_of_candidate if isinstance(tokenizer, CollectedTokenizer) else vocabulary.get
        listing = Listing.of(named.position, lambda candidate: id_of(candidate.piece) if candidate.piece else None)
        if named.has_guessed_end and end is not None:
            listing = replace(listing, guessed={end: _GUESSED_END})
        if named.caveat:
            listing = replace(listing, caveat=named.caveat)
        elif vocabulary and not (is_same_split and found.prompt_tokens in (None, len(ids))):
            listing = replace(listing, caveat=_OTHER_SPLIT)
        return self._ends.added_to(listing, text, tokenizer)

    def _text(self, ids: list[int], tokenizer: Tokenizer) -> tuple[str, bool]:
        """The text to send, and whether encoding it gives these ids again."""
        own = ids[1:] if ids[:1] == self._added else ids
        if not (text := tokenizer.decode(own)):
            raise NoCandidatesError("This server takes text, so it cannot be asked what follows the start token alone.")
        if not is_text(b"".join(map(tokenizer.piece, own))):
            raise NoCandidatesError("This server takes text, so it cannot be asked what follows part of a character.")
        if not self._vocabulary or tokenizer.encode_text(text, add_special=True) == ids:
            return text, True
        unspaced = text  # SentencePiece puts a space of its own after each special token.
        for marker in {tokenizer.text(token) for token in own if tokenizer.is_special(token)}:
            unspaced = unspaced.replace(f"{marker} ", marker)
        return (unspaced, True) if tokenizer.encode_text(unspaced, add_special=True) == ids else (text, False)


class ReplyReader:
    """For a server with only a chat API. It is asked for its likeliest reply, and only that reply can be followed."""

    def __init__(self, server: OpenAIServer, tokenizer: CollectedTokenizer) -> None:
        self._server = server
        self._roles = {tokenizer.id_of(marker.encode()): role for role, marker in ROLE_MARKERS.items()}
        self._reply = functools.lru_cache(maxsize=128)(self._ask)

    def __call__(self, ids: Sequence[int], tokenizer: Tokenizer) -> Listing:
        assert isinstance(tokenizer, CollectedTokenizer)
        starts = [place for place, token in enumerate(ids) if token in self._roles]
        if not starts or starts[0] != 0 or self._roles[ids[starts[-1]]] != "assistant":
            raise NoCandidatesError(ONLY_CHAT)
        messages = tuple(
            (self._roles[ids[start]], tokenizer.decode(ids[start + 1 : end]).removesuffix(END_OF_REPLY))
            for start, end in pairwise(starts)
        )
        if ids[-1] == tokenizer.eos_id:
            raise NoCandidatesError("The reply has ended.")
        written, most = [tokenizer.piece(token) for token in ids[starts[-1] + 1 :]], REPLY_TOKENS
        while True:
            reply = self._reply(messages, most)
            path = [position.token.piece for position in reply.positions]
            if path[: len(written)] != written[: len(path)]:
                raise NoCandidatesError(CANNOT_CONTINUE)
            if len(written) < len(path):
                return _reply_listing(reply, len(written), tokenizer)
            if len(written) == len(path) and reply.finish_reason == "stop":
                return Listing.ending(tokenizer.eos_id)
            if len(path) < most:
                raise NoCandidatesError(CANNOT_CONTINUE)
            most *= 2

    def _ask(self, messages: tuple[tuple[str, str], ...], most: int) -> ResponseChoice:
        return self._server.greedy_reply([{"role": role, "content": text} for role, text in messages], most)


def _reply_listing(reply: ResponseChoice, place: int, tokenizer: CollectedTokenizer) -> Listing:
    position = reply.positions[place]
    written = position.token
    if not position.top and written.piece and math.isnan(written.logprob):
        unknown = "The server wrote this token, and gave no probabilities for it."
        return Listing(None, np.array([tokenizer.id_of_candidate(written.piece)]), 1, unknown)
    top = position.top or (written,)
    # A greedy reply's token is among the likeliest, so it was not added to the list.
    listing = Listing.of(
        replace(position, top=top, ranked=len(top)),
        lambda candidate: tokenizer.id_of_candidate(candidate.piece) if candidate.piece else None,
    )
    listing = replace(listing, caveat=DROPS_SPACES if reply.drops_spaces else None)
    # The reply itself shows whether the text goes on after a token that looks like an end.
    goes_on = written.piece and place + 1 < len(reply.positions)
    return replace(listing, ends={tokenizer.id_of(written.piece or b""): False}) if goes_on else listing
