"""How a setting is declared. Its slider, flag, validation and row in the docs all follow from one `Spec`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from playground.sampling.context import SamplerContext
from playground.sampling.maths import Floats
from playground.sampling.stages.reasons import TokenAtStage
from playground.sampling.values import ValueType

StageFunction = Callable[[Floats, Any, SamplerContext], Floats]
SettingGroup = Literal["choice", "chain", "shape", "cuts", "penalties", "length", "search"]


@dataclass(frozen=True)
class StageSpec:
    """A link of the chain. It has its setting's name, and runs whenever that setting is not off."""

    run: StageFunction
    reason: Callable[[TokenAtStage], str]
    #: It looks at particular tokens, not at the distribution, and so applies under every strategy.
    adjusts: bool = False


@dataclass(frozen=True)
class Spec:
    label: str
    help: str
    group: SettingGroup
    kind: ValueType
    off: Any
    stage: StageSpec | None = None
    #: The stage that this setting tunes, if it is not a stage itself.
    tunes: str | None = None
    #: The lowest value, highest value and step of its slider. Typed values may go as far as `kind` allows.
    slider: tuple[float, float, float] | None = None
    #: In view on the first screen.
    common: bool = False


def setting(label: str, help: str, group: SettingGroup, kind: ValueType, *, off: Any, **more: Any) -> Any:
    """A field of `Settings`."""
    return field(default=off, metadata={"spec": Spec(label, help, group, kind, off, **more)})
