"""How a prompt's ids differ from the right ones. Each sentence describes an edit between the two, so it is true."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, zip_longest

from playground.diagnosis.prompts.formats import TemplateText
from playground.diagnosis.report import Finding, listed
from playground.diagnosis.token_text import quoted, quoted_text
from playground.lessons.pitfalls.bugs.prompt import BOS_OR_TEMPLATE, TRAILING_SPACE
from playground.models import Tokenizer
from playground.models.readers import common_length
from playground.sampling.formatting import plural

#: Lining up two lists takes quadratic time, so a longer stretch of differences is taken as one.
_MAX_ALIGNED = 2_000
_MOST_SENTENCES = 3
_WORD = re.compile(r" ?\w+|.", re.DOTALL)
RENDER = "Render the model's own chat template, and encode all of the result, with its special tokens and no others."


@dataclass(frozen=True)
class TokenPair:
    """One row of a prompt's table. Either side may have no token there."""

    place: int | None
    fed: int | None
    fed_label: str
    expected: int | None
    expected_label: str

    def cells(self) -> list[str]:
        mark = "" if self.fed == self.expected else "!"
        values = mark, self.place, self.fed, self.fed_label, self.expected, self.expected_label
        return ["" if value is None else str(value) for value in values]


@dataclass(frozen=True)
class _Edit:
    """The ids have the text `fed` where the right ones have `expected`."""

    fed: str
    expected: str
    #: The right text's word on each side. Empty at an end.
    before: str
    after: str
    has_special_token: bool

    def clause(self) -> str:
        mine, theirs = quoted_text(self.fed), quoted_text(self.expected)
        if self.fed == self.expected:
            return f"The special token {theirs} is spelt out in ordinary tokens"
        if unicodedata.normalize("NFC", self.fed) == unicodedata.normalize("NFC", self.expected):
            return f"The ids have {theirs} in another Unicode normal form"
        if self.fed and self.expected:
            return f"The ids have {mine} in place of {theirs}"
        return f"The ids have an extra {mine}" if self.fed else f"The ids lack {theirs}"


def difference(tokenizer: Tokenizer, fed: list[int], expected: list[int]) -> Finding:
    """One finding, which names no pitfall."""
    start = common_length(fed, expected)
    if not (cause := _described(_edits(tokenizer, fed, expected))):
        split = fed[start : len(fed) - common_length(fed[start:][::-1], expected[start:][::-1])]
        cause = f"The text is right, but {quoted(tokenizer, split)} is split into other tokens than the tokenizer's."
    first = max(0, start - 1)
    mine, theirs = (
        ("... " if first else "") + listed([tokenizer.label(token) for token in ids[first:]]) for ids in (fed, expected)
    )
    return Finding(cause, position=start, input_name="input_ids", actual=mine, expected=theirs)


def differences(
    tokenizer: Tokenizer, template: TemplateText | None, fed: list[int], expected: list[int]
) -> list[Finding]:
    """A finding for each kind of edit, with a pitfall where one fits. `template` is None for plain text."""
    whole, found = difference(tokenizer, fed, expected), []
    in_template: list[_Edit] = []
    in_text: list[_Edit] = []
    for edit in _edits(tokenizer, fed, expected):
        if named := _at_an_end(tokenizer, template, edit):
            found.append(named)
        elif template and (edit.has_special_token or template.writes(edit.before + edit.expected + edit.after)):
            in_template.append(edit)
        else:
            in_text.append(edit)
    if in_template and not any((edit.fed + edit.expected).strip(" \t\n") for edit in in_template):
        more = "extra" if sum(len(edit.fed) - len(edit.expected) for edit in in_template) > 0 else "too little"
        fix = "Render the template with trim_blocks and lstrip_blocks on, and keep its own line breaks."
        found.append(_template_bug(f"The prompt has {more} white space in the template's own text.", fix))
    elif in_template:
        found.append(_template_bug(_described(in_template), RENDER))
    found = [replace(bug, actual=whole.actual, expected=whole.expected) for bug in found]
    return [*found, replace(whole, cause=_described(in_text))] if in_text else found or [whole]


