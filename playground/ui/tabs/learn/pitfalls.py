"""The routes of a pitfall's lesson. `compare` answers sliders from cached logits; `texts` runs the model."""

import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any, NotRequired, get_args

from markdown_it import MarkdownIt
from pydantic import Field
from typing_extensions import TypedDict

from playground.errors import PlaygroundError
from playground.lessons.basics.question import Question
from playground.lessons.pitfalls.bugs.penalties import Shifted
from playground.lessons.pitfalls.content import diff, probe_source, prose_of
from playground.lessons.pitfalls.headline import Headline, TextComparison, TextRelation, compare_texts, headline
from playground.lessons.pitfalls.loop import MAX_PROMPT_TOKENS, GeneratedText, PromptLogits
from playground.lessons.pitfalls.record import LessonSlider, Pitfall, PitfallKind, Variant
from playground.lessons.pitfalls.runner import (
    SIDES,
    LessonRunner,
    LessonSetup,
    NothingToSee,
    SideName,
    why_no_difference,
)
from playground.lessons.pitfalls.trial import EvidenceTable
from playground.sampling.formatting import number, plural
from playground.ui.json_types import LessonTitle, Request, SettingValues
from playground.ui.services import Services
from playground.views.basics.panels import question_view
from playground.views.lessons import SideView, sides_view

_MAX_PROMPT_CHARACTERS = 20_000
# What an entry costs besides its arrays: its key, its ids and its text.
_ENTRY_BYTES = 100_000


class SetupRequest(Request):
    lesson: str
    model: str
    variant: str | None = None
    prompt: str | None = None
    settings: SettingValues = Field(default_factory=dict)
    amount: int | None = None

    def setup(self) -> LessonSetup:
        if self.prompt and len(self.prompt) > _MAX_PROMPT_CHARACTERS:  # Refused without the work of encoding it.
            raise PlaygroundError(
                f"The prompt has {len(self.prompt):,} characters, but a lesson reads {_MAX_PROMPT_CHARACTERS:,} "
                f"at most, and {MAX_PROMPT_TOKENS} tokens. Shorten it."
            )
        return LessonSetup.of(self.lesson, self.variant, self.prompt, self.settings, self.amount)


class PitfallHtml(TypedDict):
    lesson: str
    why: str
    spot_it: str


class VariantInExplore(TypedDict):
    bugs: list[str]
    settings: SettingValues


class VariantView(TypedDict):
    name: str
    description: str
    settings: SettingValues
    explore: VariantInExplore | None
    #: Each line of code comes after "-", "+" or " ".
    diff: Sequence[tuple[str, str]]
    probe: str


class PitfallLessonView(LessonTitle):
    kind: PitfallKind
    fix: str
    report: str | None
    html: PitfallHtml
    question: Question | None
    prompt: str
    chat: bool
    sliders: Sequence[str]
    dial: LessonSlider | None
    #: The dial's value is added to every logit.
    shifts: bool
    variants: list[VariantView]


class LessonChoices(TypedDict):
    """A setup as the page's controls hold it."""

    variant: str
    prompt: str
    settings: SettingValues
    amount: int | None


class WhyHidden(TypedDict):
    """Why the bug does not show, and a model or other choices with which it would."""

    by: str
    why: str
    offer: str | None
    choices: LessonChoices | None


class LessonResult(TypedDict):
    sides: NotRequired[list[SideView]]
    #: For each way in which the texts may turn out. `texts` says which it is.
    headlines: NotRequired[dict[TextRelation, Headline]]
    table: NotRequired[EvidenceTable | None]
    hidden: WhyHidden | None


class SideText(TypedDict):
    side: int
    prompt: str
    written: str
    may_hold_any_token: bool
    note: str
    done: bool
    #: Only in the last item.
    comparison: TextComparison | None


def pitfall_view(pitfall: Pitfall) -> PitfallLessonView:
    """The parts of a lesson that need no model. Its prose is our own, and may hold HTML."""
    html = MarkdownIt("commonmark").render
    prose = prose_of(pitfall.id)
    return {
        "id": pitfall.id,
        "kind": pitfall.kind,
        "title": pitfall.title,
        "fix": pitfall.fix,
        "report": pitfall.report,
        "html": {"lesson": html(prose.lesson), "why": html(prose.why), "spot_it": html(prose.spot_it)},
        "question": question_view(Question.parse(prose.question, prose.answer)) if prose.question else None,
        "prompt": pitfall.lesson.prompt,
        "chat": pitfall.lesson.chat,
        "sliders": pitfall.lesson.sliders,
        "dial": pitfall.lesson.dial,
        "shifts": pitfall.lesson.loop is Shifted,
        "variants": [_variant(pitfall, variant) for variant in pitfall.taught_variants],
    }


def _variant(pitfall: Pitfall, variant: Variant) -> VariantView:
    setup = LessonSetup.of(pitfall.id, variant.name)
    bug = pitfall.id if variant is pitfall.variants[0] else f"{pitfall.id}:{variant.name}"
    return {
        "name": variant.name,
        "description": variant.description,
        "settings": _choices(setup)["settings"],
        "explore": {"bugs": [bug], "settings": setup.settings.to_dict()} if pitfall.kind == "sampler" else None,
        "diff": diff(variant),
        "probe": probe_source(pitfall, variant),
    }


