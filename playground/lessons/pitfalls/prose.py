"""A lesson's words, read from assets/lessons/<id>.md."""

import re
from dataclasses import dataclass
from functools import cache

from playground.resources import ASSETS

LESSONS = ASSETS / "lessons"


@dataclass(frozen=True)
class Prose:
    """Each field is the Markdown under the heading of its name. Only the course has questions."""

    lesson: str
    spot_it: str
    question: str = ""
    answer: str = ""
    why: str = ""
    #: Plain text for a visitor whose own prompt shows nothing: what kind would.
    prompt: str = ""
    #: Python, for a pitfall whose probe needs a model.
    probe: str = ""


@cache
def prose_of(name: str) -> Prose:
    _, *parts = re.split(r"^## (.+)\n", (LESSONS / f"{name}.md").read_text(encoding="utf-8"), flags=re.MULTILINE)
    fields = (heading.lower().replace(" ", "_") for heading in parts[::2])
    sections = dict(zip(fields, map(str.strip, parts[1::2]), strict=True))
    return Prose(**sections | {"probe": sections.get("probe", "").removeprefix("```python\n").removesuffix("```")})
