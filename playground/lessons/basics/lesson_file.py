"""Reading a lesson from its Markdown file. A mistake is reported with the file's name and the line."""

import math
import re
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from playground.errors import PlaygroundError
from playground.keywords import no_such
from playground.lessons.basics.challenge import MEASURES
from playground.lessons.basics.front_matter import Field, parse_front_matter
from playground.lessons.basics.lesson import (
    CONTROLS,
    FORMULAS,
    OWN_SLIDERS,
    PANELS,
    SETTING_SLIDERS,
    Goal,
    MarkdownLesson,
)
from playground.lessons.basics.question import Question
from playground.sampling import Settings
from playground.sampling.constraints.schema import as_saved
from playground.sampling.settings import SPECS, STEPWISE, full_order
from playground.sampling.values import Biases, Number, OneOf
from playground.strict_yaml import LineError, flag
from playground.text_files import decode_text

VERSION = 1
MAX_BYTES = 100_000
DEFAULT_SEED = 7
_KEYS = ("version", "title", "model", "prompt", "chat", "settings", "controls", "show", "formulas", "goal")
_HEADINGS = ("Question", "Answer", "Lesson", "Challenge", "Hint")


class _Section(NamedTuple):
    line: int
    text: str


def read_lesson(path: Path, lesson_id: str) -> MarkdownLesson:
    try:
        return _lesson(lesson_id, _lines(path))
    except LineError as error:
        raise PlaygroundError(f"{path}, line {error.line}: {error}") from None


