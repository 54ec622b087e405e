"""The right and the wrong code, run at one position of one prompt."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from playground.lazy import lazy
from playground.lessons.pitfalls.loop import Loop, PromptLogits
from playground.sampling import Outcome, Settings
from playground.sampling.maths import Floats, total_variation

if TYPE_CHECKING:
    from playground.models import Model


@dataclass(frozen=True, eq=False)
class TrialSide:
    loop: Loop
    reading: PromptLogits
    outcome: Outcome

    @lazy
    def probs(self) -> Floats:
        return self.loop.charted(self.outcome)

    @lazy
    def is_distribution(self) -> bool:
        """The margin allows for float16."""
        return bool(self.probs.min() >= 0 and abs(self.probs.sum() - 1) < 0.01)

    @property
    def survivors(self) -> int:
        return int(np.count_nonzero(self.probs > 0))

    def token_label(self, token: int) -> str:
        return self.loop.model.tokenizer.label(token)


@dataclass(frozen=True, eq=False)
class Trial:
    model: "Model"
    settings: Settings
    right: TrialSide
    wrong: TrialSide

    @lazy
    def moved(self) -> float:
        """The share of the probability that goes to other tokens. All of it, if the wrong code gives none."""
        return total_variation(self.right.probs, self.wrong.probs) if self.wrong.is_distribution else 1.0


@dataclass(frozen=True)
class Damage:
    #: From 0, for no difference, to 1.
    share: float
    #: The words that follow the share.
    meaning: str
    #: A figure to show in place of the share, where another one says more.
    figure: str | None = None


@dataclass(frozen=True)
class EvidenceTable:
    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    marked_column: int | None = None
