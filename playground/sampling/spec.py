"""How a setting is declared. Its slider, flag, validation and row in the docs all follow from one `Spec`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from playground.sampling.context import Step
from playground.sampling.maths import Floats
from playground.sampling.stages.reasons import Case
from playground.sampling.values import Kind

StageFunction = Callable[[Floats, Any, Step], Floats]
Group = Literal["choice", "chain", "shape", "cuts", "penalties", "length", "search"]


@dataclass(frozen=True)
class Stage:
    """A link of the chain. It has its setting's name, and runs whenever that setting is not off."""

    run: StageFunction
    reason: Callable[[Case], str]
    #: It looks at particular tokens, not at the distribution, and so applies under every strategy.
    adjusts: bool = False


@dataclass(frozen=True)
class Spec:
    label: str
    help: str
    group: Group
    kind: Kind
    off: Any
    stage: Stage | None = None
    #: The stage that this setting tunes, if it is not a stage itself.
    tunes: str | None = None
    #: The lowest value, highest value and step of its slider. Typed values may go as far as `kind` allows.
    slider: tuple[float, float, float] | None = None
    #: In view on the first screen.
    common: bool = False


def setting(label: str, help: str, group: Group, kind: Kind, *, off: Any, **more: Any) -> Any:
    """A field of `Settings`."""
    return field(default=off, metadata={"spec": Spec(label, help, group, kind, off, **more)})
