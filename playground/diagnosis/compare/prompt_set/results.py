"""What came of each case, and the totals over the replies' tokens."""

import math
from array import array
from collections.abc import MutableSequence, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from playground.decoding.prompt_sets.cases import Case
from playground.diagnosis.compare.difference import weakest
from playground.sampling.formatting import percent, plural

#: A choice is close if A finds its own token less than twice as likely as B's.
_CLOSE_MARGIN = math.log(2)
#: Fewer cases than this give no useful interval.
_FEWEST_FOR_INTERVAL = 3
#: Student's t for 95%, as a series in 1 / degrees of freedom. It is within 1% from two degrees on.
_T_SERIES = (1.95996, 2.37227, 2.82250, 2.55585, 1.58953)


@dataclass(frozen=True, slots=True)
class Choice:
    """A token with its probability under each side. None is not known."""

    token: str
    prob_a: float | None
    prob_b: float | None


@dataclass(frozen=True, slots=True)
class Parting:
    #: How many of A's tokens the replies share.
    position: int
    a: Choice
    #: None if B goes on in a way that none of A's likeliest tokens spells, as it can with another tokenizer.
    b: Choice | None
    #: A's likeliest tokens, and B's choice.
    candidates: list[Choice]
    #: Under A, the log-probability of its token less that of B's, in nats. None if that is not known.
    margin: float | None
    #: B's token is not among those that A lists, so the margin is at least this.
    margin_is_lower_bound: bool

    @property
    def is_close(self) -> bool | None:
        if self.margin is not None and self.margin >= _CLOSE_MARGIN:
            return False
        return None if self.margin is None or self.margin_is_lower_bound else True

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"close": self.is_close}

    def sentence(self) -> str:
        a, b = self.a, self.b
        seen = f"At token {self.position + 1:,} of the reply, A writes “{a.token}”"
        seen += f" and B writes “{b.token}”." if b else " and B goes on otherwise."
        if a.prob_a is None:
            return seen
        if b and b.prob_a is not None:
            seen += f" A gives them {percent(a.prob_a)} and {percent(b.prob_a)}"
        else:
            seen += f" A gives its token {percent(a.prob_a)}, and B's is not among its likeliest"
        return seen + {True: ": a close choice.", False: ": a clear choice.", None: "."}[self.is_close]


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    tokens: int
    #: The character at which the token ends that parts it from the other reply.
    parting_end: int
    is_cut_off: bool
    #: Whether it meets the case's `expect`. None if the case has none, or the reply is unfinished.
    passed: bool | None
    #: Why it could not be finished.
    problem: str | None


@dataclass(slots=True)
class Distances:
    """Between the two sides' distributions, at each token of A's reply that both scored."""

    kls: MutableSequence[float] = field(default_factory=lambda: array("d"))
    same_tops: int = 0
    #: At some token they differ by more than rounding.
    differ: bool = False
    #: Whether some are lower bounds or estimates.
    marks: set[str] = field(default_factory=set)


@dataclass(frozen=True, slots=True, eq=False)
class CaseResult:
    case: Case
    a: Reply
    b: Reply
    #: None if the texts are the same, or one is only cut off sooner.
    parting: Parting | None
    #: How many characters come before the token where they part.
    shared_characters: int
    distances: Distances

    @property
    def differs(self) -> bool:
        return self.changed or self.distances.differ

    @property
    def changed(self) -> bool:
        """A reply that could not be finished has not changed as long as the other begins with it."""
        shorter = min(self.a, self.b, key=lambda reply: len(reply.text))
        return self.a.text != self.b.text and not (shorter.problem and self._is_start_of_both(shorter))

    @property
    def cut_off_sooner(self) -> str | None:
        """The letter of a side whose reply differs only in that the limit ends it sooner, as with smaller tokens."""
        replies = ("A", self.a), ("B", self.b)
        sooner = (letter for letter, reply in replies if reply.is_cut_off and self._is_start_of_both(reply))
        return next(sooner, None) if self.changed else None

    def _is_start_of_both(self, reply: Reply) -> bool:
        return self.a.text.startswith(reply.text) and self.b.text.startswith(reply.text)

    @property
    def broken(self) -> bool:
        return self.a.passed is True and self.b.passed is False

    @property
    def fixed(self) -> bool:
        return self.a.passed is False and self.b.passed is True

    @property
    def problem(self) -> str | None:
        replies = ("A", self.a), ("B", self.b)
        return next((f"{letter} could not finish. {each.problem}" for letter, each in replies if each.problem), None)

    @property
    def mean_kl(self) -> float | None:
        return fmean(self.distances.kls) if self.distances.kls else None

    @property
    def mark(self) -> str:
        return weakest(self.distances.marks)

    @property
    def severity(self) -> tuple[bool, bool, bool, float, float]:
        """Broken cases are the worst, and of changed ones, those where A was surest."""
        margin = self.parting.margin if self.parting else None
        return self.broken, bool(self.problem), self.changed, margin or 0, self.mean_kl or 0

    @property
    def status(self) -> str:
        if self.broken:
            return "broken: A passes and B fails"
        if self.problem:
            return "unfinished"
        change = "changed" if self.changed else "same reply"
        if self.fixed:
            return f"{change}: B passes and A fails"
        return change if self.a.passed is None else f"{change}: both {'pass' if self.a.passed else 'fail'}"

    @property
    def how_they_part(self) -> str:
        if self.problem:
            return self.problem
        if self.parting:
            return self.parting.sentence()
        if not self.changed:
            return ""
        if letter := self.cut_off_sooner:
            return f"They are the same until the limit on new tokens cuts off {letter}'s."
        return f"They part after {plural(self.shared_characters, 'character')}."

    def to_dict(self) -> dict[str, Any]:
        return self.case.to_dict() | {
            "text_a": self.a.text,
            "text_b": self.b.text,
            "changed": self.changed,
            "passed_a": self.a.passed,
            "passed_b": self.b.passed,
            "broken": self.broken,
            "cut_off_a": self.a.is_cut_off,
            "cut_off_b": self.b.is_cut_off,
            "problem": self.problem,
            "tokens": len(self.distances.kls),
            "mean_kl": self.mean_kl,
            "max_kl": max(self.distances.kls, default=None),
            "parting": self.parting and self.parting.to_dict() | {"character": self.shared_characters},
        }


def mean_interval(by_case: Sequence[Sequence[float]]) -> tuple[float, float] | None:
    """95% for the mean over all tokens. A reply's tokens are not independent, so the standard error is by case."""
    totals, counts = np.array([(sum(kls), len(kls)) for kls in by_case if len(kls)]).reshape(-1, 2).T
    cases = len(counts)
    if cases < _FEWEST_FOR_INTERVAL or not np.isfinite(totals).all():
        return None
    mean = float(totals.sum() / counts.sum())
    error = math.sqrt(((totals - mean * counts) ** 2).sum() * cases / (cases - 1)) / float(counts.sum())
    reach = error * sum(term / (cases - 1) ** power for power, term in enumerate(_T_SERIES))
    return max(mean - reach, 0.0), mean + reach
