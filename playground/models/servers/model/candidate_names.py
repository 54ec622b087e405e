"""Which token a server means by a candidate's name, when it lists candidates by their text alone.

A name can be wrong. Ollama from 0.30 leaves a control token's name empty, and cuts a name short at part of a character.
SGLang decodes each token alone, which loses SentencePiece's leading space, and spells such parts as Latin-1. The text
that a server writes is right, so the likeliest candidate's name is checked against it whenever it could be wrong.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from playground.models.servers.consistency import is_text, latin1_fragment
from playground.models.servers.responses import ResponseChoice, ResponsePosition, TokenLogprob
from playground.models.servers.server import Server

#: How special tokens are spelt, for a server whose vocabulary is not known.
MARKER = re.compile(rb"<[^\s<>]+>|\[[A-Z_/]+\]")
_REPLACEMENT = "\ufffd".encode()
_CONTROL_CHARACTER = re.compile(rb"\xc2[\x80-\x9f]")


@dataclass(frozen=True)
class NamedPosition:
    #: A candidate whose name is not known has no piece.
    position: ResponsePosition
    #: A candidate that had no name was taken for the end of text, without the server's word for it.
    has_guessed_end: bool = False


def named_position(
    server: Server, prompt: str, position: ResponsePosition, end: bytes, is_token: Callable[[bytes], bool] | None
) -> NamedPosition:
    """`end` is the name to give an end of text. `is_token` is None if the model's vocabulary is not known."""
    names = [candidate.piece or b"" for candidate in position.top]
    server.spells_latin1 |= any(latin1_fragment(name) and _CONTROL_CHARACTER.search(name) for name in names)
    best, *others = position.top
    if server.drops_spaces or not names[0].strip(b" ") or latin1_fragment(names[0]):
        reply = server.greedy(prompt)
        if server.drops_spaces and reply.positions:
            # " the" and "the" have one name, so the list may hold only the less likely of them.
            best = reply.positions[0].token
            others = [each for each in position.top if not _is_namesake(each, best)]
        best = replace(best, piece=_written_name(best.piece or b"", reply, end))
    others = [replace(each, piece=_likely_name(server, each.piece, prompt, best, is_token)) for each in others]
    # Ollama gives no way to ask about any candidate but the likeliest. An end is the usual control token in a reply.
    may_guess = server.kind == "ollama" and b"" in names[1:] and best.piece not in (None, end)
    if may_guess:
        place = names.index(b"", 1) - 1
        others[place] = replace(others[place], piece=end)
    top = tuple(each if _is_whole(each.piece) else replace(each, piece=None) for each in (best, *others))
    return NamedPosition(replace(position, top=top), may_guess)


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


def _likely_name(
    server: Server, name: bytes | None, prompt: str, best: TokenLogprob, is_token: Callable[[bytes], bool] | None
) -> bytes | None:
    """None for a name that may be part of a character."""
    if name is None:
        return None
    fragment = latin1_fragment(name) if server.spells_latin1 else None
    if fragment and (is_token(fragment) if is_token else not re.search(rb"\w", fragment)):
        return None
    if not server.drops_spaces or name.startswith(b" "):
        return name
    possible: Sequence[bytes] = [each for each in (name, b" " + name) if each and (not is_token or is_token(each))]
    # Rivals mostly start alike: all of them a new word, or all of them the rest of one.
    starts_word = _is_word(name) and not prompt[-1:].isspace() and not _is_word(best.piece or b"")
    return possible[-1 if starts_word else 0] if possible else None


def _is_word(piece: bytes) -> bool:
    return piece.decode(errors="replace")[:1].isalpha()


def _is_whole(piece: bytes | None) -> bool:
    """Part of a character is not named: a server garbles it, and could not be sent it either."""
    return bool(piece and _REPLACEMENT not in piece and is_text(piece))
