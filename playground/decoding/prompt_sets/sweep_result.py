"""What a sweep wrote, and each sampler's figures."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import groupby
from statistics import fmean
from typing import TYPE_CHECKING, Any

from playground.decoding.prompt_sets.cases import Case
from playground.decoding.prompt_sets.expect import pass_rate
from playground.decoding.samples import Sample, SampleMeasures
from playground.displayed import Displayed, SavedAsHtml
from playground.lazy import lazy
from playground.sampling import Settings
from playground.sampling.formatting import aligned, marked, number, one_line, percent, plural

if TYPE_CHECKING:
    import plotly.graph_objects as go

NO_WINNER = (
    "No one figure picks the best settings: log-probability favours the coldest, and diversity the hottest. "
    "Read the texts."
)
#: How many prompts' texts are printed, and how many seeds of each.
_PRINTED = 3


@dataclass(frozen=True, slots=True)
class SweptText:
    case: Case
    seed: int
    text: str
    sample: Sample
    #: Whether it meets the case's `expect`. None if the case has none.
    passed: bool | None

    def to_dict(self) -> dict[str, Any]:
        sample = self.sample
        return {
            "line": self.case.line,
            "seed": self.seed,
            "text": self.text,
            "token_ids": list(sample.token_ids),
            "mean_logprob": fmean(sample.logprobs) if sample.logprobs else None,
            "finish": sample.finish,
            "problem": sample.problem,
            "passed": self.passed,
        }


@dataclass(frozen=True, eq=False)
class SettingsResult:
    settings: Settings
    #: In the order of the prompts, and then of the seeds.
    texts: Sequence[SweptText]

    @property
    def label(self) -> str:
        return settings_label(self.settings)

    @lazy
    def by_case(self) -> list[list[SweptText]]:
        return [list(texts) for _, texts in groupby(self.texts, lambda text: text.case.line)]

    @lazy
    def measures(self) -> SampleMeasures:
        return SampleMeasures.of([[text.sample for text in texts] for texts in self.by_case])

    @property
    def pass_rate(self) -> float | None:
        return pass_rate(text.passed for text in self.texts)

    def cells(self) -> dict[str, str]:
        """Its row of the table, by heading."""
        found = self.measures
        shares = {"repetition": found.repetition, "diversity": found.diversity, "cut off": found.cut_off}
        if self.pass_rate is not None:
            shares["meet expect"] = self.pass_rate
        figures = {"log-prob per token": None if found.mean_logprob is None else number(found.mean_logprob)}
        figures |= {name: None if share is None else percent(share) for name, share in shares.items()}
        shown = {name: marked(figure, found.is_estimate) if figure else "–" for name, figure in figures.items()}
        return {"settings": self.label, **shown}

    def to_dict(self) -> dict[str, Any]:
        found = self.measures
        return {
            "label": self.label,
            "settings": self.settings.to_dict(),
            "mean_logprob": found.mean_logprob,
            "repetition": found.repetition,
            "diversity": found.diversity,
            "cut_off": found.cut_off,
            "pass_rate": self.pass_rate,
            "estimate": found.is_estimate,
            "samples": [text.to_dict() for text in self.texts],
        }


@dataclass(frozen=True, eq=False, repr=False)
class SweepResult(Displayed, SavedAsHtml):
    model: str
    samplers: Sequence[SettingsResult]
    #: How many prompts were asked for.
    total: int
    seeds: list[int]
    max_new_tokens: int
    #: Why not every text was written, if that is so.
    stopped: str | None
    #: On the model, the prompts and the settings.
    request_notes: list[str]

    @property
    def summary(self) -> str:
        scope = f"{plural(self.total, 'prompt')} and {plural(len(self.seeds), 'seed')}"
        written = plural(len(self.samplers[0].texts), "text")
        if self.stopped:
            return f"Stopped after {written} for each sampler, of the {self.total * len(self.seeds):,} for {scope}."
        return f"Each sampler wrote {written} of up to {plural(self.max_new_tokens, 'token')}, for {scope}."

    @property
    def notes(self) -> list[str]:
        notes = [self.stopped, *self.request_notes] if self.stopped else list(self.request_notes)
        for each in self.samplers:
            if stuck := [text for text in each.texts if text.sample.problem]:
                first = f"first at line {stuck[0].case.line}. {stuck[0].sample.problem}"
                notes.append(f"{each.label}: {plural(len(stuck), 'text')} could not be finished, {first}")
        if any(each.measures.is_estimate for each in self.samplers):
            notes.append("Figures marked ≈ are an estimate: the model's whole logits might have given other texts.")
        return notes

    @property
    def results(self) -> list[dict[str, Any]]:
        return [each.to_dict() for each in self.samplers]

    def table(self) -> tuple[list[str], list[list[str]]]:
        rows = [each.cells() for each in self.samplers]
        return list(rows[0]), [list(row.values()) for row in rows]

    def by_case(self) -> Iterator[tuple[Case, list[tuple[str, list[SweptText]]]]]:
        """Each case, with every sampler's label and texts."""
        for texts in zip(*(each.by_case for each in self.samplers), strict=True):
            yield texts[0][0].case, [(each.label, own) for each, own in zip(self.samplers, texts, strict=True)]

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "summary": self.summary,
            "complete": not self.stopped,
            "seeds": self.seeds,
            "max_new_tokens": self.max_new_tokens,
            "notes": self.notes,
            "cases": [case.to_dict() for case, _ in self.by_case()],
            "results": self.results,
        }

    def plot(self) -> "go.Figure":
        """Each sampler's log-probability against its diversity."""
        return import_module("playground.views.sweep").plot(self)

    def __repr__(self) -> str:
        headers, rows = self.table()
        lines = [self.summary, "", *aligned([headers, *rows], left=["settings"]), "", NO_WINNER, *self.notes]
        cases = list(self.by_case())
        for case, columns in cases[:_PRINTED]:
            lines += ["", f"Line {case.line}: {one_line(case.title)}"]
            for label, texts in columns:
                lines += [f"  {label}", *(f"    seed {text.seed}: {one_line(text.text)}" for text in texts[:_PRINTED])]
        if len(cases) > _PRINTED or len(self.seeds) > _PRINTED:
            lines += ["", "The other texts are in the JSON and the HTML report."]
        return "\n".join(lines)


def settings_label(settings: Settings) -> str:
    values = settings.to_dict().items()
    pairs = (f"{name}={f'{value:g}' if isinstance(value, float) else json.dumps(value)}" for name, value in values)
    return ",".join(pairs).replace(f'strategy="{settings.strategy}"', f"strategy={settings.strategy}") or "all off"
