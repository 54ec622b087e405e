"""Tokens beside their values as a print statement lists them: "id=7 logit=2.5", "7:2.5 9:0.5" or "'the': 26.1%"."""

import re

import numpy as np

from playground.diagnosis.logitsfile.contents import Contents, Hints, kind_of_name, pick_name, quoted
from playground.diagnosis.logitsfile.lists import TokenList, from_lists, is_descending
from playground.diagnosis.logitsfile.text.table import read_records
from playground.errors import PlaygroundError

_VALUE = r"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?|inf(?:inity)?|nan)"
_PAIR = re.compile(rf"(?<![\w.])(\d++) ?(?:[:=]|->|=>) ?({_VALUE})(?![\w.:])", re.I)
_PAIRS_LINE = re.compile(
    rf"\s*+(?:[^\W\d][\w -]{{0,40}}+[:=]\s|Map\(\d++\))?[\s\[{{]*+((?:{_PAIR.pattern}[\s,;|]*+)++)[\]}}]?\s*+", re.I
)
_FIELD = re.compile(r"""\b([A-Za-z_]\w{0,30}+) ?[=:] *+(?:'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)"|([^\s,;|)]++))""")
# A rank and an id, both optional; the token's text; and its value, perhaps as a percentage. After text that Python's
# repr has quoted, and before a percentage, a space may stand for the colon.
_NAMED = re.compile(
    r"""\s*+(?:\d++[.)]\s++)?(?:(\d++)\s++)?\(?(?:'(.*)'|"(.*)"|([^\s\d:=()\[][^\s:=()\[]*+))\)?"""
    rf"""(?:\s*+(?:[:=]|->)\s*+|(?:(?<=')|(?<='\w")|(?<='"))\s++|\s++(?={_VALUE}%))({_VALUE})(%?)\s*+""",
    re.I,
)
_MAX_FIELD_LINE = 300


def read_pairs(text: str, hints: Hints) -> Contents | None:
    """None unless the last line has one of these forms."""
    last = text.rstrip().rpartition("\n")[2]
    first = text.lstrip().partition("\n")[0]
    if any(_PAIRS_LINE.fullmatch(line) and _PAIR.search(line, _end_of_first_pair(line)) for line in (last, first)):
        return _read_bare_pairs(text, hints)
    names = list(_fields(last))
    if len(names) > 1 and (pick_name(names, None) or hints.key in names):
        return _read_fields(text, names, hints)
    return _read_named_values(text, hints) if len(last) < _MAX_FIELD_LINE and _NAMED.fullmatch(last) else None


def _read_named_values(text: str, hints: Hints) -> Contents | None:
    """None unless every line but a title names a different token."""
    hints.limits.check_rows(text.count("\n"))
    lines = [line for line in text.split("\n") if line.strip()]
    found = [_NAMED.fullmatch(line) if len(line) < _MAX_FIELD_LINE else None for line in lines]
    has_title = found[0] is None and not re.search(r"\d\.\d", lines[0])
    matches = [match for match in found if match]
    names = [match[2] or match[3] or match[4] or "" for match in matches]
    if len(matches) < max(len(lines) - has_title, 2) or len(set(names)) < 2:
        return None
    values = np.array([float(match[5]) / (100 if match[6] else 1) for match in matches])
    ids = np.array([float(match[1]) for match in matches]) if all(match[1] for match in matches) else None
    if ids is not None and ids[0] <= 1 and np.all(np.diff(ids) == 1) and is_descending(values):
        ids = None  # They are ranks.
    row = TokenList(values, ids, [name.encode(errors="replace") for name in names])
    notes = [f"The first line is a title: {quoted(lines[0])}."] * has_title
    kind = kind_of_name(lines[0].split()[-1]) if has_title else None
    return from_lists([row], "probs" if matches[0][6] else kind, notes)


def _end_of_first_pair(line: str) -> int:
    return match.end() if (match := _PAIR.search(line)) else 0


def _read_bare_pairs(text: str, hints: Hints) -> Contents:
    hints.limits.check_rows(text.count("\n"))
    lines, notes = [], []
    for number, line in enumerate(text.split("\n"), 1):
        if match := _PAIRS_LINE.fullmatch(line):
            lines.append(np.array(_PAIR.findall(match[1]), dtype=np.float64))
        elif line.strip() and (lines or _PAIR.search(line)):
            raise PlaygroundError(f"Line {number}, {quoted(line)}, is not all id:value pairs. Correct or remove it.")
        elif line.strip():
            notes.append(f"Line {number} is a title: {quoted(line)}.")
    pairs = np.concatenate(lines)
    has_labels = len(re.findall(r"^\s*+[^\W\d][\w -]{0,40}+[:=]\s", text, re.M)) == len(lines)
    is_wrapped = not has_labels and len(np.unique(pairs[:, 0])) == len(pairs)
    if len(lines) > 1:
        notes.append("The lines are read as one position." if is_wrapped else "Each line is read as a position.")
    return from_lists([TokenList(row[:, 1], row[:, 0]) for row in ([pairs] if is_wrapped else lines)], None, notes[-5:])


def _fields(line: str) -> dict[str, str]:
    matches = _FIELD.findall(line) if len(line) < _MAX_FIELD_LINE else []
    return {name: "".join(spellings) for name, *spellings in matches}


def _read_fields(text: str, names: list[str], hints: Hints) -> Contents:
    hints.limits.check_rows(text.count("\n"))
    records: list[list[str]] = []
    for number, line in enumerate(text.split("\n"), 1):
        fields = _fields(line)
        if fields.keys() >= set(names):
            records.append([fields[name] for name in names])
        elif line.strip() and (records or fields.keys() & set(names)):
            raise PlaygroundError(
                f"Line {number}, {quoted(line)}, lacks one of the fields {', '.join(names)}. Correct or remove it."
            )
    return read_records(names, records, hints)
