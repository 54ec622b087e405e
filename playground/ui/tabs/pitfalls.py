"""The Pitfalls tab's routes. `compare` answers sliders from cached logits; `texts` runs the model."""

import weakref
from collections.abc import Callable, Iterator
from typing import Any

from markdown_it import MarkdownIt
from pydantic import Field

from playground.diagnosis.pitfalls.loop import MAX_PROMPT_TOKENS, GeneratedText, PromptLogits
from playground.diagnosis.pitfalls.prose import prose_of
from playground.diagnosis.pitfalls.record import Pitfall, Variant
from playground.diagnosis.pitfalls.registry import COURSE, GROUPS, find_pitfall
from playground.diagnosis.pitfalls.runner import LessonRunner, LessonSetup, NothingToSee
from playground.diagnosis.pitfalls.source import diff, probe_source
from playground.errors import PlaygroundError
from playground.sampling import Settings
from playground.sampling.formatting import number, percent, plural
from playground.ui.server.routes import Request, Tab, long, quick
from playground.ui.server.services import Services
from playground.ui.tabs.shell import EmptyRequest
from playground.views.lessons import sides_view

_MAX_PROMPT_CHARACTERS = 20_000
# What an entry costs besides its arrays: its key, its ids and its text.
_ENTRY_BYTES = 100_000


class LessonRequest(Request):
    lesson: str


class SetupRequest(LessonRequest):
    model: str
    variant: str | None = None
    prompt: str | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    amount: int | None = None

    def setup(self) -> LessonSetup:
        if self.prompt and len(self.prompt) > _MAX_PROMPT_CHARACTERS:  # Refused without the work of encoding it.
            raise PlaygroundError(
                f"The prompt has {len(self.prompt):,} characters, but a lesson reads {_MAX_PROMPT_CHARACTERS:,} "
                f"at most, and {MAX_PROMPT_TOKENS} tokens. Shorten it."
            )
        return LessonSetup.of(self.lesson, self.variant, self.prompt, self.settings, self.amount)


def contents(request: EmptyRequest, services: Services) -> dict[str, Any]:
    def entry(pitfall: Pitfall) -> dict[str, str]:
        return {"id": pitfall.id, "title": pitfall.title}

    reference = {name: [entry(p) for p in group if not p.lesson.course] for name, group in GROUPS.items()}
    return {"course": list(map(entry, COURSE)), "reference": reference}


def lesson(request: LessonRequest, services: Services) -> dict[str, Any]:
    """The parts of a lesson that need no model. The HTML is from our own Markdown, never a visitor's text."""
    pitfall, markdown = find_pitfall(request.lesson), MarkdownIt("commonmark")
    sections = {name: text for name, text in vars(prose_of(pitfall.id)).items() if name != "probe"}
    return {
        "id": pitfall.id,
        "kind": pitfall.kind,
        "title": pitfall.title,
        "fix": pitfall.fix,
        "report": pitfall.report,
        "html": {name: markdown.render(text) for name, text in sections.items()},
        "prompt": pitfall.lesson.prompt,
        "chat": pitfall.lesson.chat,
        "sliders": pitfall.lesson.sliders,
        "dial": pitfall.lesson.dial,
        "variants": [_variant(pitfall, variant) for variant in pitfall.taught_variants],
    }


def _variant(pitfall: Pitfall, variant: Variant) -> dict[str, Any]:
    settings = LessonSetup.of(pitfall.id, variant.name).settings
    return {
        "name": variant.name,
        "description": variant.description,
        "settings": {name: getattr(settings, name) for name in ("seed", *pitfall.lesson.sliders)},
        "explore": _in_explore(pitfall, variant, settings) if pitfall.kind == "sampler" else None,
        "diff": diff(variant),
        "probe": probe_source(pitfall, variant),
    }


def _in_explore(pitfall: Pitfall, variant: Variant, settings: Settings) -> dict[str, Any]:
    name = pitfall.id if variant is pitfall.variants[0] else f"{pitfall.id}:{variant.name}"
    return {"bugs": [name], "settings": settings.to_dict()}


def compare(request: SetupRequest, services: Services) -> dict[str, Any]:
    setup, runner = request.setup(), _runner(request.model, services)
    if obstacle := runner.obstacle(setup):
        return {"hidden": _hidden(obstacle, request.model, services)}
    trial = runner.trial(setup)
    damage, hidden = setup.lesson.damage(trial), runner.hidden(setup, trial)
    return {
        "sides": sides_view(trial, setup.lesson),
        # Rounded, since two ways to the same answer differ in the last bits.
        "damage": {"share": percent(round(damage.share, 9)), "meaning": damage.meaning},
        "table": setup.lesson.table(trial) if setup.lesson.table else None,
        "hidden": _hidden(hidden, request.model, services) if hidden else None,
    }


def _hidden(hidden: NothingToSee, model: str, services: Services) -> dict[str, Any]:
    other = hidden.shown_by if hidden.shown_by != model else None
    if other is None or other in services.models.names:
        return {"by": hidden.by, "why": hidden.why, "offer": other}
    return {"by": hidden.by, "why": f"{hidden.why} This server lacks {other}, which shows it.", "offer": None}


def texts(request: SetupRequest, services: Services) -> Iterator[dict[str, Any]]:
    setup, runner = request.setup(), _runner(request.model, services)
    if runner.obstacle(setup):
        return
    right = runner.text(setup, "right")
    yield _text(right, setup) | {"side": 0}
    yield _text(runner.text(setup, "wrong"), setup, right) | {"side": 1}


def _text(text: GeneratedText, setup: LessonSetup, other: GeneratedText | None = None) -> dict[str, Any]:
    notes = [plural(len(text.token_ids), "token") + (", then it stopped" if text.stopped else "")]
    if other and other.token_ids == text.token_ids:
        notes.append("the same tokens as on the other side")
    if setup.lesson.shows_logprob:
        notes.append(f"reported log-probability {number(text.logprob)}")
    return {"prompt": text.prompt, "written": text.written, "note": f"Seed {setup.settings.seed}: {'; '.join(notes)}"}


def _runner(name: str, services: Services) -> LessonRunner:
    model = services.model(name)

    def remember(key: tuple[object, ...], compute: Callable[[], Any]) -> Any:
        return services.remember(("pitfalls", weakref.ref(model), *key), compute, _size)

    return LessonRunner(model, remember)


def _size(result: PromptLogits | GeneratedText) -> int:
    return _ENTRY_BYTES + (result.rows.nbytes if isinstance(result, PromptLogits) else 0)


PITFALLS = Tab(
    "pitfalls",
    "Pitfalls",
    (quick(contents, "contents"), quick(lesson, "lesson"), quick(compare, "compare"), long(texts, "texts")),
)
