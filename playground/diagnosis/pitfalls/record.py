"""What is known about one pitfall. The lessons, the doctor and the Explore tab all read these records."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from playground.diagnosis.pitfalls.textbook import Piece
from playground.sampling import Settings

Kind = Literal["sampler", "loop", "surprise"]


@dataclass(frozen=True)
class Probe:
    """The smallest input that shows a sampler bug, with probabilities worked out by hand to three places."""

    logits: tuple[float, ...]
    settings: Settings
    right: tuple[float, ...]
    wrong: tuple[float, ...]
    history: tuple[int, ...] = ()
    #: No single step shows the bug. `right` and `wrong` are the tokens' shares of one long text, largest first.
    over_steps: bool = False


@dataclass(frozen=True)
class Variant:
    """One way of making the mistake."""

    name: str
    description: str
    code: type[Piece]
    probe: Probe


@dataclass(frozen=True, kw_only=True)
class Pitfall:
    id: str
    kind: Kind = "sampler"
    title: str
    #: One sentence.
    fix: str
    #: The address of a public report.
    report: str | None
    #: The first is the one that the plain id means.
    variants: tuple[Variant, ...]

    @property
    def probe(self) -> Probe:
        return self.variants[0].probe

    @property
    def variant_ids(self) -> Mapping[str, Variant]:
        """By the ids that `faulty_parts` takes, such as "top-k-off-by-one:fewer"."""
        return {f"{self.id}:{variant.name}": variant for variant in self.variants}
