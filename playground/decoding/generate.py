"""One entry point for every strategy."""

import time
import warnings
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from playground.decoding.notes import constraint_notes, dead_end_notes, exactness_notes, idle_settings, running_strategy
from playground.decoding.prompt import Prompt, PromptInput, prepare_prompt
from playground.decoding.run import Beam, Run, SearchUpdate, StepRecord
from playground.decoding.step import sampler_for
from playground.decoding.strategies.beam import beam_search
from playground.decoding.strategies.contrastive import MAX_CANDIDATES, contrastive_search, likeness_notes
from playground.decoding.strategies.sample import sample
from playground.decoding.strategies.task import DecodeTask
from playground.errors import PlaygroundError
from playground.keywords import closest, explains_unknown_keywords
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

_SEARCHES: Mapping[str, Callable[[DecodeTask], Iterator[SearchUpdate]]] = {
    "sample": sample,
    "greedy": sample,
    "beam": beam_search,
    "beam-sample": beam_search,
    "contrastive": contrastive_search,
}


def _no_such_argument(name: str, known: Collection[str]) -> str:
    meant = closest(name, [*known, *SPECS])
    if meant in SPECS:
        hint = f"Did you mean settings=Settings({meant}=...)?"
    else:
        hint = f"Did you mean {meant}?" if meant else f"The arguments are {', '.join(known)}."
    return f"There is no argument {name!r}. {hint}"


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
    parts: SamplerHooks = CORRECT,
) -> Run:
    """Continue a prompt, given as text, messages or ids, by the strategy in `settings`.

    For an encoder-decoder the prompt is the source, unless `with_source` has given it one.

    With `max_new_tokens=None`, only end of text, `stop`, `max_length` or the model's context ends the run. `top` is
    how many candidates are recorded for each step and beam. A setting that has no effect draws a warning.
    `processors` are your own stages: functions of `(input_ids, logits)` that return logits. If one fails, the error's
    `run` holds what was written until then.
    """
    runs = Generation(
        model,
        prompt,
        settings,
        max_new_tokens,
        chat=chat,
        template_options=template_options,
        top=top,
        hooks=parts,
        extra=processor_stages(processors),
    )
    _warn(runs)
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
    parts: SamplerHooks = CORRECT,
) -> Iterator[Run]:
    """Like `generate`, but yield the run so far after each step. Only the last has a `finish`."""
    runs = Generation(
        model,
        prompt,
        settings,
        max_new_tokens,
        chat=chat,
        template_options=template_options,
        top=top,
        hooks=parts,
        extra=processor_stages(processors),
    )
    _warn(runs)
    return iter(runs)


def _warn(runs: "Generation") -> None:
    for note in runs.idle:
        warnings.warn(note, stacklevel=4)


class Generation:
    """A request that has been checked. The model runs only as it is iterated over."""

    def __init__(
        self,
        model: Model,
        prompt: PromptInput | Prompt,
        settings: Settings | None,
        max_new_tokens: int | None,
        *,
        chat: bool = False,
        template_options: TemplateOptions | None = None,
        top: int = 10,
        hooks: SamplerHooks = CORRECT,
        extra: Sequence[Stage] = (),
        kept_bytes: int = KEPT_BYTES,
    ) -> None:
        model = checked_model(model)
        settings = checked_settings(settings)
        if max_new_tokens is not None:
            max_new_tokens = int(Number(0, 10_000_000, whole=True).check("max_new_tokens", max_new_tokens))
        top = int(TOP.check("top", top))
        prepared = prompt if isinstance(prompt, Prompt) else prepare_prompt(model, prompt, chat, template_options)
        model = prepared.bind(model)
        _check_strategy(model, settings)
        room = _room(model, settings, len(prepared.ids))

        self.idle = tuple(idle_settings(settings, bool(model.eos_ids)))
        self.notes = (
            *model.warnings_at(len(prepared.ids) + min(room, max_new_tokens or room)),
            *prepared.notes,
            *self.idle,
        )
        if settings.constraint and prepared.starts_reply:
            self.notes += (
                f"{settings.constraint.name} covers only the new text, not the reply's start that you gave.",
            )
        if settings.strategy in SAMPLING and settings.seed is None:
            settings = settings.replace(seed=fresh_seed())
        self.settings = settings
        #: The most beams, and the most steps, that the run can come to.
        self.width = settings.num_beams if settings.strategy in BEAMS else 1
        self.max_steps = room if max_new_tokens is None else min(room, max_new_tokens)
        kept_steps = kept_bytes // (4 * model.vocab_size * self.width)
        sampler = sampler_for(model, settings.replace(strategy=running_strategy(settings)), hooks, extra)
        self._task = DecodeTask(model, sampler, prepared.ids, max_new_tokens, self.max_steps, top, kept_steps)

    def __iter__(self) -> Iterator[Run]:
        run = None
        try:
            for run in self._runs():
                yield run
        except PlaygroundError as error:
            error.run = run
            raise

    def _runs(self) -> Iterator[Run]:
        model, prompt_ids, extra = self._task.model, list(self._task.prompt_ids), self._task.sampler.extra
        if self.max_steps == 0:
            beams = (Beam(finish="max_new_tokens"),)
            notes = self.notes + constraint_notes(model, self.settings, len(prompt_ids), ())
            yield Run(model, self.settings, prompt_ids, beams, (), "max_new_tokens", notes, 0.0, None, extra)
            return
        steps: tuple[StepRecord, ...] = ()
        seconds, resumed = 0.0, time.perf_counter()
        for update in _SEARCHES[self._task.settings.strategy](self._task):
            steps += (update.record,)
            finish, notes = update.beams[0].finish if update.is_last else None, self.notes
            if finish:
                notes += dead_end_notes(steps) + exactness_notes(steps)
                notes += constraint_notes(model, self.settings, len(prompt_ids), update.beams[0].token_ids)
            if finish and update.directions is not None:
                notes += likeness_notes(model.name, self._task.history(update.beams[0]), update.directions)
            seconds += time.perf_counter() - resumed
            yield Run(
                model, self.settings, prompt_ids, update.beams, steps, finish, notes, seconds, update.directions, extra
            )
            # What the caller does between steps is not the search's time.
            resumed = time.perf_counter()

    def result(self) -> Run:
        return deque(self, maxlen=1)[0]


def _check_strategy(model: Model, settings: Settings) -> None:
    if settings.strategy != "contrastive":
        return
    try:
        model.require("hidden_states")
    except PlaygroundError as error:
        raise PlaygroundError(f"Contrastive search compares hidden states, so it cannot run. {error}") from None
    if not 1 <= settings.top_k <= MAX_CANDIDATES:
        raise PlaygroundError(
            f"Contrastive search runs the model on each of top_k candidates, so top_k must be from 1 to "
            f"{MAX_CANDIDATES}, not {settings.top_k}. Try top_k 4 with penalty_alpha 0.6."
        )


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
