"""Why a constraint rules a token out, and whether it forces one. The parser is read at the byte where a token fails."""

import re
import string
from collections.abc import Collection, Sequence

from playground.sampling.constraints.matcher import Matcher
from playground.sampling.constraints.schema import MAX_INDENT
from playground.sampling.formatting import in_words, is_text

_SHOWN_CHARACTERS = 24
_MOST_OPTIONS = 6
_BLANKS = b" \t\n\r"
_DIGITS = string.digits.encode()
_RANGES = {"a digit": _DIGITS, "a to z": string.ascii_lowercase.encode(), "A to Z": string.ascii_uppercase.encode()}
_VALUES = {
    "a number": b"-" + _DIGITS,
    "a string": b'"',
    "an object": b"{",
    "an array": b"[",
    "`true`": b"t",
    "`false`": b"f",
    "`null`": b"n",
    "`]`": b"]",
}
_IN_QUOTES = ("key", "string")
_JSON_STRING = re.compile(rb'"(?:[^"\\]|\\.)*"', re.DOTALL)


def why_out(matcher: Matcher, written: Sequence[int], token: int, eos_ids: Collection[int]) -> str:
    """A clause on why `token` cannot follow the `written` tokens, which themselves fit."""
    table, noun = matcher.table, matcher.constraint.noun
    text = b"".join(table.tokens[earlier] for earlier in written)
    if token in eos_ids:
        needs = _needs(matcher, written, b"", text, None)
        return f"the text cannot end yet: {_after(text)} {noun} {f'needs {needs}' if needs else 'needs more'}"
    if token >= table.size or token in table.special_token_ids:
        return f"it is a special or unused token, and {noun} allows only text here"
    piece = table.tokens[token]
    if not piece:
        return "it stands for no valid text"

    fitting = min(matcher.state(written, piece).fitting - len(written), len(piece) - 1)
    start, byte = piece[:fitting], piece[fitting]
    text += start
    state = matcher.state(written, start)
    if state.is_complete and not state.next_bytes:
        return f"{_after(text)} {noun} is satisfied, and the text must end"
    if matcher.constraint.name == "json_schema" and byte in _BLANKS and _json_place(text) not in _IN_QUOTES:
        if not text or state.is_complete:
            return f"the mask allows no whitespace {'after' if text else 'before'} the JSON"
        if text[-1] in _BLANKS or any(blank in state.next_bytes for blank in _BLANKS):
            return f"the mask limits whitespace to one space, or a line break and an indent of up to {MAX_INDENT}"
    if needs := _needs(matcher, written, start, text, byte):
        return f"{_after(text)} {noun} needs {needs}"
    character = piece[fitting:].decode(errors="ignore")[:1] if byte >= 0xC0 or byte < 0x80 else ""
    is_whole = bool(character) and piece[fitting:].startswith(character.encode())
    refused = _quoted(character.encode()) if is_whole else f"the byte 0x{byte:02X}"
    return f"{_after(text)} {noun} does not allow {refused}"


def is_forced(matcher: Matcher, written: Sequence[int], token: int, eos_ids: Collection[int]) -> bool:
    """Whether the text of `token`, which is allowed, is the only text that could come next. JSON whitespace aside."""
    if token in eos_ids:
        return not matcher.state(written).next_bytes
    text, piece = b"".join(matcher.table.tokens[earlier] for earlier in written), matcher.table.tokens[token]
    has_forced_byte = False
    for place, byte in enumerate(piece):
        state = matcher.state(written, piece[:place])
        is_spaced = matcher.constraint.name == "json_schema" and _json_place(text + piece[:place]) not in _IN_QUOTES
        if is_spaced and byte in _BLANKS:
            continue
        if state.is_complete or state.next_bytes.translate(None, _BLANKS if is_spaced else b"") != bytes([byte]):
            return False
        has_forced_byte = True
    return has_forced_byte


def _needs(matcher: Matcher, written: Sequence[int], start: bytes, text: bytes, refused: int | None) -> str | None:
    """All that may follow `text`, or None if there is too much to list."""
    state = matcher.state(written, start)
    place = _json_place(text) if matcher.constraint.name == "json_schema" else None
    options = state.next_bytes if place in (None, *_IN_QUOTES) else state.next_bytes.translate(None, _BLANKS)
    if place == "value":
        names = [name for name, firsts in _VALUES.items() if set(firsts) & set(options)]
        if refused is not None and refused in _VALUES["a number"] and "a number" in names:
            firsts = [_quoted(bytes([byte])) for byte in options if byte in _VALUES["a number"]]
            return f"a number to start with {in_words(firsts, 'or')}" if len(names) == 1 else None
        return in_words(names, "or")

    names = []
    for name, members in _RANGES.items():
        if set(members) <= set(options):
            names.append(name)
            options = options.translate(None, members)
    if len(options) > _MOST_OPTIONS:
        return None
    endings = [_only_way_on(matcher, written, start, byte) for byte in options]
    if not all(is_text(ending) for ending in endings):
        return None
    names += [_quoted(ending) for ending in endings]
    if state.is_complete:
        names.append("the end of the text")
    if not names:
        return None
    # JSON Schema itself would take the keys in any order.
    is_about_keys = place == "key" or (place == "before key" and refused == ord('"'))
    either = in_words(names, "or")
    return f"{either} (the mask writes keys in the schema's order)" if is_about_keys else either


def _only_way_on(matcher: Matcher, written: Sequence[int], start: bytes, byte: int) -> bytes:
    """`byte`, and what must follow it until there is a choice again."""
    ending = bytes([byte])
    while len(ending) < _SHOWN_CHARACTERS or not is_text(ending):
        state = matcher.state(written, start + ending)
        if len(state.next_bytes) != 1 or state.is_complete or len(ending) > _SHOWN_CHARACTERS + 3:
            break
        ending += state.next_bytes
    return ending


def _json_place(text: bytes) -> str:
    """Where JSON that is valid so far stops: in a "key" or "string", "before key", before a "value", or "other"."""
    bare, quote, _ = _JSON_STRING.sub(b"s", text).partition(b'"')
    brackets = []
    for byte in bare:
        if byte in b"{[":
            brackets.append(byte)
        elif byte in b"}]" and brackets:
            brackets.pop()
    last = bare.rstrip(_BLANKS)[-1:]
    if brackets[-1:] == [ord("{")] and last in (b"{", b","):
        return "key" if quote else "before key"
    return "string" if quote else "value" if last in (b"", b":", b"[", b",") else "other"


def _after(text: bytes) -> str:
    shown = text.decode(errors="backslashreplace")
    shown = shown if len(shown) <= _SHOWN_CHARACTERS else "…" + shown[-_SHOWN_CHARACTERS:]
    return f"after {_quoted(shown.encode())}" if text else "at the start"


def _quoted(text: bytes) -> str:
    shown = text.decode(errors="backslashreplace").replace("\n", "↵").replace("\t", "⇥")
    shown = re.sub("^ | $", "·", shown)
    return "`" + "".join(mark if mark.isprintable() else ascii(mark)[1:-1] for mark in shown) + "`"
