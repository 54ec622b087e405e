"""Text: its encoding, and which of JSON, a printed array or a table it is."""

import codecs
import re

from playground.diagnosis.logitsfile.contents import Contents, Hints
from playground.diagnosis.logitsfile.text.cells import SHORTENED, SHORTENED_CAUSE
from playground.diagnosis.logitsfile.text.documents import read_json
from playground.diagnosis.logitsfile.text.pairs import read_pairs
from playground.diagnosis.logitsfile.text.printed import read_printed
from playground.diagnosis.logitsfile.text.table import read_table, read_token_csv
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
_WRAPPING = re.compile(r"\n[ \t]*+(?:```.*|//\s.*|sep=.|(?:Name: .*)?dtype: \w+)$", re.M)
_OUTSIDE_QUOTES = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|[\ufeff\u200b\u200e\x1a−–]')
_GAP_IN_NUMBERS = re.compile(r"(?:\.\.\.|…)(?:(?<=\d, \.\.\.)|(?<=\d,  \.\.\.)|(?<=\d \.\.\.)|(?<=\d, …))")


def encoding_of(start: bytes) -> str | None:
    """From a file's first bytes; None if it is not text."""
    marked = [encoding for mark, encoding in _MARKS if start.startswith(mark)]
    for encoding in marked[:1] or ("utf-8", "utf-16-le", "utf-16-be"):
        text = start.decode(encoding, errors="replace")
        share_needed = 0.0 if marked else 0.75
        if not _CONTROL.search(text) and sum(map(str.isascii, text)) >= share_needed * len(text):
            return encoding
    # Few numbers under a title in another script, or a table of tokens, some of which are control characters.
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError:
        return None
    is_table = 5 * len(_CONTROL.findall(text)) < len(text) and re.search(r"[,;\t].*\n.*\d", text)
    return "utf-8" if is_table or not _CONTROL.search(text) else None


def parse_text(text: str, hints: Hints) -> Contents:
    text = text.removeprefix("\ufeff")
    # Tokens' text must be read as it stands, so the forms that hold it come before any tidying.
    if contents := read_token_csv(text, hints):
        return contents
    text = _WRAPPING.sub("\n", "\n" + text.replace("\r\n", "\n").replace("\r", "\n"))[1:]
    if not text.strip():
        raise PlaygroundError("It is empty: there are no numbers to read.")
    if not text.isascii() or "\x1a" in text:
        text = _OUTSIDE_QUOTES.sub(_plain_typography, text)
    advice = _how_to_print_all(text)
    if advice and not text.lstrip().startswith(('{"', "data:")):
        raise PlaygroundError(f"{SHORTENED_CAUSE} {advice}")
    try:
        return read_json(text, hints) or read_pairs(text, hints) or read_printed(text, hints) or read_table(text, hints)
    except PlaygroundError:
        if _GAP_IN_NUMBERS.search(text) and not re.search(r'"[^"\n]{0,200}(?:\.\.\.|…)', text):
            raise PlaygroundError(SHORTENED) from None
        raise


def _plain_typography(match: re.Match[str]) -> str:
    """Text in quotes may be a token's, and is changed only if it is a number."""
    plain = match[0].translate(_TYPOGRAPHY)
    return match[0] if match[1] and not re.fullmatch(r'"-(?:\d[\d.,e+-]*+|inf\w*|∞)"', plain, re.I) else plain


def _how_to_print_all(text: str) -> str | None:
    """Advice if this is a print that Node or llama.cpp has shortened."""
    if "more item" in text and re.search(r"\.\.\. \d+ more items?", text):
        return "Save them all: fs.writeFileSync('logits.json', JSON.stringify(Array.from(logits)))."
    head = text[:2000]
    if ("..." in text and re.search(r"= +\((?:f32|f16|bf16)\) +[A-Z_]+\(", head)) or re.search(
        r"First \d+ logits", head
    ):
        return "Save them all, as raw floats: fwrite(llama_get_logits_ith(ctx, -1), sizeof(float), n_vocab, file)."
    return None
