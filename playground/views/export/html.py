"""A run as one HTML file that works offline: its text, every position's candidates with sliders, and its branches."""

import functools
import math
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, pairwise
from typing import Any, NotRequired

import jinja2
from pydantic_core import to_json
from typing_extensions import TypedDict

from playground.decoding.formats.run_file import SavedNode, SavedRun, SavedSampler, prompt_length
from playground.decoding.prefix_cache import PrefixCache
from playground.decoding.step import decode_step, finish_at, sampler_for
from playground.errors import PlaygroundError
from playground.lessons.pitfalls import faulty_hooks
from playground.models import Model, NoCandidatesError
from playground.resources import ASSETS
from playground.sampling import SPECS, Sampler, Settings
from playground.sampling.candidate import Labeller
from playground.sampling.distribution import Distribution
from playground.sampling.formatting import plural
from playground.sampling.maths import Floats, bits
from playground.sampling.settings import with_order_for
from playground.sampling.stages.processors import Processor, recorded_stages
from playground.views.candidates import CandidatesView, Scale, candidates_view, draw_sentence, token_sentence
from playground.views.explore.positions import along_view
from playground.views.export.bundle import report_script, report_style
from playground.views.export.sliders import (
    JsSampler,
    LivePosition,
    ReportSlider,
    js_sampler,
    live_position,
    report_sliders,
    why_fixed,
)

#: Positions get their logits, and so their sliders, while the file stays under this size. The first always does.
MAX_BYTES = 10_000_000
# Kept free for the sentence that lists the live positions.
_SENTENCE_BYTES = 2000


class ReportToken(TypedDict):
    id: int
    label: str
    how: str
    surprisal: float
    entropy: float


class ReportPosition(TypedDict):
    #: An index into `samplers`.
    sampler: int
    view: CandidatesView | None
    lines: list[str]
    live: NotRequired[LivePosition]
    #: Why the sliders are off here.
    fixed: NotRequired[str]


class ReportSampler(JsSampler):
    description: str


class ReportData(TypedDict):
    """What assets/report/report.js reads."""

    tokens: list[ReportToken]
    #: One for each token, and one for the next.
    positions: list[ReportPosition]
    samplers: list[ReportSampler]
    sliders: list[ReportSlider]
    #: Of every token in the vocabulary. Empty if no position is live.
    labels: list[str]
    selected: int
    top: int
    scale: Scale


