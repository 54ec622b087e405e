"""One stage of a sampler: a pure function from logits to logits. With it, what it may know and what it gives."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from playground.lazy import lazy
from playground.sampling.formatting import number
from playground.sampling.maths import Floats, Ids, softmax
from playground.sampling.presets import ENGINES, Engine

if TYPE_CHECKING:
    from playground.sampling.settings import Settings


#: Takes logits, the stage's value and the context. Returns new logits, and leaves its input as it was.
StageFunction = Callable[[Floats, Any, "SamplerContext"], Floats]


@dataclass(frozen=True)
class TokenAtStage:
    """One token passing through one stage: all that a sentence about it can draw on."""

    token: int
    result: "StageResult"
    context: "SamplerContext"

    @property
    def value(self) -> Any:
        return self.result.stage.value

    @property
    def is_cut(self) -> bool:
        return self.result.cut(self.token)

    @property
    def prob(self) -> float:
        return float(self.result.probs_before[self.token])

    @property
    def moved(self) -> str:
        before, after = self.result.before[self.token], self.result.logits[self.token]
        return f"its logit goes from {number(before)} to {number(after)}"

    def against(self, threshold: str) -> str:
        return f"{'is below' if self.is_cut else 'reaches'} {threshold}"


@dataclass(frozen=True, eq=False)
class Stage:
    """A built-in stage is made from a field of `Settings`. Any other joins through `Sampler(extra=...)`."""

    name: str
    #: The name as a reader sees it, such as "top-p".
    label: str
    run: StageFunction
    value: Any = None
    #: A clause that says why the stage did what it did to one token.
    reason: Callable[[TokenAtStage], str] = lambda case: case.moved
    #: It changes or bans particular tokens, as a penalty does. The other stages reshape the whole distribution.
    adjusts: bool = True

    @property
    def title(self) -> str:
        """The label with the value, such as "top-p 0.9"."""
        return f"{self.label} {self.value:g}" if isinstance(self.value, int | float) else self.label


@dataclass(frozen=True, eq=False)
class StageResult:
    """The logits that one stage was given and those that it returned."""

    stage: Stage
    before: Floats
    logits: Floats
    #: If the distribution has unlisted mass: the same result, with `Distribution.stand_ins` after the real tokens.
    with_stand_ins: "StageResult | None" = None

    @property
    def name(self) -> str:
        return self.stage.name

    @lazy
    def probs(self) -> Floats:
        return self.with_stand_ins.probs[: len(self.logits)] if self.with_stand_ins else softmax(self.logits)

    @lazy
    def probs_before(self) -> Floats:
        return self.with_stand_ins.probs_before[: len(self.before)] if self.with_stand_ins else softmax(self.before)

    @property
    def survivors(self) -> int:
        return int(np.count_nonzero(self.logits > -np.inf))

    @property
    def mass_removed(self) -> float:
        """The probability of the tokens that this stage cut, as a share of what reached the stage."""
        if self.with_stand_ins:
            return self.with_stand_ins.mass_removed
        return float(self.probs_before[self.logits == -np.inf].sum())

    def cut(self, token: int) -> bool:
        return bool(self.logits[token] == -np.inf and self.before[token] > -np.inf)


def penalty_window(settings: "Settings") -> int:
    """How many tokens back the penalties look, by the setting or else by the engine. 0 for all of them."""
    return max(settings.penalty_window or ENGINES[settings.preset].penalty_window or 0, 0)


class Vocabulary(Protocol):
    """The bytes of a model's tokens, for the stages that look at text. A `Tokenizer` is one."""

    size: int

    def piece(self, token: int) -> bytes: ...

    def is_special(self, token: int) -> bool: ...

    def containing(self, strings: Iterable[str]) -> frozenset[int]:
        """The tokens whose text holds any of these strings."""


@dataclass(frozen=True, eq=False)
class SamplerContext:
    """The position that is being sampled."""

    settings: "Settings"
    #: Every token so far, the prompt first.
    history: Ids
    prompt_length: int
    eos_ids: Collection[int] = ()
    #: Tokens that end a repeat for DRY.
    breaker_ids: Collection[int] = ()
    vocabulary: Vocabulary | None = None
    #: The stages that have already run.
    earlier: tuple[StageResult, ...] = ()

    @property
    def engine(self) -> Engine:
        return ENGINES[self.settings.preset]

    @property
    def recent(self) -> Ids:
        """The tokens that the repetition penalty sees."""
        return self.history[self._window_start :]

    @property
    def counted(self) -> Ids:
        """The tokens that the frequency and presence penalties see."""
        if self.engine.counts_prompt:
            return self.recent
        return self.history[max(self._window_start, self.prompt_length) :]

    @property
    def _window_start(self) -> int:
        window = penalty_window(self.settings)
        return max(len(self.history) - window, 0) if window else 0

    def after(self, earlier: tuple[StageResult, ...]) -> Self:
        """The same position once these stages have run."""
        return replace(self, earlier=earlier)

    def result_of(self, stage: str) -> StageResult | None:
        return next((result for result in self.earlier if result.name == stage), None)
