"""The limits that turn a comparison into a check."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from playground.diagnosis.compare.copies import TOO_MUCH
from playground.diagnosis.compare.difference import ESTIMATE, LOWER_BOUND
from playground.diagnosis.compare.measurements import percentile
from playground.diagnosis.report import Report
from playground.displayed import SavedAsHtml
from playground.errors import PlaygroundError
from playground.sampling.maths import Floats
from playground.sampling.values import Number

FAULT = "A side has a fault, which fails the check whatever the limits."
_RANGES = {
    "max_kl": Number(0, 1e9),
    "max_mean_kl": Number(0, 1e9),
    "max_changed": Number(0, 1),
    "max_broken": Number(0, 10**9, whole=True),
}
_DESCRIPTIONS = {
    "max_kl": "No KL is above {:g}.",
    "max_mean_kl": "The mean KL is at most {:g}.",
    "max_changed": "The share of replies that changed is at most {:g}.",
    "max_broken": "At most {:,} of the cases that A passes fail with B.",
}


@dataclass(frozen=True)
class Gates:
    """A limit that is None is not checked. It is true if any is set."""

    max_kl: float | None = None
    max_mean_kl: float | None = None
    #: The share of replies that may differ.
    max_changed: float | None = None
    #: How many cases A may pass and B fail.
    max_broken: int | None = None

    def __post_init__(self) -> None:
        for name, limit in self.limits.items():
            _RANGES[name].check(flag(name), limit)

    def __bool__(self) -> bool:
        return bool(self.limits)

    @property
    def limits(self) -> dict[str, float]:
        return {name: limit for name, limit in asdict(self).items() if limit is not None}

    @property
    def limits_kl(self) -> bool:
        return self.max_kl is not None or self.max_mean_kl is not None

    @property
    def description(self) -> str:
        return " ".join(_DESCRIPTIONS[name].format(limit) for name, limit in self.limits.items())

    def exceeded(self, name: str, value: float | None, seen: str) -> Iterator[str]:
        """A sentence that begins with `seen`, if the value is above the limit of that name."""
        if (limit := self.limits.get(name)) is not None and value is not None and not value <= limit:
            yield f"{seen}, above {flag(name)} {limit:g}."

    def refuse_counting_replies(self) -> None:
        for name in ("max_changed", "max_broken"):
            if name in self.limits:
                raise PlaygroundError(f"{flag(name)} counts the replies to a set of prompts. Give one with --prompts.")


@dataclass(frozen=True, repr=False, kw_only=True)
class GatedReport(Report, SavedAsHtml):
    """A comparison's report. A bug without a pitfall's id is a fault: something wrong with a side whatever its KL."""

    #: The models' warnings, and what else was seen while the sides ran.
    observations: list[str] = field(default_factory=list)

    @abstractmethod
    def failures(self, gates: Gates) -> list[str]:
        """Why the comparison does not pass: a fault, a figure above its limit, or a doubt."""

    @property
    @abstractmethod
    def kls(self) -> Floats:
        """At each token that the totals cover."""

    @property
    @abstractmethod
    def mark(self) -> str:
        """What goes before each total, wherever it is shown."""

    def passes(self, max_kl: float | None = None, **limits: Any) -> bool:
        """Whether the command would exit with 0 under these limits. With none, whether the two agree."""
        gates = Gates(max_kl, **limits)
        return not self.failures(gates) if gates else bool(self)

    @property
    def passed(self) -> bool:
        return bool(self)

    @property
    def faults(self) -> list[str]:
        return [bug.cause for bug in self.bugs if not bug.id]

    @property
    def copies_differ(self) -> bool:
        """Whether the sides are copies of one model whose tensors or configs differ by more than rounding."""
        return TOO_MUCH in self.observations

    @property
    def details(self) -> list[str]:
        """The observations that are not in the headline."""
        return [each for each in self.observations if each != TOO_MUCH]

    def with_copies(self, headline: str) -> str:
        return f"{TOO_MUCH} {headline}" if self.copies_differ else headline

    @property
    def headline(self) -> str:
        return self.summary

    @property
    def mean_kl(self) -> float | None:
        return float(self.kls.mean()) if len(self.kls) else None

    @property
    def median_kl(self) -> float | None:
        return percentile(self.kls, 50) if len(self.kls) else None

    @property
    def p99_kl(self) -> float | None:
        return percentile(self.kls, 99) if len(self.kls) else None

    @property
    def max_kl(self) -> float | None:
        return float(self.kls.max()) if len(self.kls) else None

    @property
    def lower_bound(self) -> bool:
        return self.mark == LOWER_BOUND

    @property
    def estimate(self) -> bool:
        return self.mark == ESTIMATE


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def too_little(doubt: str) -> str:
    return f"There is too little evidence to pass the check. {doubt}"
