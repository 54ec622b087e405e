"""The Learn tab's routes for Markdown lessons: the basics, and a teacher's own."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal

from pydantic import Field
from typing_extensions import TypedDict

from playground.errors import PlaygroundError
from playground.lessons.basics.challenge import GoalStatus, check_goals
from playground.lessons.basics.course import basics
from playground.lessons.basics.experiment import NEW_TOKENS, Experiment
from playground.lessons.basics.lesson import OWN_SLIDERS, MarkdownLesson, OwnSlider
from playground.lessons.basics.question import Question
from playground.lessons.requirements import why_unsuited
from playground.models.catalogue import Example
from playground.ui.json_types import LessonTitle, Request, SettingValues
from playground.ui.services import Services
from playground.views.basics.formulas import Formula, formulas
from playground.views.basics.panels import (
    ChartPanel,
    DrawPanel,
    PromptToken,
    TextPanel,
    chart_panel,
    draw_panel,
    question_view,
    safe_html,
    text_panel,
    tokens_panel,
)


class ExperimentRequest(Request):
    lesson: str
    model: str
    prompt: str | None = None
    #: The seed and the sliders, by name.
    values: dict[str, int | float] = Field(default_factory=dict)


class MarkdownLessonHtml(TypedDict):
    text: str
    challenge: str
    hint: str


class MarkdownLessonView(LessonTitle):
    kind: Literal["markdown"]
    #: The model that it was written for.
    model: str | None
    question: Question | None
    html: MarkdownLessonHtml
    prompt: str
    chat: bool
    controls: Sequence[str]
    #: Where the seed and the sliders start.
    values: dict[str, float]
    own_sliders: dict[str, OwnSlider]
    panels: Sequence[str]
    #: Its text has a set length, and comes with the chart.
    has_steps: bool
    #: The length of its text otherwise.
    new_tokens: int


class ExperimentInExplore(TypedDict):
    prompt: Example
    settings: SettingValues
    token_ids: Sequence[int]


class ExperimentResult(TypedDict):
    """A panel is None if the lesson does not show it."""

    tokens: list[PromptToken] | None
    chart: ChartPanel | None
    draw: DrawPanel | None
    text: TextPanel | None
    formulas: list[Formula]
    goals: list[GoalStatus]
    explore: ExperimentInExplore


class WritingUpdate(TypedDict):
    text: TextPanel
    #: Only in the last update, since some are measured on the text.
    goals: list[GoalStatus] | None


def markdown_lessons(services: Services) -> dict[str, MarkdownLesson]:
    return {lesson.id: lesson for lesson in (*services.lessons, *basics())}


def lesson_view(lesson: MarkdownLesson) -> MarkdownLessonView:
    """The parts of a lesson that need no model."""
    names = [name for name in lesson.controls if name != "prompt"]
    return {
        "id": lesson.id,
        "kind": "markdown",
        "title": lesson.title,
        "model": lesson.model,
        "question": question_view(lesson.question) if lesson.question else None,
        "html": {
            "text": safe_html(lesson.text),
            "challenge": safe_html(lesson.challenge),
            "hint": safe_html(lesson.hint),
        },
        "prompt": lesson.prompt,
        "chat": lesson.chat,
        "controls": lesson.controls,
        "values": {name: lesson.starts.get(name, getattr(lesson.settings, name, 0)) or 0 for name in names},
        "own_sliders": {name: OWN_SLIDERS[name] for name in names if name in OWN_SLIDERS},
        "panels": lesson.panels,
        "has_steps": "steps" in lesson.starts,
        "new_tokens": NEW_TOKENS,
    }


def _experiment(request: ExperimentRequest, services: Services) -> Experiment:
    if (lesson := markdown_lessons(services).get(request.lesson)) is None:
        raise PlaygroundError(f"This page has no lesson {request.lesson[:80]!r}. Reload the page.")
    model = services.model(request.model)
    if reason := why_unsuited(model):
        raise PlaygroundError(f"{model.name} cannot run the lesson. {reason}")
    prompt = request.prompt if request.prompt is not None and "prompt" in lesson.controls else lesson.prompt
    if prompt == lesson.prompt:
        prompt = model.tokenizer.writable(prompt)
    ids = services.prompt(model, prompt, lesson.chat and model.tokenizer.has_chat_template).ids
    return Experiment.of(lesson, model, (prompt, ids), request.values, partial(services.distribution, model))


def experiment(request: ExperimentRequest, services: Services) -> ExperimentResult:
    """All that a control changes at once. The text follows from `writing`, unless a slider sets its length."""
    at = _experiment(request, services)
    panels, has_steps = at.lesson.panels, "steps" in at.own
    text = None
    if has_steps and "text" in panels:
        *_, text = at.write(at.steps)
    return {
        "tokens": tokens_panel(at) if "tokens" in panels else None,
        "chart": chart_panel(at) if "softmax" in panels or "candidates" in panels else None,
        "draw": draw_panel(at) if "draw" in panels else None,
        "text": text_panel(at, text) if text else None,
        "formulas": formulas(at),
        "goals": check_goals(at, text),
        "explore": {
            "prompt": Example(at.prompt, at.lesson.chat and at.model.tokenizer.has_chat_template),
            "settings": at.settings.to_dict() | ({"temperature": 0} if at.is_greedy else {}),
            "token_ids": at.position.written if has_steps else (),
        },
    }


def writing(request: ExperimentRequest, services: Services) -> Iterator[WritingUpdate]:
    """The text after each token."""
    at = _experiment(request, services)
    for text in at.write(NEW_TOKENS):
        yield {"text": text_panel(at, text), "goals": None}
    yield {"text": text_panel(at, text), "goals": check_goals(at, text)}
