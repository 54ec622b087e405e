"""How the bytes of a user's file become text."""

import json
import re
import sys

from charset_normalizer import from_bytes

from playground.errors import PlaygroundError
from playground.files import user_path

#: Western words have an accented letter or two in a row. In other code pages, whole words are outside ASCII.
_OTHER_ALPHABET = re.compile(rb"[\xc0-\xff][\xa1-\xff]{4}")


def read_text(name: str, max_megabytes: int, if_larger: str) -> str:
    """The text of a file, or of standard input for "-". `if_larger` is advice on a file that is past the limit."""
    path = user_path(name)
    try:
        with sys.stdin.buffer if name == "-" else path.open("rb") as file:
            data = file.read(max_megabytes * 2**20 + 1)
    except OSError as error:
        raise PlaygroundError(f"Cannot read {name:.200}: {error.strerror}. Give the path of a text file.") from None
    if len(data) > max_megabytes * 2**20:
        raise PlaygroundError(f"{name} is larger than {max_megabytes} MB. {if_larger}")
    try:
        return decode_text(data)
    except PlaygroundError as error:
        raise PlaygroundError(f"{name}: {error}") from None


def decode_text(data: bytes) -> str:
    """The text of a whole file in UTF-8, UTF-16, UTF-32 or Windows-1252, without its byte order mark."""
    # Judged by how much like prose they look, a few tokens and numbers are often taken for another encoding.
    # So there are two candidates and next to no sample: Unicode wins wherever the bytes are valid in it.
    unicode_form = json.detect_encoding(data).removesuffix("-sig")
    match = from_bytes(
        data, cp_isolation=[unicode_form, "cp1252"], steps=1, chunk_size=1, threshold=100, preemptive_behaviour=False
    ).best()
    if match is None:
        raise PlaygroundError("The file is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    if match.encoding == "cp1252" and not data.decode(errors="ignore").isascii():
        raise PlaygroundError(
            "Some of the file's characters are UTF-8 and some are not, so it cannot be read without garbling either. "
            "It may be in another encoding, or hold a part of a character. Save it as valid UTF-8."
        )
    if match.encoding == "cp1252" and _OTHER_ALPHABET.search(data):
        raise PlaygroundError(
            'The file seems to be in the code page of another alphabet. Save it as UTF-8 ("CSV UTF-8").'
        )
    return str(match)
