"""What a stage may know besides its logits and its own setting, and what it leaves behind."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from playground.lazy import lazy
from playground.sampling.maths import Floats, Ids, softmax
from playground.sampling.presets import ENGINES, Engine

if TYPE_CHECKING:
    from playground.sampling.settings import Settings


def penalty_window(settings: "Settings") -> int:
    """How many tokens back the penalties look, by the setting or else by the engine. 0 for all of them."""
    return max(settings.penalty_window or ENGINES[settings.preset].penalty_window or 0, 0)


@dataclass(frozen=True, eq=False)
class StageResult:
    """The logits that one stage was given and those that it returned."""

    name: str
    before: Floats
    logits: Floats

    @lazy
    def probs(self) -> Floats:
        return softmax(self.logits)

    @lazy
    def probs_before(self) -> Floats:
        return softmax(self.before)

    @property
    def survivors(self) -> int:
        return int(np.count_nonzero(self.logits > -np.inf))

    @property
    def mass_removed(self) -> float:
        """The share of the probability that reached this stage which it cut."""
        return float(self.probs_before[self.logits == -np.inf].sum())

    def cut(self, token: int) -> bool:
        return bool(self.logits[token] == -np.inf and self.before[token] > -np.inf)


@dataclass(frozen=True, eq=False)
class SamplerContext:
    """One position in a text."""

    settings: "Settings"
    #: Every token so far, the prompt first.
    history: Ids
    prompt_length: int
    eos_ids: Collection[int] = ()
    #: Tokens that end a repeat for DRY.
    breaker_ids: Collection[int] = ()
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

    def result_of(self, stage: str) -> StageResult | None:
        return next((result for result in self.earlier if result.name == stage), None)
