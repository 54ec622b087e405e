"""What a stage may know besides its logits and its own value."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from playground.sampling.maths import Ids
from playground.sampling.presets import ENGINES, Engine
from playground.sampling.stage import StageResult

if TYPE_CHECKING:
    from playground.sampling.settings import Settings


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
    #: By a stage's name: what it worked out on the way, which the sentence that explains it may use again.
    workings: dict[str, Any] = field(default_factory=dict, repr=False)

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

    def after(self, earlier: tuple[StageResult, ...]) -> "SamplerContext":
        """The same position once these stages have run."""
        fields: dict[str, Any] = vars(self) | {"earlier": earlier}
        return SamplerContext(**fields)  # `dataclasses.replace` takes three times as long.

    def result_of(self, stage: str) -> StageResult | None:
        return next((result for result in self.earlier if result.name == stage), None)
