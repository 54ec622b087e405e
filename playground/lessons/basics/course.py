"""Folders of lessons: the basics that ship with the package, and a teacher's own."""

import re
from collections.abc import Collection
from functools import cache
from pathlib import Path

from playground.errors import PlaygroundError
from playground.lessons.basics.lesson import MarkdownLesson
from playground.lessons.basics.lesson_file import read_lesson
from playground.lessons.pitfalls import PITFALLS
from playground.resources import ASSETS

Course = tuple[MarkdownLesson, ...]

_NUMBERED = re.compile(r"([0-9]+)[-_. ]+(.+)")


@cache
def basics() -> Course:
    return _read_folder(ASSETS / "basics", PITFALLS)


def own_lessons(folder: Path) -> Course:
    """The lessons of `serve --lessons`."""
    return _read_folder(folder, {*PITFALLS, *(lesson.id for lesson in basics())})


def _read_folder(folder: Path, built_in: Collection[str]) -> Course:
    """Each file's name gives its place and its id: `2-Hot and cold.md` comes second, as `hot-and-cold`."""
    if not folder.is_dir():
        raise PlaygroundError(f"{folder} is not a folder. Name the folder that holds your lessons' .md files.")
    paths: dict[str, Path] = {}
    for path in sorted(filter(_is_lesson, folder.glob("*")), key=_place_and_id):
        _, lesson_id = _place_and_id(path)
        if lesson_id in built_in or lesson_id in paths:
            owner = paths.get(lesson_id, "a lesson that comes with Logit Playground")
            raise PlaygroundError(f"{path} would have the id {lesson_id}, as {owner} has. Rename the file.")
        paths[lesson_id] = path
    if not paths:
        raise PlaygroundError(f"{folder} holds no lesson. A lesson is a file whose name ends in .md.")
    return tuple(read_lesson(path, lesson_id) for lesson_id, path in paths.items())


def _is_lesson(path: Path) -> bool:
    name = path.name.lower()
    return name.endswith(".md") and name != "readme.md" and not name.startswith(".") and path.is_file()


def _place_and_id(path: Path) -> tuple[float, str]:
    numbered = _NUMBERED.fullmatch(path.stem)
    place, name = (float(numbered[1]), numbered[2]) if numbered else (float("inf"), path.stem)
    return place, re.sub(r"\W+", "-", name.lower())
