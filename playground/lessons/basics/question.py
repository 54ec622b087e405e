"""A lesson's opening question, whose choices are a Markdown task list."""

import re
from dataclasses import dataclass, field
from typing import Self

from markdown_it import MarkdownIt

from playground.errors import PlaygroundError

# A bracket that goes on with ( or [ is a link.
_BOX = re.compile(r"\[\s*([xX]?)\s*\](?![(\[])\s*")
_STRAY_BOX = re.compile(rf"^[ \t]*(?:[-*+•]|\w+[.)])?[ \t]*{_BOX.pattern}.*", re.MULTILINE)


@dataclass
class _Task:
    lines: range
    is_ticked: bool
    paragraphs: list[str] = field(default_factory=list)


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
        """The choices are a task list in the question, with `[x]` at the right one."""
        tasks = _tasks(question)
        taken = {line for task in tasks for line in task.lines}
        text = "\n".join(line for place, line in enumerate(question.split("\n")) if place not in taken)
        choices = tuple(" ".join(" ".join(task.paragraphs).split()) for task in tasks)
        return cls(text.strip(), answer, choices, tuple(place for place, task in enumerate(tasks) if task.is_ticked))


def _tasks(markdown: str) -> list[_Task]:
    """The list items that start with a box. A box anywhere else would give the answer away, and is refused."""
    tokens = MarkdownIt("commonmark", {"html": False}).parse(markdown)
    tasks: list[_Task] = []
    for place, token in enumerate(tokens):
        if not (token.content and token.map):
            continue
        text, item = token.content, tokens[max(place - 2, 0)]
        if token.type == "inline" and item.type == "list_item_open" and item.map and (box := _BOX.match(text)):
            tasks.append(_Task(range(*item.map), is_ticked=bool(box[1])))
            text = text[box.end() :]
        if token.type != "fence" and (stray := _STRAY_BOX.search(text)):
            raise PlaygroundError(
                f"{stray[0].strip()[:60]!r} is not an item of a list, so the class would see its box. "
                "Start each choice on a line of its own, with `- [ ] ` or `- [x] `."
            )
        if owners := [task for task in tasks if token.map[0] in task.lines]:
            owners[-1].paragraphs.append(text if token.type == "inline" else f"`` {text} ``")
    return tasks
