"""Text: its encoding, and which of JSON, a printed array or a table it is."""

import codecs
import re

from playground.diagnosis.logitsfile.contents import Contents, Hints
from playground.diagnosis.logitsfile.documents import read_json
from playground.diagnosis.logitsfile.printed import read_printed
from playground.diagnosis.logitsfile.table import read_table
from playground.errors import PlaygroundError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_TYPOGRAPHY = str.maketrans({"\ufeff": None, "\u200b": None, "\u200e": None, "\x1a": None, "−": "-", "–": "-"})
# Code fences, comments, Excel's "sep=;" and what pandas prints under a column.
_WRAPPING = re.compile(r"^[ \t]*+(?:```.*|//\s.*|sep=.|(?:Name: .*)?dtype: \w+)$", re.M)


def encoding_of(start: bytes) -> str | None:
    """From a file's first bytes; None if it is not text."""
    marked = [encoding for mark, encoding in _MARKS if start.startswith(mark)]
    for encoding in marked[:1] or ("utf-8", "utf-16-le", "utf-16-be"):
        text = start.decode(encoding, errors="replace")
        share_needed = 0.0 if marked else 0.75
        if not _CONTROL.search(text) and sum(map(str.isascii, text)) >= share_needed * len(text):
            return encoding
    # Few numbers under a title in another script.
    text = start.decode(errors="replace")
    return "utf-8" if not _CONTROL.search(text) and "\ufffd" not in text[:-1] else None


def parse_text(text: str, hints: Hints) -> Contents:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = _WRAPPING.sub("", text if text.isascii() and "\x1a" not in text else text.translate(_TYPOGRAPHY))
    if not text.strip():
        raise PlaygroundError("It is empty: there are no numbers to read.")
    return read_json(text, hints) or read_printed(text, hints) or read_table(text, hints)
