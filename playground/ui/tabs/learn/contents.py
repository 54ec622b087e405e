"""The list of lessons, and the one that a visitor opens."""

from collections.abc import Iterable

from typing_extensions import TypedDict

from playground.errors import PlaygroundError
from playground.keywords import did_you_mean
from playground.lessons.basics.course import basics
from playground.lessons.basics.lesson import MarkdownLesson
from playground.lessons.pitfalls.record import Pitfall
from playground.lessons.pitfalls.registry import COURSE, GROUPS, PITFALLS
from playground.ui.json_types import LessonTitle, Request
from playground.ui.services import Services
from playground.ui.tabs.learn.basics import MarkdownLessonView, lesson_view, markdown_lessons
from playground.ui.tabs.learn.pitfalls import PitfallLessonView, pitfall_view


class LessonRequest(Request):
    lesson: str


class LessonContents(TypedDict):
    #: A teacher's.
    own: list[LessonTitle]
    basics: list[LessonTitle]
    course: list[LessonTitle]
    reference: dict[str, list[LessonTitle]]


def contents(request: Request, services: Services) -> LessonContents:
    return {
        "own": _titles(services.lessons),
        "basics": _titles(basics()),
        "course": _titles(COURSE),
        "reference": {name: _titles(p for p in group if not p.lesson.course) for name, group in GROUPS.items()},
    }


def _titles(lessons: Iterable[Pitfall | MarkdownLesson]) -> list[LessonTitle]:
    return [{"id": lesson.id, "title": lesson.title} for lesson in lessons]


def lesson(request: LessonRequest, services: Services) -> PitfallLessonView | MarkdownLessonView:
    """The parts of a lesson that need no model."""
    written = markdown_lessons(services)
    if request.lesson in written:
        return lesson_view(written[request.lesson])
    if request.lesson not in PITFALLS:
        hint = did_you_mean(request.lesson, [*written, *PITFALLS], "Choose one from the list.")
        raise PlaygroundError(f"There is no lesson {request.lesson[:80]!r}. {hint}")
    return pitfall_view(PITFALLS[request.lesson])
