"""The Search tab's routes. A search runs once, in a `long` route; its sliders then read the cached result."""

import json
import time
import weakref
from collections.abc import Generator, Hashable, Iterator, Sequence
from typing import NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from playground.decoding.generate import Generation
from playground.decoding.run import Run
from playground.decoding.samples import Sample, SampleMeasures, sample_many
from playground.decoding.step import sampler_for
from playground.decoding.strategies.contrastive import likeness
from playground.errors import PlaygroundError
from playground.lessons.any_token import settings_allow_any_token
from playground.sampling import SPECS, Stage
from playground.sampling.formatting import plural
from playground.sampling.settings import BEAMS
from playground.ui.errors import RequestError
from playground.ui.json_types import Request, SettingValues, TypedPrompt
from playground.ui.services import Services
from playground.views.figures import Figure
from playground.views.search.beam_scores import BeamRow, beam_rows, length_penalty_figure, length_penalty_summary
from playground.views.search.beam_tree import BeamTree, ExplainedStep
from playground.views.search.contrastive import ContrastView, contrast_view, similarity_figure
from playground.views.search.side_by_side import SampleColumn, TextMeasures, sample_column, text_measures
from playground.views.sweep import trade_off_figure

#: A longer tree is more than a browser draws quickly. `generate` has no such limit.
MAX_STEPS = 128
#: The rows and columns of a grid of samples.
MAX_SEEDS, MAX_VALUES = 8, 6
# Each frame of a growing tree holds the whole tree, so frames come less often as it grows.
_SECONDS_PER_NODE = 0.0005


class SearchRequest(TypedPrompt):
    settings: SettingValues
    #: The server's processors that run, with their arguments. If left out, all run with their defaults.
    processors: dict[str, dict[str, float]] | None = None
    steps: int = Field(ge=1, le=MAX_STEPS)


class TreeRequest(Request):
    search: SearchRequest
    pruned: bool = True
    overview: bool = False


class TreeStepRequest(TreeRequest):
    step: int = Field(ge=1)


class ContrastStepRequest(Request):
    search: SearchRequest
    step: int = Field(ge=0)
    alpha: float = Field(ge=0, le=1)


class SamplesRequest(Request):
    """`search` holds what all the samples have in common."""

    search: SearchRequest
    setting: str
    values: list[int | float] = Field(min_length=1, max_length=MAX_VALUES)
    seeds: list[int] = Field(min_length=1, max_length=MAX_SEEDS)


class SearchProgress(TypedDict):
    prompt_ids: list[int]
    notes: list[str]
    steps: int
    may_hold_any_token: bool
    done: bool


class TreeView(TypedDict):
    step: int
    tree: Figure
    explained: list[ExplainedStep]
    beams: list[BeamRow]
    ranks: Figure
    verdict: str


class GrowingTree(TreeView, SearchProgress):
    pass


class ContrastiveText(SearchProgress):
    labels: list[str]
    token_ids: list[int]
    #: For each new token, whether the penalty overruled the likeliest candidate.
    overruled: list[bool]


class ContrastiveResult(ContrastiveText):
    similarity: Figure
    likeness: float | None


class GrowingText(SearchProgress):
    text: str


class MeasuredText(SearchProgress, TextMeasures):
    pass


class SampleGrid(TypedDict):
    prompt_ids: Sequence[int]
    notes: list[str]
    columns: list[SampleColumn]
    #: The columns' measures against each other, once every text is done.
    trade_off: NotRequired[Figure]
    #: For each column.
    may_hold_any_token: list[bool]


def beams(request: TreeRequest, services: Services) -> Iterator[GrowingTree]:
    due = 0.0
    for run in _runs(request.search, services, BEAMS):
        if run.finish or time.monotonic() >= due:
            yield {**_tree_view(run, request), **_progress(run)}
            due = time.monotonic() + _SECONDS_PER_NODE * sum(len(step.expansions) for step in run.steps)


