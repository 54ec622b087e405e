"""Logits in text: a server's response, values in brackets, or lines.

`lines.py` and `documents.py` turn what is more than a bare array into one `Table` of cells, and `read_columns` in
`columns.py` decides what its columns mean.
"""

import re
from contextlib import suppress
from itertools import dropwhile

from playground.errors import PlaygroundError
from playground.logits.files.contents import Contents, Hints, quoted
from playground.logits.files.response import read_response
from playground.logits.files.text.brackets import bracketed_values, with_brackets
from playground.logits.files.text.documents import read_values
from playground.logits.files.text.lines import read_lines
from playground.logits.files.text.table import ELLIPSIS, NUMBER, STRING, ShortenedError
from playground.servers.responses import is_event_stream, split_stream

# A curl command with its prompt, Excel's "sep=;", code fences, and what pandas prints under a column.
_ABOVE = re.compile(
    r"""\A(?:\s*+(?:```\w*+(?=\r?\n)|sep=.(?=\r?\n)|//\s.*+"""
    r"""|(?:[^\n{"]{0,200}?[$>#%❯] *+)?curl(?:\.exe)? (?:'[^']*+'|"(?:[^"\\]|\\[\s\S])*+"|[\\^`]\r?\n|.)*+))++"""
)
_BELOW = re.compile(r"(?:\n(?:```|(?:(?:Name|Length): .*)?dtype: \w+)\s*+|\x1a)++\Z")
# How PyTorch prints one element, unless that is inside quotes.
_SCALAR = re.compile(rf"{STRING}|tensor\(({NUMBER})(?:, \w++=[^\s,()]++)*+\)")
_DEBUG_PRINT = re.compile(r"= +\((?:f32|f16|bf16)\) +[A-Z_]+\([\s\S]*\.\.\.|First \d+ logits")


def parse_text(text: str, hints: Hints) -> Contents:
    text = text if "\n" in text else text.replace("\r", "\n")
    text = _ABOVE.sub(lambda match: "\n" * match[0].count("\n"), text.removeprefix("\ufeff"))
    text = text[:-200] + _BELOW.sub("", text[-200:])
    if not text.strip():
        raise PlaygroundError("It is empty: there are no numbers to read.")
    if is_event_stream(text):
        documents = split_stream(text)
        return read_response(documents) or read_values([("", document) for document in documents], hints)
    _refuse_shortened_prints(text)
    if "tensor(" in text:
        text = _SCALAR.sub(lambda match: match[1] or match[0], text)
    try:
        contents = _read_brackets(with_brackets(text), hints)
    except PlaygroundError:
        with suppress(PlaygroundError):  # The brackets may be tokens in a table.
            table = read_lines(text, hints)
            if any(re.fullmatch(rb"[^\d\"']*[\[({][^\d\"']*", piece) for piece in table.pieces.values()):
                return table
        raise
    return contents or read_lines(text, hints)


def _read_brackets(text: str, hints: Hints) -> Contents | None:
    """None if the scores are not in brackets."""
    *labelled, (rest, _) = bracketed_values(text, hints)
    # What stands above a response, such as the request or the HTTP headers, is left out.
    values = [value for _, value in labelled]
    if response := read_response(values if len(values) == 1 else list(dropwhile(_is_request, values))):
        return response
    has_numbers_after = re.search(r"\d", re.sub(r"dtype=\w+|\w*\[\d+\]:|\S+@\S+", "", rest[:10_000]))
    if not labelled or (has_numbers_after and not re.search(r"\d\.\d", text[: len(text) - len(rest)][-1000:])):
        return None
    if ELLIPSIS.search(rest):
        raise ShortenedError
    if has_numbers_after:
        raise PlaygroundError(f"{quoted(rest.strip())} follows the last bracket. Remove it, or move it inside.")
    return read_values(labelled, hints)


def _is_request(value: object) -> bool:
    return not isinstance(value, dict) or bool({"messages", "contents", "inputs", "n_predict"} & value.keys())


def _refuse_shortened_prints(text: str) -> None:
    """Node and llama.cpp get advice in their own language."""
    if "more item" in text and re.search(r"\.\.\. \d+ more items?\s*\]", text):
        raise ShortenedError("fs.writeFileSync('logits.json', JSON.stringify(Array.from(logits)))")
    if not text.lstrip().startswith('{"') and _DEBUG_PRINT.search(text[:4000]):
        raise ShortenedError("fwrite(llama_get_logits_ith(ctx, -1), sizeof(float), n_vocab, file)")
