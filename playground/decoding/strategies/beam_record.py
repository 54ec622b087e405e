"""The extra records that beam search keeps: enough to say why each sequence was kept or dropped."""

from collections.abc import Mapping
from dataclasses import dataclass

from playground.decoding.record import Beam, FinishReason, StepRecord


@dataclass(frozen=True, eq=False)
class GroupStep:
    """One step of one group of beams."""

    number: int
    #: The places of its expansions within the step, best first, or in the order drawn. Each maps to how it would end.
    picks: Mapping[int, FinishReason | None]
    #: The tokens that cost it the diversity penalty, and how many times each.
    penalised: Mapping[int, int]
    #: How many of those times are the end-of-text tokens that pad the groups that are done.
    padding: int
    #: The finished texts that it holds after this step, best first, and those that it has just let go.
    finished: tuple[Beam, ...]
    displaced: tuple[Beam, ...]
    #: If it stopped here because it could not improve: the running score that it was judged by.
    stopped_at: float | None


@dataclass(frozen=True, eq=False)
class BeamStepRecord(StepRecord):
    #: The groups that still had beams.
    groups: tuple[GroupStep, ...] = ()