def beam_step(request: TreeStepRequest, services: Services) -> TreeView:
    runs = _finished(request.search, services, BEAMS)
    return _tree_view(runs[min(request.step, len(runs)) - 1], request)


def contrastive(request: SearchRequest, services: Services) -> Generator[ContrastiveText, None, ContrastiveResult]:
    for run in _runs(request, services, ("contrastive",)):
        if not run.finish:
            yield _contrastive_text(run)
    assert run.directions is not None
    cosine = likeness(run.prompt_ids + run.token_ids, run.directions)
    return {**_contrastive_text(run), "similarity": similarity_figure(run), "likeness": cosine}


def _contrastive_text(run: Run) -> ContrastiveText:
    return {
        **_progress(run),
        "labels": [run.model.tokenizer.label(token) for token in run.prompt_ids + run.token_ids],
        "token_ids": run.token_ids,
        "overruled": [place > 0 for place in run.beams[0].path],
    }


def contrastive_step(request: ContrastStepRequest, services: Services) -> ContrastView:
    runs = _finished(request.search, services, ("contrastive",))
    return contrast_view(runs[-1], min(request.step, len(runs) - 1), request.alpha)


def result(request: SearchRequest, services: Services) -> Generator[GrowingText, None, MeasuredText]:
    for run in _runs(request, services):
        if not run.finish:
            yield {**_progress(run), "text": run.text}
    return {**_progress(run), **text_measures(run)}


def samples(request: SamplesRequest, services: Services) -> Generator[SampleGrid, None, SampleGrid]:
    """A grid with a column for each value and a row for each seed. Visitors who ask for the same one share it."""
    model = services.model(request.search.model)
    key = "samples", weakref.ref(model), request.model_dump_json()
    return (yield from services.memo.get_or_stream(key, lambda: _grids(request, services), _grid_size))


def _grids(request: SamplesRequest, services: Services) -> Generator[SampleGrid, None, SampleGrid]:
    """Yields the grid as it grows, and returns it whole."""
    search, rows = request.search, len(request.seeds)
    extra = services.processor_stages(search.processors)
    _check_grid(request, services)
    model = services.model(search.model)
    prompt = services.prompt(model, search.prompt_input)
    model = prompt.bind(model)
    settings = [
        services.settings(search.settings | {"strategy": "sample", request.setting: value, "seed": seed}, extra)
        for value in request.values
        for seed in request.seeds
    ]
    Generation(model, prompt, settings[0], search.steps)  # It refuses a prompt that leaves no room.
    samplers = [sampler_for(model, each, extra=extra) for each in settings]
    any_token = [settings_allow_any_token(each) for each in settings[::rows]]

    def grid(written: Sequence[Sample]) -> SampleGrid:
        notes = [*prompt.notes, *_processor_notes(extra)]
        if estimates := sum(sample.is_estimate for sample in written):
            notes.append(
                f"Figures marked ≈ are an estimate. The server does not give the model's whole logits, so in "
                f"{plural(estimates, 'text')} a draw may differ from the one that they would give."
            )
        columns = [sample_column(model, prompt.ids, written[at : at + rows]) for at in range(0, len(written), rows)]
        return {"prompt_ids": prompt.ids, "notes": notes, "columns": columns, "may_hold_any_token": any_token}

    for written in sample_many(model, prompt.ids, samplers, search.steps, services.limits.beams):
        if not all(sample.is_done for sample in written):
            yield grid(written)
    labels = [f"{SPECS[request.setting].label} {value:g}" for value in request.values]
    measures = [SampleMeasures.of([written[at : at + rows]]) for at in range(0, len(written), rows)]
    return {**grid(written), "trade_off": trade_off_figure(list(zip(labels, measures, strict=True)))}


