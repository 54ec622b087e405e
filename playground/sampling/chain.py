"""Running the stages in order."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.sampling.context import SamplerContext, StageResult
from playground.sampling.distribution import Distribution
from playground.sampling.draw import draw, random_number
from playground.sampling.maths import Floats, Ids, softmax
from playground.sampling.order import active_stages
from playground.sampling.settings import SPECS, STAGES, Settings
from playground.sampling.spec import StageFunction


def keep_history(step: SamplerContext) -> SamplerContext:
    return step


def keep_logits(logits: Floats, step: SamplerContext) -> Floats:
    return logits


def normalise(logits: Floats, step: SamplerContext) -> Floats:
    return softmax(logits)


@dataclass(frozen=True, eq=False)
class SamplerHooks:
    """The pieces of a sampler, so that one can be swapped for a faulty twin while the rest stay as they are."""

    #: Functions to run in place of the stages of these names.
    stages: Mapping[str, StageFunction] = field(default_factory=dict)
    #: What the stages get to know of the text so far.
    remember: Callable[[SamplerContext], SamplerContext] = keep_history
    #: What the first stage gets of the model's logits.
    receive: Callable[[Floats, SamplerContext], Floats] = keep_logits
    #: From the last stage's logits to the probabilities that tokens really come up with.
    normalise: Callable[[Floats, SamplerContext], Floats] = normalise
    #: From the seed and the position to the number that picks the token.
    random_number: Callable[[int, int], float] = random_number


CORRECT = SamplerHooks()


@dataclass(frozen=True, eq=False)
class Outcome:
    """What the chain made of one position's logits."""

    raw: Distribution
    #: [vocab], exactly 0 where cut.
    probs: Floats
    step: SamplerContext

    @property
    def stages(self) -> tuple[StageResult, ...]:
        """The stages that ran, in order, each with its `name`, `logits` and `probs`."""
        return self.step.earlier

    @property
    def logits(self) -> Floats:
        """After the last stage; -inf where cut."""
        return self.stages[-1].logits if self.stages else self.raw_logits

    @property
    def raw_logits(self) -> Floats:
        return self.raw.logits

    @property
    def raw_probs(self) -> Floats:
        return self.raw.probs

    @lazy
    def survivors(self) -> int:
        return int(np.count_nonzero(self.logits > -np.inf))

    def cut_by(self, token: int) -> str | None:
        """The name of the stage that removed the token."""
        return next((result.name for result in self.stages if result.cut(token)), None)

    def draw(self, number: float) -> int:
        """The token that a random number in [0, 1) picks."""
        return draw(self.probs, number)


def apply(
    logits: ArrayLike | Distribution,
    settings: Settings | None = None,
    history: Sequence[int] | Ids = (),
    prompt_length: int = 0,
    *,
    eos_ids: Collection[int] = (),
    breaker_ids: Collection[int] = (),
    parts: SamplerHooks = CORRECT,
) -> Outcome:
    """Run the sampler chain on one position's logits.

    `history` is every token so far, of which the first `prompt_length` are the prompt. The minimum lengths need
    `eos_ids`, and DRY's breakers need `breaker_ids`; `generate` takes both from the model.
    """
    settings = checked_settings(settings)
    raw = logits if isinstance(logits, Distribution) else Distribution(logits)
    ids = _checked_ids("history", history, len(raw.logits))
    _checked_ids("eos_ids", list(eos_ids), len(raw.logits))
    if not isinstance(prompt_length, int | np.integer) or not 0 <= prompt_length <= len(ids):
        raise PlaygroundError(f"prompt_length must be from 0 to {len(ids)}, the history's length, not {prompt_length}.")

    step = parts.remember(SamplerContext(settings, ids, prompt_length, eos_ids, breaker_ids))
    plan = [(name, getattr(settings, name)) for name in active_stages(settings)]
    if settings.strategy == "greedy":
        plan.append(("temperature", 0.0))

    current = parts.receive(raw.logits, step)
    for name, value in plan:
        result = StageResult(name, current, parts.stages.get(name, STAGES[name].run)(current, value, step))
        if result.logits.max() == -np.inf:
            raise PlaygroundError(f"No token is left after {SPECS[name].label}. Relax {name}, or a stage before it.")
        step = replace(step, earlier=(*step.earlier, result))
        current = result.logits
    return Outcome(raw, parts.normalise(current, step), step)


def checked_settings(settings: Settings | None) -> Settings:
    if settings is not None and not isinstance(settings, Settings):
        raise PlaygroundError(f"settings must be a playground.Settings, not a {type(settings).__name__}.")
    return settings or Settings()


def _checked_ids(name: str, ids: Sequence[int] | Ids, vocab_size: int) -> Ids:
    array = np.asarray(ids)
    if array.size == 0:
        return np.zeros(0, dtype=np.int64)
    if array.ndim != 1 or array.dtype.kind not in "iu":
        raise PlaygroundError(f"{name} must be a flat list of token ids.")
    outside = array[(array < 0) | (array >= vocab_size)]
    if outside.size:
        raise PlaygroundError(f"{name} holds the id {outside[0]}, but ids run from 0 to {vocab_size - 1}.")
    return array.astype(np.int64)