def _lines(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise PlaygroundError(f"Cannot read {path}: {error.strerror or error}.") from None
    if len(data) > MAX_BYTES:
        raise PlaygroundError(f"{path} is larger than a lesson may be, {MAX_BYTES:,} bytes. Split it.")
    try:
        return re.split(r"\r\n|\r|\n", decode_text(data))
    except PlaygroundError as error:
        raise PlaygroundError(f"{path}: {error}") from None


def _lesson(lesson_id: str, lines: list[str]) -> MarkdownLesson:
    rules = [place for place, line in enumerate(lines) if line.rstrip() == "---"]
    if len(rules) < 2 or "".join(lines[: rules[0]]).strip():
        raise LineError(1, "A lesson starts with its version, title and prompt, between two lines of ---.")
    front = parse_front_matter("\n" * (rules[0] + 1) + "\n".join(lines[rules[0] + 1 : rules[1]]))
    _check_version(front.fields("key", None).get("version"))  # First, since a newer version may have new keys.
    fields, sections = front.fields("key", _KEYS), _sections(lines, rules[1] + 1)
    for name in ("title", "prompt"):
        if name not in fields:
            raise front.error(f"The lesson has no {name}. Add a line `{name}: ...` to its front matter.")
    if not fields["title"].text().strip():
        raise fields["title"].error("The title is empty.")

    controls = fields["controls"].names("control", CONTROLS) if "controls" in fields else ()
    settings, starts = _settings(fields.get("settings"), controls)
    panels = fields["show"].names("panel", PANELS) if "show" in fields else ("candidates", "text")
    if {"softmax", "candidates"} <= set(panels):
        raise fields["show"].error("Show softmax or candidates, not both: softmax is the same chart, a column short.")
    formulas = tuple(name for name in controls if name in FORMULAS)
    _check_pairs(sections, fields.get("goal"))
    texts = {heading: sections[heading].text if heading in sections else "" for heading in _HEADINGS}
    return MarkdownLesson(
        id=lesson_id,
        title=fields["title"].text(),
        model=fields["model"].text() if "model" in fields else None,
        prompt=fields["prompt"].text(),
        chat="chat" in fields and _flag(fields["chat"]),
        settings=settings,
        starts=starts,
        controls=controls,
        panels=panels,
        formulas=fields["formulas"].names("formula", FORMULAS) if "formulas" in fields else formulas,
        goals=_goals(fields["goal"], controls, panels) if "goal" in fields else (),
        text=texts["Lesson"],
        question=Question.parse(texts["Question"], texts["Answer"]) if texts["Question"] else None,
        challenge=texts["Challenge"],
        hint=texts["Hint"],
    )


def _check_version(field: Field | None) -> None:
    if field is None:
        raise LineError(1, f"The lesson names no version. Add the line `version: {VERSION}` to its front matter.")
    if not re.fullmatch(r"[1-9][0-9]{0,8}", version := field.text()):
        raise field.error(f"version must be a whole number, such as {VERSION}.")
    if int(version) > VERSION:
        raise field.error(f"The lesson has version {version}, and this release reads {VERSION}. Upgrade to open it.")


def _flag(field: Field) -> bool:
    if (value := flag(field.value(as_text=True))) is None:
        raise field.error(f"{field.name} must be true or false.")
    return value


def _settings(given: Field | None, controls: tuple[str, ...]) -> tuple[Settings, dict[str, float]]:
    settings = Settings(seed=DEFAULT_SEED)
    starts = {name: slider.start for name, slider in OWN_SLIDERS.items() if name in controls}
    for name, field in given.fields("setting", (*SPECS, *OWN_SLIDERS)).items() if given else ():
        with field.checked():
            if name in OWN_SLIDERS:
                starts[name] = OWN_SLIDERS[name].range.check(name, field.value())
            elif SPECS[name].group == "search":
                raise field.error(f"{name} is for searches, and a lesson takes one token at a time.")
            elif name == "strategy":
                settings = settings.replace(strategy=OneOf(STEPWISE).check(name, field.value()))
            elif name == "json_schema":
                settings = settings.replace(json_schema=as_saved(_with_flags(field.value())))
            else:
                has_numbers = isinstance(SPECS[name].kind, Number | Biases)
                settings = settings.replace(**{name: field.value(as_text=not has_numbers)})
                full_order(settings)  # It refuses an order that names no stage.
    return settings, starts


def _with_flags(schema: object, key: object = None) -> object:
    """`additionalProperties: no` means false. In a list such as `enum`, and where a schema takes text, `no` is text."""
    if isinstance(schema, dict):
        return {name: _with_flags(value, name) for name, value in schema.items()}
    if isinstance(schema, list):
        return [_with_flags(item) for item in schema]
    takes_text = key in (None, "const", "default", "description", "pattern", "title")
    return schema if takes_text or flag(schema) is None else flag(schema)


def _goals(given: Field, controls: tuple[str, ...], panels: tuple[str, ...]) -> tuple[Goal, ...]:
    sliders = [name for name in controls if name in (*SETTING_SLIDERS, *OWN_SLIDERS)]
    fields = given.fields("measure or slider", (*MEASURES, *sliders))
    if not fields or not controls:
        raise given.error("A goal needs something to reach, and at least one control to reach it with.")
    for name, field in fields.items():
        if name in MEASURES and MEASURES[name].needs_text and "text" not in panels:
            raise field.error(f"{name} is measured on the text, so add text to show.")
    return tuple(map(_goal, fields.values()))


def _goal(field: Field) -> Goal:
    ends = field.fields("bound", ("min", "max")) if field.is_mapping else {"min": field, "max": field}
    is_share = field.name in MEASURES and MEASURES[field.name].is_share
    allowed = Number(0, 1) if is_share else Number(-1_000_000, 1_000_000)
    if not ends or (is_share and not field.is_mapping):
        raise field.error(f"Give {field.name} a range, such as {{min: 0.4, max: 0.6}}.")
    bounds = {}
    for name, end in ends.items():
        with end.checked():
            bounds[name] = allowed.check(field.name, end.value())
    if bounds.get("min", -math.inf) > bounds.get("max", math.inf):
        raise field.error(f"The min of {field.name} is above its max, so nobody could reach it.")
    return Goal(field.name, bounds.get("min"), bounds.get("max"))


def _sections(lines: list[str], start: int) -> dict[str, _Section]:
    """The Markdown under each second-level heading. A line that looks like one inside a code block is not one."""
    tokens = MarkdownIt("commonmark", {"html": False}).parse("\n".join(lines[start:]))
    headings = [
        (start + token.map[0], tokens[place + 1].content)
        for place, token in enumerate(tokens)
        if token.type == "heading_open" and token.markup == "##" and token.level == 0 and token.map
    ]
    edges = [*(place for place, _ in headings), len(lines)]
    for place in range(start, edges[0]):
        if lines[place].strip():
            raise LineError(place + 1, "This text is under no heading. Put `## Lesson` above it.")
    sections: dict[str, _Section] = {}
    for (place, heading), end in zip(headings, edges[1:], strict=True):
        if heading not in _HEADINGS:
            raise LineError(place + 1, f"{no_such('section', heading, _HEADINGS)} Your own headings take ###.")
        if heading in sections:
            raise LineError(place + 1, f"`## {heading}` comes twice. The first is on line {sections[heading].line}.")
        sections[heading] = _Section(place + 1, "\n".join(lines[place + 1 : end]).strip())
        if not sections[heading].text:
            raise LineError(place + 1, f"There is nothing under `## {heading}`.")
    if "Lesson" not in sections:
        raise LineError(start, "The lesson has no `## Lesson` section.")
    return sections


def _check_pairs(sections: dict[str, _Section], goal: Field | None) -> None:
    for heading, needed in (("Question", "Answer"), ("Answer", "Question"), ("Hint", "Challenge")):
        if heading in sections and needed not in sections:
            raise LineError(sections[heading].line, f"`## {heading}` needs a section `## {needed}` too.")
    if goal and "Challenge" not in sections:
        raise goal.error("A goal needs a section `## Challenge` that says it in words.")
    if "Challenge" in sections and not goal:
        raise LineError(sections["Challenge"].line, "The page checks a challenge, so the front matter needs a goal.")