def _check_grid(request: SamplesRequest, services: Services) -> None:
    """A grid may ask as much of the model as the largest beam search does."""
    spec, steps = SPECS.get(request.setting), request.search.steps
    if not (spec and spec.stage and spec.slider):
        names = ", ".join(name for name, spec in SPECS.items() if spec.stage and spec.slider)
        raise PlaygroundError(f"The setting to vary must be one of {names}.")
    services.limits.check("new_tokens", steps)
    texts, most = len(request.values) * len(request.seeds), services.limits.beams * MAX_STEPS
    if texts * steps > most:
        raise PlaygroundError(
            f"{texts} texts of {steps} tokens are {texts * steps:,} tokens, but this page writes at most {most:,} "
            "for one grid. Ask for fewer seeds, values or new tokens."
        )


def _grid_size(grid: SampleGrid) -> int:
    """Roughly, in bytes."""
    cells = [cell for column in grid["columns"] for cell in column["cells"]]
    return 40 * len(grid["prompt_ids"]) + sum(600 + 90 * len(cell["token_ids"]) for cell in cells)


def _processor_notes(stages: Sequence[Stage]) -> list[str]:
    return [f"This server's processor {stage.name} runs here." for stage in stages]


def _progress(run: Run) -> SearchProgress:
    own, of_the_model = _processor_notes(run.extra_stages), run.model.warnings_at(run.model.context_length)
    return {
        "prompt_ids": run.prompt_ids,
        "notes": [note for note in run.notes if note not in of_the_model] + own,
        "steps": len(run.steps),
        "may_hold_any_token": settings_allow_any_token(run.settings),
        "done": bool(run.finish),
    }


def _tree_view(run: Run, request: TreeRequest) -> TreeView:
    tree = BeamTree(run, request.pruned)
    return {
        "step": len(run.steps),
        "tree": tree.figure(request.overview),
        "explained": tree.explained_steps(),
        "beams": beam_rows(run),
        "ranks": length_penalty_figure(run),
        "verdict": length_penalty_summary(run),
    }


def _runs(search: SearchRequest, services: Services, strategies: tuple[str, ...] | None = None) -> Iterator[Run]:
    """The run after each step, or only the last if it is cached. Visitors who ask for the same search share it."""
    model = services.model(search.model)
    _check_strategy(search, strategies)

    def work() -> Generator[Run, None, list[Run]]:
        services.limits.check("new_tokens", search.steps)
        extra = services.processor_stages(search.processors)
        settings, prompt = services.settings(search.settings, extra), services.prompt(model, search.prompt_input)
        runs = []
        # By proxy, so that a cached run does not keep a model in memory once the pool has unloaded it.
        proxy = weakref.proxy(prompt.bind(model))
        for run in Generation(proxy, prompt, settings, search.steps, top=1, extra=extra, kept_bytes=0):
            runs.append(run)
            if not run.finish:
                yield run
        return runs

    runs = yield from services.memo.get_or_stream(_key(search, services), work, _size)
    yield runs[-1]


def _finished(search: SearchRequest, services: Services, strategies: tuple[str, ...]) -> list[Run]:
    """The steps of a search that has already run."""
    _check_strategy(search, strategies)
    if runs := services.memo.get(_key(search, services)):
        return runs
    raise RequestError("That search is no longer in memory. Run it again.", "forgotten")


def _check_strategy(search: SearchRequest, strategies: tuple[str, ...] | None) -> None:
    if strategies and search.settings.get("strategy") not in strategies:
        raise PlaygroundError(f"This view needs the strategy {' or '.join(strategies)}.")


def _key(search: SearchRequest, services: Services) -> Hashable:
    # The model object, since a file that is opened again keeps its name but may hold another model.
    model = services.bound(services.model(search.model), search.prompt)
    return "search", weakref.ref(model), json.dumps(search.model_dump(), sort_keys=True)


def _size(runs: list[Run]) -> int:
    """Roughly, in bytes. All the steps' hidden states are views of one array."""
    last = runs[-1]
    expansions = sum(len(step.expansions) for step in last.steps)
    hidden = 0 if last.directions is None else last.directions.nbytes
    return hidden + 40 * len(last.prompt_ids) + expansions * (600 + 8 * len(runs))
