"""Values in brackets, as JSON, Python, NumPy, PyTorch, JavaScript, C and C# print them. Nothing is ever run."""

import json
import re
from collections.abc import Iterator
from typing import Any

from playground.errors import PlaygroundError
from playground.logits.files.contents import Hints, quoted
from playground.logits.files.text.blocks import spaced_blocks
from playground.logits.files.text.splitting import is_mostly
from playground.logits.files.text.table import (
    ELLIPSIS,
    NARROW,
    NUMBER,
    STRING,
    ShortenedError,
    not_a_number,
    refuse_joined_decimal_commas,
    to_number,
    unquoted,
)

MAX_DEPTH = 24
_CLOSERS = {"[": "]", "(": ")", "{": "}"}
# A bracket opens data by where it stands and what follows it. Others are tokens, or remarks such as "[INFO]".
_OPENER = (
    r"(?<![^\s:=)\]}])(?<!\d\t)[\[{]|(?<=[\w!])\[(?=-?\d+\.)"
    r"|(?:^|(?<=[:=)] )|(?<=\), ))\((?![ \t])"  # a tuple
    r"""|(?<![\w.,;"])[A-Za-z_][\w.]*+\("""  # a call
)
_FIRST_NUMBER = rf"{NUMBER}(?:\s*+(?:[,;:]|=>|$)|\s++[-−\d.…in]|\),|\]\])"
_FIRST_NAME = rf"{STRING}\s*+[:,]|[A-Za-z_]\w*+\s*+[:=]"
_FIRST_ITEM = rf"[\s\[({{]{{0,99}}+(?:[\w.]++\([\s\[(]{{0,99}}+){{0,3}}+(?:{_FIRST_NUMBER}|{_FIRST_NAME})"
_WHOLE_TEXT = r"""\A\s*+(?:\[(?=\s*+(?:[\[\]"]|[\d.-]++\]\s*+\Z|true|false|null))|\{(?=\s*+["'}]))"""
_START = re.compile(rf"(?:{_OPENER})(?={_FIRST_ITEM})|{_WHOLE_TEXT}", re.M)
_TOKEN = re.compile(
    r"(?:[\s,;]|(?:\w+Array|Map)\(\d++\)|[A-Z]\w*+ (?=\{))*+"  # with the types that Node prints
    r"(?:(?P<open>(?:[A-Za-z_][\w.]*+)?\(|[\[{])|(?P<close>[\])}])|(?P<colon>=>|[:=])"
    rf"|(?P<atom>{STRING}|<[^<>\n]*+>|[^\s,;:=\[\](){{}}]++))"
)
_FLAT = re.compile(r"""[^\[\](){}'":=<]*+(?=[\])}])""")
# "7:2.5", "7 => 2.5" or "logits[7] = 2.5"
_PAIR = re.compile(rf"(?<!\w)(?:\w*+\[(\d++)\] *+[:=]?|(\d++) ?(?:[-=]>|[:=]))[ \t]*+({NUMBER})(?![\w.:])")
_PAIRS_LINE = re.compile(
    rf"^[ \t]*+([^\W\d][\w -]{{0,40}}+[:=] ++)?((?:{_PAIR.pattern}[ \t,;|]*+)++)(?:float|double)?\r?$", re.M
)
_LABELLED_LINE = re.compile(
    r"^([^\W\d][\w -]{0,40}+(?=[:=])|(?i:(?:token.?)?ids?|logits?|(?:log)?probs?))[:=,;\t ] *+"
    rf"((?:{NUMBER}(?:[ \t,;]++|(?=\r?$))){{2,}}+)\r?$",
    re.M,
)
# R starts each line with the place of its first number.
_R_VECTOR = re.compile(rf"\s*+\[1\](?: ++{NUMBER}){{2,}}+\s*+(?:\Z|\[(?![12]\])\d++\] (?!(?s:.*)\[1\]))")
_CONSTANTS = {"None": None, "null": None, "True": True, "true": True, "False": False, "false": False}
_TOO_DEEP = "The brackets are nested too deeply to be logits."


def with_brackets(text: str) -> str:
    """Lines of pairs such as "7:2.5 9:0.5" as objects, and labelled lines such as "logits: 2.5 0.5" as lists."""
    if _R_VECTOR.match(text):
        return "[" + re.sub(r"(?m)^ *+\[\d++\]", "", text) + "]"
    if is_mostly(_PAIRS_LINE.fullmatch, text):
        lines = list(_PAIRS_LINE.finditer(text))
        ids = [index or key for index, key, _ in _PAIR.findall(text)]
        is_one_list = len(ids) == len(lines) or (len(set(ids)) == len(ids) and not all(line[1] for line in lines))
        text = _PAIRS_LINE.sub(lambda line: (line[1] or "") + "{" + _PAIR.sub(_as_member, line[2]) + "}", text)
        return "".join(re.sub(r"\}\s++\{", " ", block) for block in spaced_blocks(text)) if is_one_list else text
    is_labelled = is_mostly(_LABELLED_LINE.fullmatch, text) and _LABELLED_LINE.match(text.rstrip().rpartition("\n")[2])
    return _LABELLED_LINE.sub(r"\1: [\2]", text) if is_labelled else text


