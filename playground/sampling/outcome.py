"""What a sampler made of one position's logits."""

from dataclasses import dataclass

import numpy as np

from playground.lazy import lazy
from playground.sampling.context import SamplerContext
from playground.sampling.distribution import Distribution
from playground.sampling.draw import draw
from playground.sampling.maths import Floats
from playground.sampling.stage import StageResult


@dataclass(frozen=True, eq=False)
class Outcome:
    """The model's distribution, the result of each stage, and the probabilities that a token is drawn with."""

    raw: Distribution
    #: [vocab], exactly 0 where cut.
    probs: Floats
    context: SamplerContext

    @property
    def step(self) -> SamplerContext:
        """Another name for `context`, which released programs may use."""
        return self.context

    @property
    def stages(self) -> tuple[StageResult, ...]:
        """The stages that ran, in order, each with its `name`, `logits` and `probs`."""
        return self.context.earlier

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