def _at_an_end(tokenizer: Tokenizer, template: TemplateText | None, edit: _Edit) -> Finding | None:
    """The known mistake that makes this edit at the start or the end of a prompt."""
    bos = None if tokenizer.bos_id is None else tokenizer.text(tokenizer.bos_id)
    extra, lacking = "" if edit.expected else edit.fed, "" if edit.fed else edit.expected
    if bos and lacking == bos and not edit.before:
        return _template_bug(f"The start token {bos} is missing.", f"Begin the ids with {tokenizer.bos_id}.")
    if bos and extra and not extra.replace(bos, "") and edit.before == bos and edit.after:
        fix = "Encode a rendered template without special tokens, and add no start token by hand."
        return _template_bug(f"The start token {bos} is doubled.", fix)
    if extra == " " and not edit.after:
        cause = "A space follows the generation prompt." if template else "The prompt ends in a lone space token."
        return Finding.of(TRAILING_SPACE.id, cause)
    if not (template and lacking):
        return None
    fix = "Render the chat template with add_generation_prompt=True, and do not trim the result."
    if not edit.after.strip() and template.generation_prompt and template.generation_prompt.strip() in lacking:
        return _template_bug("The generation prompt, which opens the assistant's turn, is missing.", fix)
    if not edit.after and template.generation_prompt.endswith(lacking):
        return _template_bug("The generation prompt is cut short.", fix)
    if template.has_system_turn and len(lacking) > len(template.preamble) / 2 and template.writes(lacking):
        fix = "Render the chat template, which adds a default system turn, or write a system turn of your own."
        return _template_bug("The system turn that the chat template adds is missing.", fix)
    return None


def _template_bug(cause: str, fix: str) -> Finding:
    return Finding.of(BOS_OR_TEMPLATE.id, cause, fix=fix)


def _described(edits: Sequence[_Edit]) -> str:
    counts = list(Counter(edit.clause() for edit in edits).items())
    sentences = [clause + (f", in {count:,} places." if count > 1 else ".") for clause, count in counts]
    if rest := sum(count for _, count in counts[_MOST_SENTENCES:]):
        sentences[_MOST_SENTENCES:] = [f"They differ in {plural(rest, 'more place')}."]
    return " ".join(sentences)


def _edits(tokenizer: Tokenizer, fed: list[int], expected: list[int]) -> list[_Edit]:
    """Between words, since a small change to a text can change how all of it is split into tokens."""
    mine, theirs = _words(tokenizer, fed), _words(tokenizer, expected)
    specials = {tokenizer.text(token) for token in {*fed, *expected} if tokenizer.is_special(token)}
    numbers: dict[str, int] = {}
    beside, edits = ["", *theirs, ""], []
    for own, other in _aligned(*([numbers.setdefault(word, len(numbers)) for word in it] for it in (mine, theirs))):
        if mine[own] != theirs[other]:
            has_special = not specials.isdisjoint(mine[own] + theirs[other])
            before, after = beside[other.start], beside[other.stop + 1]
            edits.append(_Edit("".join(mine[own]), "".join(theirs[other]), before, after, has_special))
    return edits


def _words(tokenizer: Tokenizer, ids: list[int]) -> list[str]:
    """A special token is one word, and its spelling in ordinary tokens is several."""
    words: list[str] = []
    for is_special, run in groupby(ids, tokenizer.is_special):
        if is_special or tokenizer.is_ids_only:
            words += map(tokenizer.text, run)
        else:
            words += _WORD.findall(b"".join(map(tokenizer.piece, run)).decode(errors="replace"))
    return words


def _aligned(mine: list[int], theirs: list[int]) -> Iterator[tuple[slice, slice]]:
    """Both lists in stretches that are equal, or that replace each other."""
    start = common_length(mine, theirs)
    is_long = max(len(mine), len(theirs)) - start > _MAX_ALIGNED  # Else equal ends may belong to different places.
    end = common_length(mine[start:][::-1], theirs[start:][::-1]) if is_long else 0
    own, other = slice(start, len(mine) - end), slice(start, len(theirs) - end)
    yield slice(0, start), slice(0, start)
    if max(own.stop, other.stop) - start > _MAX_ALIGNED:
        yield own, other
    else:
        for _, a, b, c, d in difflib.SequenceMatcher(None, mine[own], theirs[other], autojunk=False).get_opcodes():
            yield slice(start + a, start + b), slice(start + c, start + d)
    yield slice(own.stop, len(mine)), slice(other.stop, len(theirs))


def token_pairs(tokenizer: Tokenizer, fed: list[int], expected: list[int]) -> Iterator[TokenPair]:
    for own, other in _aligned(fed, expected):
        for place, wanted in zip_longest(range(len(fed))[own], expected[other]):
            token = None if place is None else fed[place]
            labels = ["" if each is None else tokenizer.label(each) for each in (token, wanted)]
            yield TokenPair(place, token, labels[0], wanted, labels[1])
