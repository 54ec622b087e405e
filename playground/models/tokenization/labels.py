"""How a token's bytes are shown."""

from functools import lru_cache

VISIBLE = {" ": "·", "\n": "↵", "\t": "⇥"}


@lru_cache(maxsize=8192)
def piece_label(piece: bytes) -> str:
    """Blanks are made visible, and part of a character is shown as its bytes."""
    return "".join(map(_shown, piece.decode(errors="surrogateescape")))


def _shown(character: str) -> str:
    if character in VISIBLE:
        return VISIBLE[character]
    if character.isprintable() and character != "\ufffd":
        return character
    return "".join(f"<0x{byte:02X}>" for byte in character.encode(errors="surrogateescape"))
