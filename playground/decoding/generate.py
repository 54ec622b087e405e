"""`generate` and `stream`: one entry point for every strategy.

A `Generation` checks the request and builds the sampler. Its strategy, in `strategies/`, then takes turns at
`context.feed`, which gives logits, and `decode_step`, which runs the sampler on them and draws a token.
"""

import time
import warnings
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from playground.decoding.notes import constraint_notes, dead_end_notes, exactness_notes, idle_settings, running_strategy
from playground.decoding.prompt import Prompt, PromptInput, prepare_prompt
from playground.decoding.run import Beam, Run, SearchUpdate, StepRecord
from playground.decoding.step import sampler_for
from playground.decoding.strategies.beam import beam_search
from playground.decoding.strategies.contrastive import check_contrastive, contrastive_search, likeness_notes
from playground.decoding.strategies.sample import sample
from playground.decoding.strategies.task import DecodeTask
from playground.errors import PlaygroundError
from playground.keywords import closest, explains_unknown_keywords, no_such
from playground.models import Model, TemplateOptions
from playground.models.model import checked_model
from playground.sampling import CORRECT, SPECS, SamplerHooks, Settings, Stage
from playground.sampling.draw import fresh_seed
from playground.sampling.sampler import checked_settings
from playground.sampling.settings import BEAMS, SAMPLING
from playground.sampling.stages.processors import ProcessorFunction, processor_stages
from playground.sampling.values import Number

DEFAULT_NEW_TOKENS = 20
#: How many candidates may be recorded for each step and beam.
TOP = Number(1, 1000, whole=True)
#: A run keeps this much of its logits. The rest are computed again if they are asked for.
KEPT_BYTES = 256 * 2**20

_STRATEGIES: Mapping[str, Callable[[DecodeTask], Iterator[SearchUpdate]]] = {
    "sample": sample,
    "greedy": sample,
    "beam": beam_search,
    "beam-sample": beam_search,
    "contrastive": contrastive_search,
}


def _no_such_argument(name: str, known: Collection[str]) -> str:
    if (meant := closest(name, [*known, *SPECS])) in SPECS:
        return f"There is no argument {name!r}. Did you mean settings=Settings({meant}=...)?"
    return no_such("argument", name, known)


@explains_unknown_keywords(_no_such_argument)
def generate(
    model: Model,
    prompt: PromptInput,
    settings: Settings | None = None,
    max_new_tokens: int | None = DEFAULT_NEW_TOKENS,
    *,
    chat: bool = False,
    template_options: TemplateOptions | None = None,
    top: int = 10,
    processors: Iterable[ProcessorFunction] = (),
) -> Run:
    """Continue a prompt, given as text, messages or ids, by the strategy in `settings`.

    For an encoder-decoder the prompt is the source, unless `with_source` has given it one.

    With `max_new_tokens=None`, only end of text, `stop`, `max_length` or the model's context ends the run. `top` is
    how many candidates are recorded for each step and beam. A setting that has no effect draws a warning.
    `processors` are your own stages: functions of `(input_ids, logits)` that return logits. If one fails, the error's
    `run` holds what was written until then.
    """
    prepared = prepare_prompt(checked_model(model), prompt, chat, template_options)
    runs = Generation(model, prepared, settings, max_new_tokens, top=top, extra=processor_stages(processors))
    runs.warn()
    return runs.result()


@explains_unknown_keywords(_no_such_argument)
def stream(
    model: Model,
    prompt: PromptInput,
    settings: Settings | None = None,
    max_new_tokens: int | None = DEFAULT_NEW_TOKENS,
    *,
    chat: bool = False,
    template_options: TemplateOptions | None = None,
    top: int = 10,
    processors: Iterable[ProcessorFunction] = (),
) -> Iterator[Run]:
    """Like `generate`, but yield the run so far after each step. Only the last has a `finish`."""
    prepared = prepare_prompt(checked_model(model), prompt, chat, template_options)
    runs = Generation(model, prepared, settings, max_new_tokens, top=top, extra=processor_stages(processors))
    runs.warn()
    return iter(runs)


