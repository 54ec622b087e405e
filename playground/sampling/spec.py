"""How a setting is declared. Its slider, flag, validation and row in the docs all follow from one `Spec`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from playground.sampling.constraints.constraint import ConstraintValue
from playground.sampling.stage import StageFunction, TokenAtStage
from playground.sampling.values import ValueType

SettingGroup = Literal["choice", "chain", "shape", "cuts", "penalties", "length", "search", "constraint"]

STRATEGIES = ("sample", "greedy", "beam", "beam-sample", "contrastive")
#: The strategies that draw tokens at random.
SAMPLING = ("sample", "beam-sample")
#: The strategies that keep several sequences alive.
BEAMS = ("beam", "beam-sample")


@dataclass(frozen=True)
class StageSpec:
    """Makes a setting a stage of the sampler. The stage has the setting's name, and runs unless the setting is off."""

    run: StageFunction
    reason: Callable[[TokenAtStage], str]
    #: See `Stage.adjusts`.
    adjusts: bool = False


@dataclass(frozen=True)
class Spec:
    label: str
    help: str
    group: SettingGroup
    kind: ValueType | ConstraintValue
    off: Any
    stage: StageSpec | None = None
    #: The stage that this setting is a parameter of, if it is not a stage itself.
    tunes: str | None = None
    #: The lowest value, highest value and step of its slider. Typed values may go as far as `kind` allows.
    slider: tuple[float, float, float] | None = None
    #: In view on the first screen.
    common: bool = False
    #: The strategies under which the setting acts as declared.
    strategies: tuple[str, ...] = STRATEGIES
    #: Other strategies, which read the value for a purpose of their own and do not run its stage.
    also_read_by: tuple[str, ...] = ()

    @property
    def used_by(self) -> tuple[str, ...]:
        """Under any other strategy, the setting has no effect."""
        return (*self.strategies, *self.also_read_by)


def setting(
    label: str, help: str, group: SettingGroup, kind: ValueType | ConstraintValue, *, off: Any, **more: Any
) -> Any:
    """A field of `Settings`."""
    return field(default=off, metadata={"spec": Spec(label, help, group, kind, off, **more)})
