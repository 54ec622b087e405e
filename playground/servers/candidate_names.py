"""Which token a server means by a candidate's name, when it lists candidates by their text alone.

A name can be wrong. Ollama from 0.30 leaves a control token's name empty, and cuts a name short at part of a character.
SGLang decodes each token alone, which loses SentencePiece's leading space, and spells such parts as Latin-1. The text
that a server writes is right, so the likeliest candidate's name is checked against it whenever it could be wrong.
"""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from playground.sampling.formatting import is_text
from playground.servers.responses import (
    DROPS_SPACES,
    REPLACEMENT,
    ResponseChoice,
    ResponsePosition,
    TokenLogprob,
    latin1_fragment,
)
from playground.servers.server import Server

#: How special tokens are spelt, for a server whose vocabulary is not known.
MARKER = re.compile(rb"<[^\s<>]+>|\[[A-Z_/]+\]")
#: The most control tokens that are tried, one request each, to find which of them a server wrote.
_MOST_TRIED = 64
_NEVER_WRITTEN = re.compile(rb"unused|reserved|placeholder|pad", re.I)
_CONTROL_CHARACTER = re.compile(rb"\xc2[\x80-\x9f]")
_JOINED = "The likeliest token here is part of a character. It is shown as the whole character that the server writes."


@dataclass(frozen=True)
class NamedPosition:
    #: A candidate whose name is not known has no piece.
    position: ResponsePosition
    caveat: str | None
    #: A candidate that had no name was taken for the end of text, without the server's word for it.
    has_guessed_end: bool


class CandidateNames:
    def __init__(self, server: Server, vocabulary: Container[bytes] | None, control_tokens: Sequence[bytes]) -> None:
        """`control_tokens` are the special tokens that do not end a text."""
        self._server, self._vocabulary = server, vocabulary
        self._control_tokens = [name for name in control_tokens if not _NEVER_WRITTEN.search(name)][:_MOST_TRIED]

    def named(self, prompt: str, position: ResponsePosition, end: bytes) -> NamedPosition:
        """`end` is the name to give an end of text."""
        server, names = self._server, [candidate.piece or b"" for candidate in position.top]
        server.spells_latin1 |= any(latin1_fragment(name) and _CONTROL_CHARACTER.search(name) for name in names)
        best, *others = position.top
        if server.drops_spaces or not names[0].strip(b" ") or latin1_fragment(names[0]):
            reply = server.greedy(prompt)
            if server.drops_spaces and reply.positions:
                # " the" and "the" have one name, so the list may hold only the less likely of them.
                best = reply.positions[0].token
                others = [each for each in position.top if not _is_namesake(each, best)]
            best = replace(best, piece=_written_name(best.piece or b"", reply, end))
        caveat = DROPS_SPACES if server.drops_spaces else None
        if not _is_whole(best.piece) and self._vocabulary is None:
            best, caveat = replace(best, piece=self._character_after(prompt)), _JOINED
        elif not best.piece and not names[0]:
            best = replace(best, piece=self._control_token_after(prompt))
        others = [replace(each, piece=self._likely_name(each.piece, prompt, best)) for each in others]
        # Ollama gives no way to ask about any candidate but the likeliest. An end is the usual control token.
        may_guess = server.kind == "ollama" and b"" in names[1:] and best.piece == names[0] != b""
        if may_guess:
            place = names.index(b"") - 1
            others[place] = replace(others[place], piece=end)
        top = tuple(each if _is_whole(each.piece) else replace(each, piece=None) for each in (best, *others))
        return NamedPosition(replace(position, top=top), caveat if top[0].piece else None, may_guess)

    def _character_after(self, prompt: str) -> bytes | None:
        """A character has at most four bytes, so four tokens finish it."""
        found = re.match(r" ?[^\x00-\x7f\ufffd]", self._server.greedy(prompt, 4).text)
        return found[0].encode(errors="replace") if found else None

    def _control_token_after(self, prompt: str) -> bytes | None:
        """The server writes the nameless token and one more. Only the right name gives the same candidates for that."""
        following = self._server.greedy(prompt, 2).positions[:1] if self._control_tokens else ()
        if not following or not following[0].top or not (following[0].token.piece or b"").isascii():
            return None
        tried = ((self._server.next_token(prompt + name.decode()).position, name) for name in self._control_tokens)
        distances = sorted((_distance(following[0], position), name) for position, name in tried if position)
        (least, name), (second, _) = [*distances, (1.0, b""), (1.0, b"")][:2]
        return name if least < 0.2 and second > 3 * least else None

    def _likely_name(self, name: bytes | None, prompt: str, best: TokenLogprob) -> bytes | None:
        """None for a name that may be part of a character."""
        if name is None:
            return None
        vocabulary = self._vocabulary
        fragment = latin1_fragment(name) if self._server.spells_latin1 else None
        if fragment and (not re.search(rb"\w", fragment) if vocabulary is None else fragment in vocabulary):
            return None
        if not self._server.drops_spaces or name.startswith(b" "):
            return name
        possible = [each for each in (name, b" " + name) if each and (vocabulary is None or each in vocabulary)]
        # Rivals mostly start alike: all of them a new word, or all of them the rest of one.
        starts_word = _is_word(name) and not prompt[-1:].isspace() and not _is_word(best.piece or b"")
        return possible[-1 if starts_word else 0] if possible else None


def _distance(first: ResponsePosition, second: ResponsePosition) -> float:
    """The mean difference in log-probability of the five likeliest tokens. Each counts for at most 1."""
    other = {each.piece: each.logprob for each in reversed(second.top)}
    mine = {each.piece: each.logprob for each in reversed(first.top[:5])}
    return sum(min(abs(logprob - other.get(name, 1)), 1) for name, logprob in mine.items()) / len(mine)


def _is_namesake(candidate: TokenLogprob, written: TokenLogprob) -> bool:
    is_alike = (candidate.piece or b"").strip(b" ") == (written.piece or b"").strip(b" ")
    return is_alike and abs(candidate.logprob - written.logprob) < 0.1


def _written_name(name: bytes, reply: ResponseChoice, end: bytes) -> bytes | None:
    if reply.finish_reason == "stop" and len(reply.positions) <= 1 and not reply.text:
        return name or end
    if MARKER.fullmatch(name):  # A text may leave special tokens out.
        return name
    text = reply.text.encode(errors="replace")
    return next((piece for piece in (name, b" " + name) if piece and text.startswith(piece)), None)


def _is_word(piece: bytes) -> bool:
    return piece.decode(errors="replace")[:1].isalpha()


def _is_whole(piece: bytes | None) -> bool:
    """Part of a character is not named: a server garbles it, and could not be sent it either."""
    return bool(piece and REPLACEMENT not in piece and is_text(piece))