class Generation:
    """A request that has been checked. The model runs only as it is iterated over."""

    def __init__(
        self,
        model: Model,
        prompt: PromptInput | Prompt,
        settings: Settings | None,
        max_new_tokens: int | None,
        *,
        top: int = 10,
        hooks: SamplerHooks = CORRECT,
        extra: Sequence[Stage] = (),
        kept_bytes: int = KEPT_BYTES,
    ) -> None:
        settings, top = checked_settings(settings), int(TOP.check("top", top))
        if max_new_tokens is not None:
            max_new_tokens = int(Number(0, 10_000_000, whole=True).check("max_new_tokens", max_new_tokens))
        prompt = prompt if isinstance(prompt, Prompt) else prepare_prompt(model, prompt)
        model = prompt.bind(model)
        if settings.strategy == "contrastive":
            check_contrastive(model, settings)
        room = _room(model, settings, len(prompt.ids))
        #: The most beams, and the most steps, that the run can come to.
        self.width = settings.num_beams if settings.strategy in BEAMS else 1
        self.max_steps = room if max_new_tokens is None else min(room, max_new_tokens)
        self.idle = idle_settings(settings, bool(model.eos_ids))
        self.notes = (*model.warnings_at(len(prompt.ids) + (self.max_steps or room)), *prompt.notes, *self.idle)
        if settings.constraint and prompt.starts_reply:
            self.notes += (
                f"{settings.constraint.name} covers only the new text, not the reply's start that you gave.",
            )
        if settings.strategy in SAMPLING and settings.seed is None:
            settings = settings.replace(seed=fresh_seed())
        self.settings = settings
        sampler = sampler_for(model, settings.replace(strategy=running_strategy(settings)), hooks, extra)
        kept_steps = kept_bytes // (4 * model.vocab_size * self.width)
        self._task = DecodeTask(model, sampler, prompt.ids, self.max_steps, top, kept_steps)

    def warn(self) -> None:
        """Of settings that have no effect, at the line that called `generate` or `stream`."""
        for note in self.idle:
            warnings.warn(note, stacklevel=4)

    def __iter__(self) -> Iterator[Run]:
        task, run = self._task, None
        empty = Run(
            task.model, self.settings, list(task.prompt_ids), notes=self.notes, extra_stages=tuple(task.sampler.extra)
        )
        if self.max_steps == 0:
            yield _finished(replace(empty, beams=(Beam(finish="max_new_tokens"),)))
            return
        steps: tuple[StepRecord, ...] = ()
        seconds, resumed = 0.0, time.perf_counter()
        try:
            for update in _STRATEGIES[task.settings.strategy](task):
                steps += (update.record,)
                seconds += time.perf_counter() - resumed
                run = replace(empty, beams=update.beams, steps=steps, seconds=seconds, directions=update.directions)
                yield _finished(run) if update.is_last else run
                resumed = time.perf_counter()  # What the caller does between steps is not the search's time.
        except PlaygroundError as error:
            error.run = run
            raise

    def result(self) -> Run:
        return deque(self, maxlen=1)[0]


def _finished(run: Run) -> Run:
    notes = (*run.notes, *dead_end_notes(run.steps), *exactness_notes(run.steps))
    notes += constraint_notes(run.model, run.settings, len(run.prompt_ids), run.token_ids)
    if run.directions is not None:
        notes += likeness_notes(run.model.name, run.prompt_ids + run.token_ids, run.directions)
    return replace(run, finish=run.beams[0].finish, notes=notes)


def _room(model: Model, settings: Settings, prompt_length: int) -> int:
    """How many tokens can follow the prompt."""
    if 0 < settings.max_length <= prompt_length:
        raise PlaygroundError(
            f"max_length is {settings.max_length:,}, and counts the prompt, which already has {prompt_length:,} "
            "tokens. Raise max_length, or limit max_new_tokens instead."
        )
    if prompt_length >= model.context_length:
        raise PlaygroundError(
            f"The prompt has {prompt_length:,} tokens and the context of {model.name} holds {model.context_length:,}, "
            "so there is no room for a new one. Shorten the prompt."
        )
    return min(settings.max_length or model.context_length, model.context_length) - prompt_length
