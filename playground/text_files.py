"""How the bytes of a user's file become text."""

import json
import os
import re
import sys
from collections.abc import Callable

from charset_normalizer import from_bytes

from playground.errors import PlaygroundError
from playground.files import user_path

#: Enough of a file to tell what kind it is.
START_BYTES = 4 * 2**20
#: Western words have an accented letter or two in a row. In other code pages, whole words are outside ASCII.
_OTHER_ALPHABET = re.compile(rb"[\xc0-\xff][\xa1-\xff]{4}")


class UnreadableFileError(PlaygroundError):
    """There is no such file, or it may not be read."""


def read_bytes(
    name: str, max_megabytes: int, if_larger: str, check_start: Callable[[bytes], None] = lambda start: None
) -> bytes:
    """A file, or standard input for "-". `if_larger` is advice on a file that is past the limit.

    `check_start` may refuse a long file by its first bytes, so that the rest is not read.
    """
    most = max_megabytes * 2**20
    try:
        with sys.stdin.buffer if name == "-" else user_path(name).open("rb") as file:
            if name == "-" or os.fstat(file.fileno()).st_size <= most:
                if len(data := file.read(START_BYTES)) == START_BYTES:
                    check_start(data)
                    data += file.read(max(most + 1 - len(data), 0))
                if len(data) <= most:
                    return data
    except OSError as error:
        raise UnreadableFileError(f"Cannot read {name:.200}: {error.strerror}.") from None
    raise PlaygroundError(f"{name} is larger than {max_megabytes:,} MB. {if_larger}")


def read_text(name: str, max_megabytes: int, if_larger: str) -> str:
    data = read_bytes(name, max_megabytes, if_larger)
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