def _as_member(pair: re.Match[str]) -> str:
    return f"{pair[1] or pair[2]}: '{pair[3]}' "


def bracketed_values(text: str, hints: Hints) -> Iterator[tuple[str, Any]]:
    """Each outermost value, as JSON would hold it, with the text before it; last, the rest of the text and None."""
    parser, end = _Parser(text, hints), 0
    while start := _START.search(text, end) if end else _START.search(text[: 2**17]):
        hints.limits.check_rows(parser.count)
        value, after = parser.outermost(start.end() - 1, is_call=start[0][-2:-1].isalnum())
        is_tuple_of_arrays = start[0] == "(" and isinstance(value, list) and {*map(type, value)} == {list}
        for place, item in enumerate(value if is_tuple_of_arrays else [value]):
            yield "" if place else text[end : start.start()], item
        end = after
    yield text[end:], None


class _Parser:
    def __init__(self, text: str, hints: Hints) -> None:
        self.text, self.hints = text, hints
        #: The lists and objects read so far.
        self.count = 0
        # Strict JSON is read many times faster, but each failure costs a pass over the text before it.
        self._json_tries = 3
        self._decoder = json.JSONDecoder(object_pairs_hook=_without_twins)

    def outermost(self, start: int, is_call: bool) -> tuple[Any, int]:
        if self._json_tries and self.text[start] != "(":
            try:
                value, end = self._decoder.raw_decode(self.text, start)
            except RecursionError:
                raise PlaygroundError(_TOO_DEEP) from None
            except ValueError:
                self._json_tries -= 1
            else:
                self.count += 1
                if isinstance(value, list) and value and isinstance(value[0], int):
                    self._check_commas(self.text[start + 1 : end - 1])
                return value, end
        return self._container(start + 1, is_call, 0)

    def _container(self, place: int, is_call: bool, depth: int) -> tuple[Any, int]:
        """What the bracket before `place` holds, and where it ends."""
        self.count += 1
        self.hints.limits.check_rows(self.count)
        if depth > MAX_DEPTH:
            raise PlaygroundError(_TOO_DEEP)
        closer = _CLOSERS[self.text[place - 1]]
        items: list[Any] = []
        members: list[tuple[str, Any]] = []
        key = None
        if flat := _FLAT.match(self.text, place):
            items, place = self._flat(flat[0]), flat.end()
        while (token := _TOKEN.match(self.text, place)) and not token["close"]:
            place = token.end()
            if token["colon"]:
                key = str(items.pop()) if items else key
                continue
            if token["open"]:
                value, place = self._container(place, len(token["open"]) > 1, depth + 1)
            else:
                value = _atom(token["atom"])
            if key is None:
                items.append(value)
            else:
                members.append((key, value))
            key = None
        if not token or token["close"] != closer:
            line = self.text.count("\n", 0, place) + 1
            raise PlaygroundError(
                f"The brackets do not match at line {line}, so the text is cut short. Copy all of it."
            )
        if is_call and (len(items) == 1 or (items and isinstance(items[0], list))):
            return items[0], token.end()  # tensor([1.5], device='cpu') or np.float32(1.5)
        if items and members:
            raise PlaygroundError(f"{quoted(str(items[0]))} has no name, and the values beside it do. Correct it.")
        return _without_twins(members) if members else items, token.end()

    def _flat(self, inside: str) -> list[Any]:
        """The items of a list that holds no other."""
        if re.search(r"(?:^|,)\s*+,", inside):
            raise not_a_number("", "An item")
        has_decimal_commas = "." not in inside and re.search(r"\d,\d++[;\s]|\d,\d++, ", inside)
        if has_decimal_commas and self.hints.decimal_comma is not False:
            return [_atom(cell.rstrip(",")) for cell in inside.replace(";", " ").split()]
        self._check_commas(inside)
        cells = inside.replace(",", " ").replace(";", " ").split()
        numbers = [to_number(cell) for cell in cells] if len(cells) > NARROW and "." in inside else [None]
        return list(map(_atom, cells)) if None in numbers else numbers

    def _check_commas(self, inside: str) -> None:
        if self.hints.decimal_comma is not False and "." not in inside:
            refuse_joined_decimal_commas(inside.split(","))


def _atom(word: str) -> Any:
    if word[:1] in "'\"":
        return unquoted(word)
    if word.isdecimal() and len(word) < 16:
        return int(word)
    if ELLIPSIS.search(word):
        raise ShortenedError
    number = to_number(word)
    return _CONSTANTS.get(word, word) if number is None else number


def _without_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise PlaygroundError("An object has the same key twice, so one value would be lost. Keep one.")
    return members
