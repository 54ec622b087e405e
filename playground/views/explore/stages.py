"""The sampler's stages: candidates after each one, one setting swept across its range, and the engines compared."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from typing_extensions import TypedDict

from playground.errors import PlaygroundError
from playground.sampling import ENGINES, SPECS, Outcome, Settings
from playground.sampling.candidate import Labeller
from playground.sampling.formatting import marked, number, percent
from playground.sampling.maths import Floats, bits, entropy, log, rank
from playground.sampling.settings import active_stages, stage_label
from playground.sampling.stages.processors import ProcessorError
from playground.views.candidates import Scale, shown_tokens
from playground.views.figures import Figure, PlotlyJson, figure, finite, note_above, plain, series_line, vertical_line

OutcomeFor = Callable[[Settings], Outcome]
_SWEEP_POINTS = 41


class StagesRow(TypedDict):
    id: int
    label: str
    #: For a token from below the model's best.
    rank: int | None
    cells: list[str]


class StagesView(TypedDict):
    columns: list[str]
    rows: list[StagesRow]
    totals: list[list[str]]
    chosen: int | None


class EngineRow(TypedDict):
    engine: str
    kept: str
    order: str


def stages_view(outcome: Outcome, label: Labeller, top: int, scale: Scale, chosen: int | None) -> StagesView:
    """A column for the model and one for each stage. A cell is the value after it, "cut", or empty once cut."""
    columns = [("model", outcome.raw_logits, outcome.raw_probs, "")]
    columns += [
        (result.stage.title, result.logits, result.probs, percent(result.mass_removed)) for result in outcome.stages
    ]
    if not np.allclose(columns[-1][2], outcome.probs, rtol=1e-6, atol=0):  # A bug in the last softmax or the draw.
        columns.append(("as drawn", outcome.logits, outcome.probs, ""))
    estimates = [outcome.raw.is_estimate, *(_is_estimate(outcome, count) for count in range(1, len(columns)))]

    def with_marks(figures: Iterable[str]) -> list[str]:
        return [text and marked(text, is_estimate) for text, is_estimate in zip(figures, estimates, strict=True)]

    def cells(token: int) -> list[str]:
        gone = [logits[token] == -np.inf for _, logits, _, _ in columns]
        return with_marks(
            _cell(logits, probs, token, scale) if not gone[place] else "" if place and gone[place - 1] else "cut"
            for place, (_, logits, probs, _) in enumerate(columns)
        )

    survivors = with_marks(f"{np.count_nonzero(logits > -np.inf):,}" for _, logits, _, _ in columns)
    totals = [["survivors", *survivors], ["mass removed", *with_marks(removed for *_, removed in columns)]]
    if outcome.raw.is_whole:
        totals.append(["entropy, bits", *with_marks(f"{bits(entropy(probs)):.2f}" for _, _, probs, _ in columns)])
    else:
        totals[0][0] = "listed survivors"
        rests = with_marks(percent(max(round(1 - float(probs.sum()), 9), 0)) for _, _, probs, _ in columns)
        totals.append(["unlisted", *("unknown" if outcome.raw.unlisted is None else rest for rest in rests)])
    if any(estimates) or not outcome.raw.is_whole:
        totals.append(["figures", *("estimate" if is_estimate else "exact" for is_estimate in estimates)])
    return {
        "columns": [title for title, *_ in columns],
        "rows": [
            {
                "id": token,
                "label": label(token),
                "rank": None if place < top else rank(outcome.raw_logits, token),
                "cells": cells(token),
            }
            for place, token in enumerate(shown_tokens(outcome, top, chosen))
        ],
        "totals": totals,
        "chosen": chosen,
    }


def _is_estimate(outcome: Outcome, stages: int) -> bool:
    """Whether the result after this many stages may differ from what the model's whole logits would give."""
    return not replace(outcome, context=outcome.context.after(outcome.stages[:stages])).is_exact


def _cell(logits: Floats, probs: Floats, token: int, scale: Scale) -> str:
    if scale == "prob":
        return percent(probs[token])
    return number(float(logits[token] if scale == "logit" else log(probs[token])))


