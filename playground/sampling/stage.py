"""One stage of a sampler: a pure function from logits to logits, with a name and a way to explain itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from playground.lazy import lazy
from playground.sampling.formatting import number
from playground.sampling.maths import Floats, softmax

if TYPE_CHECKING:
    from playground.sampling.context import SamplerContext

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
    """A built-in stage is made from a field of `Settings`. Any other joins through `Sampler.build(extra=...)`."""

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
