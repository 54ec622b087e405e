"""`playground.sweep`: several samplers' texts, over prompts and seeds."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

from playground.decoding.batch import BatchRun
from playground.decoding.generate import DEFAULT_NEW_TOKENS, Generation
from playground.decoding.notes import idle_settings
from playground.decoding.prompt import prepare_prompt
from playground.decoding.prompt_sets.cases import Prompts, PromptSet, PromptSetReader
from playground.decoding.prompt_sets.expect import Expectations
from playground.decoding.prompt_sets.running import NEW_TOKENS, finish, naming_the_line, workload_for
from playground.decoding.prompt_sets.sweep_result import SettingsResult, SweepResult, SweptText, settings_label
from playground.decoding.samples import Sample, SampleWriter
from playground.decoding.step import sampler_for
from playground.errors import PlaygroundError
from playground.models import Model, Progress, TemplateOptions
from playground.models.model import checked_model
from playground.sampling import Settings
from playground.sampling.draw import MAX_SEED
from playground.sampling.formatting import plural
from playground.sampling.sampler import checked_settings
from playground.sampling.settings import STEPWISE
from playground.sampling.values import Number

DEFAULT_SEEDS = 4
SEEDS = Number(1, 1000, whole=True)
MAX_TEXTS = 1_000_000


def sweep(
    model: Model,
    prompts: Prompts,
    settings: Settings | Iterable[Settings],
    seeds: int = DEFAULT_SEEDS,
    max_new_tokens: int = DEFAULT_NEW_TOKENS,
    *,
    seed: int = 0,
    chat: bool = False,
    system: str | None = None,
    template_options: TemplateOptions | None = None,
    progress: Progress | None = None,
) -> SweepResult:
    """Write a text for each prompt, each of the `settings` and each of `seeds` seeds from `seed` on, and measure them.

    `prompts` is a file's path, or a list of texts, conversations or dictionaries like a file's lines. If the work is
    stopped by Ctrl+C or a failing server, the exception's `result` covers the texts that were finished.
    """
    prompt_set = PromptSetReader(chat, system, template_options).read(prompts)
    is_list = isinstance(settings, Iterable) and not isinstance(settings, str | dict)
    listed = [checked_settings(each) for each in cast(Iterable[Settings], settings if is_list else [settings])]
    count = int(SEEDS.check("seeds", seeds))
    first = int(Number(0, MAX_SEED - count + 1, whole=True).check("seed", seed))
    work = Sweep(checked_model(model), prompt_set, listed, range(first, first + count), max_new_tokens)
    return finish(work, progress)


@dataclass(eq=False, kw_only=True)
class _Writer(SampleWriter):
    case: int
    seed: int
    #: Which of the settings it writes with.
    place: int


class Sweep:
    """A request that has been checked. The model runs as it is iterated over."""

    def __init__(
        self, model: Model, prompt_set: PromptSet, settings: Sequence[Settings], seeds: range, max_new_tokens: int
    ) -> None:
        self._settings = settings
        if not settings:
            raise PlaygroundError("A sweep needs at least one sampler's settings.")
        if any(each.seed is not None for each in self._settings):
            raise PlaygroundError("Every sampler in a sweep gets the same seeds. Take the seed out of the settings.")
        texts = len(prompt_set.cases) * len(settings) * len(seeds)
        if texts > MAX_TEXTS:
            raise PlaygroundError(f"That is {texts:,} texts, and a sweep writes at most {MAX_TEXTS:,}. Ask for fewer.")
        self.title = f"Writing {plural(texts, 'text')}"
        self._model, self._prompt_set, self._seeds = model, prompt_set, seeds
        self._new_tokens = int(NEW_TOKENS.check("max_new_tokens", max_new_tokens))
        if any(each.constraint for each in self._settings):  # Compiled now, so that a fault is not laid to a line.
            model.require("token_ids")
        self._expectations = Expectations(prompt_set)
        self._workload = workload_for(model, prompt_set, self._settings, prepare_prompt)
        #: By case and seed: a text for each of the settings.
        self._finished: dict[tuple[int, int], list[SweptText]] = {}

    def __iter__(self) -> Iterator[float]:
        pairs = [(case, seed) for case in range(len(self._prompt_set.cases)) for seed in self._seeds]
        batched = [place for place, each in enumerate(self._settings) if each.strategy in STEPWISE]
        if not batched:
            for case, seed in pairs:
                self._finish(case, seed, {})
                yield len(self._finished) / len(pairs)
            return

        def writers(case: int, models: Sequence[Model]) -> Iterator[_Writer]:
            (model,), ids = models, self._workload.prompts[case].ids
            for seed in self._seeds:
                for place in batched:
                    sampler = sampler_for(model, self._settings[place].replace(seed=seed))
                    yield _Writer(model, ids, sampler, self._new_tokens, case=case, seed=seed, place=place)

        run = BatchRun([self._workload], writers, len(batched) * len(self._seeds), self._new_tokens)
        written: dict[tuple[int, int], dict[int, Sample]] = defaultdict(dict)
        for jobs in naming_the_line(run, self._prompt_set):
            for job in (job for job in jobs if job.is_done):
                written[job.case, job.seed][job.place] = job.sample
                if len(written[job.case, job.seed]) == len(batched):
                    self._finish(job.case, job.seed, written.pop((job.case, job.seed)))
            yield run.fraction

    def _finish(self, index: int, seed: int, written: dict[int, Sample]) -> None:
        """Keep one prompt's texts for one seed, all at once, so that every setting is measured on the same ones."""
        case, prompt, texts = self._prompt_set.cases[index], self._workload.prompts[index], []
        for place in range(len(self._settings)):
            sample = written.get(place) or self._searched(index, seed, place)
            text = sample.text(prompt.bind(self._model), prompt.ids)
            compact = replace(sample, numbers=(), logprobs=array("d", sample.logprobs))
            texts.append(SweptText(case, seed, text, compact, self._expectations.met(case, text)))
        self._finished[index, seed] = texts

    def _searched(self, case: int, seed: int, place: int) -> Sample:
        """Beam search and contrastive search fill a batch with their own candidates, so each runs alone."""
        settings = self._settings[place]
        if settings.strategy != "beam-sample" and (earlier := self._finished.get((case, self._seeds[0]))):
            return earlier[place].sample
        prompt = self._workload.prompts[case]
        run = Generation(
            self._model, prompt, settings.replace(seed=seed), self._new_tokens, top=1, kept_bytes=0
        ).result()
        logprobs = [expansion.logprob for expansion, _ in run.choices_of(run.beams[0])]
        is_estimate = any(step.estimate_reason for step in run.steps)
        return Sample(tuple(run.token_ids), (), logprobs, run.finish, is_estimate=is_estimate)

    def result(self, stopped: str | None = None) -> SweepResult | None:
        if not self._finished:
            return None
        columns = zip(*(texts for _, texts in sorted(self._finished.items())), strict=True)
        idle = (
            f"{settings_label(each)}: {note}"
            for each in self._settings
            for note in idle_settings(each, bool(self._model.eos_ids))
        )
        longest = max(len(prompt.ids) for prompt in self._workload.prompts) + self._new_tokens
        notes = [
            *self._model.warnings_at(longest),
            *self._prompt_set.notes,
            *self._prompt_set.notes_on(self._workload.prompts),
            *idle,
        ]
        return SweepResult(
            self._model.name,
            [SettingsResult(each, texts) for each, texts in zip(self._settings, columns, strict=True)],
            len(self._prompt_set.cases),
            list(self._seeds),
            self._new_tokens,
            stopped,
            notes,
        )