def compare(request: SetupRequest, services: Services) -> LessonResult:
    setup, runner = _setup_and_runner(request, services)
    if obstacle := runner.obstacle(setup):
        return {"hidden": _hidden(_on_offer(obstacle, request.model, services))}
    trial = runner.trial(setup)
    agreement = why_no_difference(runner, setup, trial)
    agreement = agreement and _on_offer(agreement, request.model, services)
    hidden = _hidden(agreement) if agreement else None
    if setup.lesson.unfit(trial):
        return {"hidden": hidden}
    damage = setup.lesson.damage(trial)
    return {
        "sides": sides_view(trial, setup.lesson),
        "headlines": {texts: headline(damage, agreement, texts) for texts in get_args(TextRelation)},
        "table": setup.lesson.table(trial) if setup.lesson.table else None,
        "hidden": hidden,
    }


def _on_offer(hidden: NothingToSee, model: str, services: Services) -> NothingToSee:
    """With another model only if this server has it."""
    other = hidden.shown_by if hidden.shown_by != model else None
    if other is not None and other not in services.models.names:
        install = "install Logit Playground on your own machine, and " if services.hosted else ""
        way = f"{install}run `logit-playground serve --model {other}`"
        lack = f"{other} shows it, but is not offered here. To see it, {way}."
        return replace(hidden, why=f"{hidden.why} {lack}", shown_by=None)
    return replace(hidden, shown_by=other)


def _hidden(hidden: NothingToSee) -> WhyHidden:
    choices = _choices(hidden.shown_with) if hidden.shown_with else None
    return {"by": hidden.by, "why": hidden.why, "offer": hidden.shown_by, "choices": choices}


def _choices(setup: LessonSetup) -> LessonChoices:
    return {
        "variant": setup.variant.name,
        "prompt": setup.prompt,
        "settings": {name: getattr(setup.settings, name) for name in ("seed", *setup.lesson.sliders)},
        "amount": setup.amount if setup.lesson.dial else None,
    }


def texts(request: SetupRequest, services: Services) -> Iterator[SideText]:
    """Both sides, a token of each in turn. The last two items, which are marked as done, hold the whole texts."""
    setup, runner = _setup_and_runner(request, services)
    if runner.obstacle(setup):
        return
    writers = {side: _writer(runner, setup, which, services) for side, which in enumerate(SIDES)}
    finished: dict[int, GeneratedText] = {}
    while writers:
        for side, writer in list(writers.items()):
            try:
                text = next(writer)
            except StopIteration as end:
                finished[side] = end.value
                del writers[side]
            else:
                yield _side_text(side, text)
    first, second = finished[0], finished[1]
    yield _side_text(0, first, _note(first, setup))
    yield _side_text(1, second, _note(second, setup, first), compare_texts(first, second))


def _writer(
    runner: LessonRunner, setup: LessonSetup, which: SideName, services: Services
) -> Generator[GeneratedText, None, GeneratedText]:
    """One text for everyone who asks for it. The writing stops when the last of them has left."""
    if which == "right" and (dial := setup.lesson.dial) and not dial.both_sides:
        setup = replace(setup, amount=0)  # So that one text serves every position of the dial.

    def write() -> Generator[GeneratedText, None, GeneratedText]:
        for text in runner.stream(setup, which):
            yield text
        return text

    choices = setup.pitfall.id, setup.variant.name, setup.prompt, setup.settings, setup.amount
    return services.memo.get_or_stream(("pitfall text", weakref.ref(runner.model), which, *choices), write, _size)


def _side_text(side: int, text: GeneratedText, note: str = "", comparison: TextComparison | None = None) -> SideText:
    """Only a finished text has a note."""
    return {
        "side": side,
        "prompt": text.prompt,
        "written": text.written,
        "may_hold_any_token": text.may_hold_any_token,
        "note": note,
        "done": bool(note),
        "comparison": comparison,
    }


def _note(text: GeneratedText, setup: LessonSetup, other: GeneratedText | None = None) -> str:
    notes = [plural(len(text.token_ids), "token") + (", then it stopped" if text.stopped else "")]
    if other and other.token_ids == text.token_ids:
        notes.append("the same tokens as on the other side")
    if setup.lesson.shows_logprob:
        notes.append(f"reported log-probability {number(text.logprob)}")
    return f"Seed {setup.settings.seed}: {'; '.join(notes)}"


def _setup_and_runner(request: SetupRequest, services: Services) -> tuple[LessonSetup, LessonRunner]:
    setup, model = request.setup(), services.model(request.model)

    def remember(key: tuple[object, ...], compute: Callable[[], Any]) -> Any:
        return services.remember(("pitfalls", weakref.ref(model), *key), compute, _size)

    runner = LessonRunner(model, remember)
    if not runner.obstacle(setup) and setup.prompt == setup.lesson.prompt:
        setup = replace(setup, prompt=model.tokenizer.writable(setup.prompt))
    return setup, runner


def _size(result: PromptLogits | GeneratedText) -> int:
    return _ENTRY_BYTES + (result.rows.nbytes if isinstance(result, PromptLogits) else 0)