def run_report(
    run: SavedRun, model: Model, cache: PrefixCache, max_bytes: int = MAX_BYTES, processors: Sequence[Processor] = ()
) -> str:
    path, label = run.path(), model.tokenizer.label
    ids = [node.id for node in path]
    # Scoring a server's text would take a request for each token of the prompt.
    scores = list(cache.scores(model, ids)) if model.can("prompt_scores") else []
    measures = [(0.0, 0.0)] * (len(ids) - len(scores))
    measures += [(min(bits(abs(score.logprob)), 99), bits(score.entropy)) for score in scores]
    saved, places = _samplers_along(run, path)
    samplers = [(each, _sampler(each, model, processors)) for each in saved]
    positions, live = _positions(run, model, cache, samplers, places, max_bytes // (4 * model.vocab_size) + 1)
    data: ReportData = {
        "tokens": [
            {"id": node.id, "label": label(node.id), "how": node.how, "surprisal": surprisal, "entropy": entropy}
            for node, (surprisal, entropy) in zip(path, measures, strict=True)
        ],
        "positions": positions,
        "samplers": [{**js_sampler(sampler), "description": _describe(each, label)} for each, sampler in samplers],
        "sliders": report_sliders(),
        "labels": [label(token) for token in range(model.vocab_size)] if live else [],
        "selected": run.selected,
        "top": run.top,
        "scale": run.scale,
    }
    template = jinja2.Environment(autoescape=True).from_string((ASSETS / "report" / "report.html").read_text("utf-8"))
    parts = {
        "model": run.model,
        "source": model.source.label if model.source else "",
        "text": model.decode(ids),
        "perplexity": along_view(scores, prompt_length(path), label)["summary"] if scores else "",
        "branches": [model.decode(branch) for branch in _other_branches(run)],
        "style": report_style(),
        "script": report_script(),
    }

    room = max_bytes - _SENTENCE_BYTES - len(template.render(parts, data=_json(data)).encode())
    included: list[int] = []
    for position, values in live.items():
        room -= len(_json({"live": values}))
        if included and room < 0:
            break
        positions[position]["live"] = values
        included.append(position)
    is_full = any("live" not in at and "fixed" not in at for at in positions)
    is_logprobs = any(values["isLogprobs"] for values in live.values())
    sentence = _live_sentence(included, model.vocab_size, max_bytes if is_full else None, is_logprobs)
    return template.render(parts, data=_json(data), live=sentence)


def _sampler(saved: SavedSampler, model: Model, processors: Sequence[Processor]) -> Sampler:
    extra = recorded_stages(processors, saved.processors or {})
    settings = with_order_for(Settings.from_dict(saved.settings), [stage.name for stage in extra])
    return sampler_for(model, settings, faulty_hooks(saved.bugs), extra)


def _samplers_along(run: SavedRun, path: Sequence[SavedNode]) -> tuple[list[SavedSampler], list[int]]:
    """The samplers in use, and which of them each position has.

    As on the page, that is the present sampler everywhere, but a chat's earlier turns keep their own constraints.
    """
    first, samplers = prompt_length(path) if run.conversations else 0, [run.sampler]
    others = {name: value for name, value in run.sampler.settings.items() if SPECS[name].group != "constraint"}

    @functools.cache
    def place_of(index: int | None) -> int:
        settings = {} if index is None else run.samplers[index].settings
        own = {name: value for name, value in settings.items() if SPECS[name].group == "constraint"}
        samplers.append(run.sampler.model_copy(update={"settings": others | own}))
        return len(samplers) - 1

    earlier = [
        place_of(before.sampler if node.sampler is None and before.how != "prompt" else node.sampler)
        for before, node in pairwise([path[0], *path[:first]])
    ]
    return samplers, earlier + [0] * (len(path) + 1 - first)


def _positions(
    run: SavedRun,
    model: Model,
    cache: PrefixCache,
    samplers: list[tuple[SavedSampler, Sampler]],
    places: list[int],
    most_live: int,
) -> tuple[list[ReportPosition], dict[int, LivePosition]]:
    """What each position shows, and the sliders' data for up to `most_live` of them, the most wanted first."""
    path, label = run.path(), model.tokenizer.label
    ids = [node.id for node in path]

    def remoteness(position: int) -> tuple[bool, bool, int]:
        """The selected position comes first, then the written ones nearest to it, then the prompt's."""
        in_prompt = position < len(path) and path[position].how == "prompt"
        return position != run.selected, in_prompt, abs(position - run.selected)

    positions: list[ReportPosition] = [{"sampler": place, "view": None, "lines": []} for place in places]
    positions[0] |= {"fixed": "the first token has no probability, as nothing came before it"}
    live: dict[int, LivePosition] = {}
    for position, logits in enumerate(_logits(run, model, cache), 1):
        at, node = positions[position], path[position] if position < len(path) else None
        if isinstance(logits, str):
            at |= {"lines": [logits], "fixed": "the server gave no candidates for this position"}
            continue
        (saved, sampler), history = samplers[places[position]], ids[:position]
        prompt_tokens = prompt_length(path[:position])
        try:
            step = decode_step(sampler, logits, history, prompt_tokens, node.number if node else None)
        except PlaygroundError as error:
            at |= {"lines": [str(error)], "fixed": "the run's own sampler gives no result"}
            continue
        mark: str
        if node:
            token, number, mark = node.id, node.number, "in the text" if node.how == "prompt" else node.how
        elif finish_at(model, sampler.settings, history, prompt_tokens):
            token, number, mark = None, None, ""
        else:
            token, number, mark = step.token, step.number, "next"
        view = candidates_view(step.outcome, label, run.top, run.scale, token, mark)
        lines = [] if token is None else [token_sentence(step.outcome, label, token)]
        if number is not None:
            lines.append(draw_sentence(step.outcome, label, number, token))
        if node and node.how == "drawn" and (then := run.samplers[node.sampler or 0]) != saved:
            lines.append(f"It was drawn with other settings: {_describe(then, label)}.")
        at |= {"view": view, "lines": lines}
        if reason := why_fixed(step.outcome, sampler, saved.bugs):
            at["fixed"] = reason
        else:
            live[position] = live_position(step.outcome, sampler, number)
            if len(live) > most_live:
                del live[max(live, key=remoteness)]
    return positions, {position: live[position] for position in sorted(live, key=remoteness)}


def _logits(run: SavedRun, model: Model, cache: PrefixCache) -> Iterator[Floats | Distribution | str]:
    """For each position from 1 to the next one: its logits, or a sentence on why there are none."""
    path = run.path()
    ids = [node.id for node in path]
    for position, row in enumerate(chain(cache.known_rows(model, ids, 1, keep_from=len(ids)), [None]), 1):
        if row is not None:
            yield row
        elif position < len(path) and path[position].how == "prompt" and position != run.selected:
            yield "The server was not asked about this position of the prompt."
        else:
            try:
                yield cache.logits(model, ids) if model.can("logits") else model.distribution(ids[:position])
            except NoCandidatesError as error:
                yield str(error)


def _live_sentence(positions: Sequence[int], vocab_size: int, limit: int | None, is_logprobs: bool) -> str:
    if not positions:
        return "The sliders work at no position of this run. Each position says why."
    runs = [[at for _, at in run] for _, run in groupby(enumerate(sorted(positions)), lambda pair: pair[1] - pair[0])]
    spans = ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    sentence = f"The sliders work at {'positions' if len(positions) > 1 else 'position'} {spans}, marked with a dot. "
    if is_logprobs:
        sentence += "The server gave log-probabilities, so a figure that needs the model's logits is an estimate (≈)."
    else:
        sentence += f"There they are exact over all {plural(vocab_size, 'token')} of the vocabulary."
    return sentence if limit is None else f"{sentence} More would take this file past {limit / 1e6:g} MB."


def _json(value: Any) -> str:
    """For a script element, where "<" is all that could end it early."""
    return to_json(value, inf_nan_mode="null", fallback=lambda array: array.tolist()).decode().replace("<", "\\u003c")


def _describe(saved: SavedSampler, label: Labeller) -> str:
    settings = Settings.from_dict(saved.settings)

    def text(name: str, value: Any) -> str:
        if name == "logit_bias":
            biases = settings.logit_bias.items()
            return " and ".join(
                f"“{label(token)}” {'banned' if bias == -math.inf else f'{bias:+g}'}" for token, bias in biases
            )
        if isinstance(value, list):
            return " ".join(f"“{item}”".replace("\n", "↵") for item in value) or "none"
        return str(value)

    parts = [f"{SPECS[name].label} {text(name, value)}" for name, value in settings.to_dict().items()]
    for name, values in (saved.processors or {}).items():
        parts.append(" ".join([f"processor {name}", *(f"{key}={value:g}" for key, value in values.items())]))
    parts += [f"BUG {bug}" for bug in saved.bugs]
    return ", ".join(parts) or "every stage off"


def _other_branches(run: SavedRun) -> Iterator[list[int]]:
    parents = {node.parent for node in run.nodes}
    for index in range(len(run.nodes)):
        if index not in parents and index != run.leaf:
            yield [node.id for node in run.path(index)]
