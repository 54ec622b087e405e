"""A response states some things twice: a token by its name and in the text, its probability alone and in a list.

Where the two disagree, the text and the written token's own figure are believed, and the rest is corrected or dropped.
"""

import codecs
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from playground.sampling.formatting import is_text, plural

if TYPE_CHECKING:
    from playground.servers.responses import ResponseChoice, ResponsePosition, ServerResponse, TokenLogprob

#: Two log-probabilities of one token differ by less than this, however they were rounded.
_ROUNDING = 0.05
#: What a server writes for a byte that is only part of a character.
REPLACEMENT = "\ufffd".encode()
DROPS_SPACES = (
    "The server names tokens without their leading space. The text shows it for the tokens that were written, but not "
    "for the other candidates."
)
SPELLS_LATIN1 = (
    "The server spells part of a character as Latin-1 letters. The text shows which of the written tokens are such "
    "parts, but not which of the other candidates."
)


def check(response: "ServerResponse") -> "ServerResponse":
    """Correct the response in place, and add a warning for each kind of fault."""
    placeholders = contradicted = 0
    for choice in response.choices:
        _name_from_text(choice)
        placeholders += _drop_placeholders(choice)
        contradicted += _drop_contradicted(choice, response.api.names_may_clash)
    if placeholders:
        response.warnings.append(
            f"The probability of {plural(placeholders, 'written token')} is unknown. The response has a logprob of 0 "
            "and no candidates there, as llama-server writes for tokens from speculative decoding. Run it without a "
            "draft model to get them."
        )
    if contradicted:
        response.warnings.append(
            f"The candidates at {plural(contradicted, 'position')} are left out, since they contradict the written "
            "token's own probability or repeat another position's list. Only the written token is shown there."
        )
    if any(choice.drops_spaces for choice in response.choices):
        response.warnings.append(DROPS_SPACES)
    if any(choice.spells_latin1 for choice in response.choices):
        response.warnings.append(SPELLS_LATIN1)
    return response


def latin1_fragment(piece: bytes) -> bytes | None:
    """The part of a character that this name would stand for, if a server had spelt its bytes as Latin-1."""
    try:
        spelt = piece.decode().encode("latin-1")
        # A part may begin with the end of one character, and end with the beginning of another.
        codecs.utf_8_decode(re.sub(rb"^[\x80-\xbf]{1,3}", b"", spelt), "strict", False)
    except UnicodeError:
        return None
    return None if is_text(spelt) else spelt


def _name_from_text(choice: "ResponseChoice") -> None:
    """Nothing changes unless the corrected names spell the whole text, which may leave out special tokens."""
    text, at = choice.text.encode(errors="replace"), 0
    if text in b"".join(position.token.piece or b"" for position in choice.positions):
        return  # The names are right. They may also spell reasoning, or a stop string.
    pieces: dict[int, bytes] = {}
    for place, position in enumerate(choice.positions):
        if not (name := position.token.piece):
            continue
        for piece in (name, b" " + name, latin1_fragment(name)):
            if piece and text.startswith(piece, at):
                at += len(piece)
                pieces |= {} if piece == name else {place: piece}
                break
    if text[at:].replace(REPLACEMENT, b""):
        return
    for place, piece in pieces.items():
        position = choice.positions[place]
        written = replace(position.token, piece=piece)
        top = tuple(written if _is_same(each, position.token) else each for each in position.top)
        choice.positions[place] = replace(position, token=written, top=top)
        choice.drops_spaces |= is_text(piece)
        choice.spells_latin1 |= not is_text(piece)


def _is_same(candidate: "TokenLogprob", written: "TokenLogprob") -> bool:
    return candidate.piece == written.piece and abs(candidate.logprob - written.logprob) < 1e-3


def _drop_placeholders(choice: "ResponseChoice") -> int:
    """A token that really had all the probability would be among its own candidates, if any were asked for."""
    were_asked_for = any(position.top for position in choice.positions)
    count = 0
    for place, position in enumerate(choice.positions):
        token = position.token
        # Only llama-server gives ids, and it gives no log-probabilities unless candidates are asked for.
        if token.logprob == 0 and not position.top and (were_asked_for or (token.id is not None and token.piece)):
            choice.positions[place] = replace(position, token=replace(token, logprob=math.nan))
            count += 1
    return count


def _drop_contradicted(choice: "ResponseChoice", names_may_clash: bool) -> int:
    earlier: set[Sequence[TokenLogprob]] = set()
    count = 0
    for place, position in enumerate(choice.positions):
        if position.top and _is_contradicted(position, position.top in earlier, names_may_clash or choice.drops_spaces):
            choice.positions[place] = replace(position, top=(), ranked=0)
            count += 1
        earlier.add(position.top)
    return count


def _is_contradicted(position: "ResponsePosition", is_repeat: bool, names_may_clash: bool) -> bool:
    """A list must hold the written token at its own probability, or else only tokens that are likelier."""
    written, top = position.token, position.top
    if math.isnan(written.logprob):
        return False
    if any(_may_be(each, written) and math.isclose(each.logprob, written.logprob, abs_tol=_ROUNDING) for each in top):
        return False
    namesakes = {(written.piece or b"").removeprefix(b" "), written.piece}
    if names_may_clash and written.id is None and any(each.piece in namesakes for each in top):
        return is_repeat
    is_listed = any((each.id, each.piece) == (written.id, written.piece) for each in top)
    is_plain = bool((written.piece or b"").strip()) and REPLACEMENT not in (written.piece or b"")
    return is_repeat or (is_listed and is_plain) or written.logprob > top[-1].logprob + _ROUNDING


def _may_be(candidate: "TokenLogprob", written: "TokenLogprob") -> bool:
    """Servers garble the names of special tokens and of parts of characters, and not always alike in both places."""
    if candidate.id is not None and written.id is not None:
        return candidate.id == written.id
    names = [each.piece for each in (candidate, written)]
    return names[0] == names[1] or not all(name and name.isascii() for name in names)