def engines_table(sample: OutcomeFor, settings: Settings, extra: Sequence[str] = ()) -> list[EngineRow]:
    """How many tokens each engine keeps with these values, in its own order."""
    rows: list[EngineRow] = []
    for name, engine in ENGINES.items():
        theirs = settings.replace(preset=name, order=())
        stages = active_stages(theirs, extra)
        try:
            outcome = sample(theirs)
            kept = f"{outcome.survivors:,} and unlisted ones" if outcome.unlisted else f"{outcome.survivors:,}"
            if not outcome.is_exact:
                kept = f"{outcome.marked(kept)} (an estimate)"
        except ProcessorError:
            raise
        except PlaygroundError:
            kept = "0"
        order = " → ".join(stage_label(stage) + ("" if stage in engine.stages else "*") for stage in stages)
        rows.append({"engine": name, "kept": kept, "order": order or "no stage is on"})
    return rows


@dataclass(frozen=True)
class SweptValue:
    """A number that can be varied: a setting, or a processor's argument."""

    label: str
    slider: tuple[float, float, float]
    is_whole: bool
    present: float
    outcome_at: Callable[[float], Outcome]


def setting_sweep(sample: OutcomeFor, settings: Settings, name: str) -> SweptValue:
    spec = SPECS.get(name)
    if spec is None or spec.slider is None or not (spec.stage or spec.tunes):
        raise PlaygroundError(f"{name[:40]!r} is not a sampler setting with a range to sweep.")
    is_whole, present = isinstance(spec.off, int), getattr(settings, name)
    return SweptValue(
        spec.label, spec.slider, is_whole, present, lambda value: sample(settings.replace(**{name: value}))
    )


def sweep_figure(sweep: SweptValue, label: Labeller, tokens: Sequence[int], chosen: int | None) -> Figure:
    """The tokens' probabilities as one number crosses its slider's range, with all else as it is."""
    present, (low, high, step) = sweep.present, sweep.slider
    low, high = min(low, present), max(high, present)
    if sweep.is_whole:
        grid = np.concatenate([low + np.arange(min(high - low, 20)), np.linspace(low, high, 21)]).round()
    else:
        grid = (np.linspace(low, high, _SWEEP_POINTS) / step).round() * step
    values = sorted({present, *np.clip(grid, low, high).tolist()})
    faults: list[str] = []
    points = [_probs_or_gap(sweep, value, tokens, faults) for value in values]
    probs = np.array([row for row, _ in points])
    title = plain(sweep.label)
    if estimates := sum(is_estimate for _, is_estimate in points):
        title += f" (an estimate at {estimates} of {len(values)} values)"
    lines = [
        series_line(
            place,
            width=4 if token == chosen else 2,
            name=plain(label(token), 16) + (" ◀" if token == chosen else ""),
            customdata=[marked(percent(row[place]), is_estimate) for row, is_estimate in points],
            hovertemplate="%{customdata}",
            x=values,
            y=finite(probs[:, place]),
        )
        for place, token in enumerate(tokens)
    ]
    return figure(
        lines,
        xaxis={"title": {"text": title}},
        yaxis={
            "title": {"text": "sampler's probability"},
            "tickformat": ".3~%",
            "rangemode": "tozero",
            "automargin": True,
        },
        shapes=[vertical_line(present, width=1)],
        annotations=[note_above(present, f"now {present:g}"), *map(_fault_note, faults[:1])],
        hovermode="x unified",
        margin={"l": 64, "r": 12, "t": 100 if faults else 26, "b": 48},
    )


def _fault_note(fault: str) -> PlotlyJson:
    text = "<br>".join(map(plain, textwrap.wrap(fault, 44, max_lines=4)))
    return note_above(0, text, xref="paper", xanchor="left", yshift=20, align="left")


def _probs_or_gap(sweep: SweptValue, value: float, tokens: Sequence[int], faults: list[str]) -> tuple[Floats, bool]:
    """The tokens' probabilities at one value, and whether they are an estimate."""
    try:
        outcome = sweep.outcome_at(value)
        return outcome.probs[list(tokens)], not outcome.is_exact
    except PlaygroundError as error:  # This value leaves no token, or a processor fails on it.
        if isinstance(error, ProcessorError):
            faults.append(f"Gap at {value:g}: {error}")
        return np.full(len(tokens), np.nan), False
