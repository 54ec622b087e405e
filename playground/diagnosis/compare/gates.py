"""What the reports on one text and on a set of prompts share, and the limits that turn either into a check."""

import math
from abc import abstractmethod
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

import numpy as np

from playground.diagnosis.compare.difference import ESTIMATE, LOWER_BOUND
from playground.diagnosis.compare.wording import amount
from playground.diagnosis.report import Report, Verdict
from playground.displayed import SavedAsHtml
from playground.errors import PlaygroundError
from playground.sampling.maths import Floats
from playground.sampling.values import Number

#: How many of the worst positions or cases a report lists.
WORST = 10
#: For each limit: its range, the report's attribute that it is on, and what that is.
_LIMITS = {
    "max_kl": (Number(0, 1e9), "max_kl", "The largest KL"),
    "max_mean_kl": (Number(0, 1e9), "mean_kl", "The mean KL"),
    "max_changed": (Number(0, 1), "changed", "The share of replies that changed"),
    "max_broken": (Number(0, 10**9, whole=True), "broken", "The number of cases that A passes and B fails"),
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
            _LIMITS[name][0].check(_flag(name), limit)

    def __bool__(self) -> bool:
        return bool(self.limits)

    @property
    def limits(self) -> dict[str, float]:
        return {name: limit for name, limit in asdict(self).items() if limit is not None}

    @property
    def description(self) -> str:
        return " ".join(f"{_LIMITS[name][2]} is at most {limit:g}." for name, limit in self.limits.items())

    def refuse_counting_replies(self) -> None:
        for name in ("max_changed", "max_broken"):
            if name in self.limits:
                raise PlaygroundError(f"{_flag(name)} counts the replies to a set of prompts. Give one with --prompts.")


@dataclass(frozen=True, repr=False, kw_only=True)
class GatedReport(Report, SavedAsHtml):
    """A comparison's report. A bug without a pitfall's id is a fault: something wrong with a side whatever its KL."""

    #: The attributes that `compare --json` prints.
    JSON_FIELDS: ClassVar[str]

    a: str
    b: str
    #: The models' warnings, and what else was seen while the sides ran.
    observations: list[str] = field(default_factory=list)
    #: The sides are copies of one model whose tensors or configs differ by more than rounding.
    copies_differ: bool = False

    @property
    @abstractmethod
    def differs(self) -> bool:
        """Whether the logits or the replies do."""

    @property
    @abstractmethod
    def kls(self) -> Floats:
        """At each token that the totals cover."""

    @property
    @abstractmethod
    def mark(self) -> str:
        """What goes before each total, wherever it is shown."""

    def gated_doubts(self, gates: Gates) -> list[str]:
        """Those that bear on these limits. It refuses a limit that does not apply."""
        gates.refuse_counting_replies()
        return self.doubts

    def failures(self, gates: Gates) -> list[str]:
        """Why the comparison does not pass: a fault, a figure above its limit, or a doubt."""
        doubts, above = self.gated_doubts(gates), []
        if self.faults:
            return ["A side has a fault, which fails the check whatever the limits."]
        for name, limit in gates.limits.items():
            _, attribute, what = _LIMITS[name]
            if (value := getattr(self, attribute)) is not None and not value <= limit:
                shown = self.figure(value) if name.endswith("kl") else f"{value:g}"
                above.append(
                    f"{what} is {shown}{self.worst_place() if name == 'max_kl' else ''}, above {_flag(name)} {limit:g}."
                )
        return above or [f"There is too little evidence to pass the check. {doubt}" for doubt in doubts[:1]]

    def worst_place(self) -> str:
        return ""

    def figure(self, value: float | None) -> str:
        return self.mark + amount(value)

    def kl_totals(self, top_agreement: float) -> dict[str, str]:
        kls = {"mean": self.mean_kl, "median": self.median_kl, "99th-percentile": self.p99_kl, "largest": self.max_kl}
        # A lower bound on the distance is no bound on the top tokens.
        same = f"{ESTIMATE if self.estimate else ''}{top_agreement:.1%}"
        return {f"{name} KL": self.figure(kl) for name, kl in kls.items()} | {"same top token": same}

    def passes(self, max_kl: float | None = None, **limits: Any) -> bool:
        """Whether the command would exit with 0 under these limits. With none, whether the two agree."""
        gates = Gates(max_kl, **limits)
        return not self.failures(gates) if gates else bool(self)

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.JSON_FIELDS.split()}

    def with_copies(self, headline: str) -> str:
        return f"The two copies differ by more than rounding explains. {headline}" if self.copies_differ else headline

    @property
    def verdict(self) -> Verdict:
        if self.faults or self.copies_differ or self.differs:
            return "differ"
        return "unknown" if self.doubts else "agree"

    @property
    def passed(self) -> bool:
        return bool(self)

    @property
    def faults(self) -> list[str]:
        return [bug.cause for bug in self.bugs if not bug.id]

    @property
    def headline(self) -> str:
        return self.summary

    @property
    def mean_kl(self) -> float | None:
        return float(self.kls.mean()) if len(self.kls) else None

    @property
    def median_kl(self) -> float | None:
        return self._percentile(50)

    @property
    def p99_kl(self) -> float | None:
        return self._percentile(99)

    @property
    def max_kl(self) -> float | None:
        return self._percentile(100)

    def _percentile(self, percent: float) -> float | None:
        """Interpolated between the two nearest, as llama-perplexity does. numpy's would make NaN of an infinite KL."""
        if not len(values := np.sort(self.kls)):
            return None
        place = percent / 100 * (len(values) - 1)
        low, high = float(values[math.floor(place)]), float(values[math.ceil(place)])
        return low if low == high else low + (high - low) * (place % 1)

    @property
    def lower_bound(self) -> bool:
        return self.mark == LOWER_BOUND

    @property
    def estimate(self) -> bool:
        return self.mark == ESTIMATE


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
