"""A lesson's opening question, whose choices are the lines that start with a box."""

import re
from dataclasses import dataclass
from typing import Self

from markdown_it import MarkdownIt
from markdown_it.token import Token

_MARKER = r"(?:[-*+•–]|#+|\(?\w{1,3}[.)])"
# A bracket that goes on with (, [ or : is a link.
_BOX = r"\[\s*(?P<tick>[xX]\s*)?\](?![(\[:])"
_LINE = re.compile(rf"(?P<quote>(?: *>)*)\s*(?P<marker>{_MARKER}(?=[\s\[]))?\s*(?P<box>{_BOX})?(?P<text>.*)")


@dataclass(frozen=True)
class Question:
    """Every text is Markdown."""

    text: str
    answer: str
    choices: tuple[str, ...] = ()
    #: The places of the right choices. A question of opinion has none.
    right: tuple[int, ...] = ()

    @classmethod
    def parse(cls, question: str, answer: str) -> Self:
        """Each choice is rewritten as a plain list item, so that Markdown decides where it ends."""
        starts = _choice_starts(question)
        lines = question.split("\n")
        for place, start in starts.items():
            lines[place] = f"{start['quote']}- . {start['text']}"  # The dot keeps a text such as "# 1" a paragraph.
        tokens = _tokens("\n".join(lines))
        items = [
            range(*token.map)
            for token in tokens
            if token.type == "list_item_open" and token.map and token.map[0] in starts
        ]
        text = "\n".join(line for place, line in enumerate(lines) if not any(place in item for item in items))
        choices = tuple(_text_of(item, tokens).removeprefix(".").strip() for item in items)
        right = tuple(place for place, item in enumerate(items) if starts[item.start]["tick"])
        return cls(text.strip(), answer, choices, right)


def _tokens(markdown: str) -> list[Token]:
    return MarkdownIt("commonmark", {"html": False}).parse(markdown)


def _choice_starts(question: str) -> dict[int, re.Match[str]]:
    """By line number. A box counts with any list marker, or with none."""
    code = {place for token in _tokens(question) if token.type == "fence" and token.map for place in range(*token.map)}
    lines = {
        place: match
        for place, line in enumerate(question.split("\n"))
        if place not in code and line.strip() and (match := _LINE.match(line))
    }
    boxed = {place: line for place, line in lines.items() if line["box"]}
    if 0 in boxed and not boxed[0]["marker"] and not (1 in boxed and not boxed[1]["marker"]):
        del boxed[0]  # The question itself, as in "[] is a list. How long is it?"
    if [bool(line["tick"]) for line in boxed.values()] == [True]:
        # Only the right choice has a box. Alone on a button it would give itself away, so every item is a choice.
        return boxed | {place: line for place, line in lines.items() if place and line["marker"]}
    return boxed


def _text_of(item: range, tokens: list[Token]) -> str:
    """A list item's paragraphs and code, on one line."""
    parts = [
        token.content if token.type == "inline" else f"`` {token.content} ``"
        for token in tokens
        if token.content and token.map and token.map[0] in item
    ]
    return " ".join(" ".join(parts).split())
