"""A lesson's Markdown as HTML that the page can trust, whoever wrote it."""

from collections.abc import Sequence
from functools import cache

from markdown_it import MarkdownIt
from typing_extensions import TypedDict

from playground.lessons.basics.question import Question


class LessonQuestion(TypedDict):
    """Every text is HTML."""

    text: str
    answer: str
    choices: list[str]
    #: The places of the right choices.
    right: Sequence[int]


@cache
def _parser() -> MarkdownIt:
    """HTML in the text is shown as text. There are no images, so a lesson makes no browser contact another host."""
    return MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")


def safe_html(markdown: str) -> str:
    return str(_parser().render(markdown))


def question_view(question: Question) -> LessonQuestion:
    return {
        "text": safe_html(question.text),
        "answer": safe_html(question.answer),
        "choices": [str(_parser().renderInline(choice)) for choice in question.choices],
        "right": question.right,
    }
