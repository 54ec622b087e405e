"""The report on two models' replies to a set of prompts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from playground.decoding.prompt_sets.expect import pass_rate
from playground.decoding.prompt_sets.records import lines_from
from playground.diagnosis.compare.difference import LOWER_BOUND, UNLISTED, weakest
from playground.diagnosis.compare.gates import WORST, GatedReport, Gates
from playground.diagnosis.compare.prompt_set.results import CaseResult, mean_interval
from playground.diagnosis.compare.wording import amount
from playground.diagnosis.report import Details, Section
from playground.lazy import lazy
from playground.sampling.formatting import one_line, plural
from playground.sampling.maths import Floats

#: How many characters of two replies are printed before the place where they part.
_LEAD_IN = 40


@dataclass(frozen=True, repr=False, kw_only=True)
class PromptSetReport(GatedReport):
    """`doubts` is worked out from the other fields."""

    JSON_FIELDS = """
        a b verdict headline findings faults doubts notes untested passed complete total max_new_tokens changed broken
        pass_rate_a pass_rate_b tokens mean_kl mean_kl_interval median_kl p99_kl max_kl top_agreement lower_bound
        estimate worst_cases cases
    """

    #: The cases that were finished, in the file's order.
    results: Sequence[CaseResult]
    #: How many cases the set has.
    total: int
    max_new_tokens: int
    #: Why not all were finished, if that is so.
    stopped: str | None = None
    #: Why only the texts could be compared, if that is so.
    why_no_kl: str | None = None
    doubts: list[str] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "doubts", [*self._doubts_on_replies(), *self._doubts_on_kl()])

    def _doubts_on_replies(self) -> Iterator[str]:
        if self.stopped:
            yield f"Only {len(self.results):,} of {plural(self.total, 'case')} were finished. {self.stopped}"
        if stuck := [each for each in self.results if each.problem]:
            yield f"{lines_from(stuck[0].case.line, len(stuck))}: {stuck[0].problem}"

    def _doubts_on_kl(self) -> Iterator[str]:
        if self.why_no_kl:
            yield f"{self.why_no_kl} So only their texts are compared, and there is no KL."
            return
        if unscored := sum(max(each.a.tokens - len(each.distances.kls), 0) for each in self.results):
            yield f"The totals leave out {plural(unscored, 'token')} of A's replies that one side could not score."
        if self.estimate:
            yield "A server's probabilities are only estimates, so figures are marked ≈."
        if any(LOWER_BOUND in each.distances.marks for each in self.results):
            yield f"Figures marked {self.mark} may be too low. {UNLISTED}"

    @property
    def differs(self) -> bool:
        return any(each.differs for each in self.results)

    @property
    def summary(self) -> str:
        count, changed = len(self.results), sum(each.changed for each in self.results)
        if changed:
            seen = f"{changed:,} of {count:,} {'reply' if count == 1 else 'replies'} changed."
        elif stuck := sum(bool(each.problem) for each in self.results):
            seen = f"No reply is seen to change, but {plural(stuck, 'case')} of {count:,} could not be finished."
        else:
            seen = "The reply is the same" if count == 1 else f"All {count:,} replies are the same"
            seen += {
                "agree": ", and the probabilities match to within rounding.",
                "differ": "." if self.faults or self.copies_differ else ", though the probabilities differ.",
                "unknown": ", but that is too little to tell whether the models are.",
            }[self.verdict]
        if self.broken:
            seen = f"B fails {plural(self.broken, 'case')} that A passes. {seen}"
        if self.stopped:
            seen = f"Unfinished, after {count:,} of {plural(self.total, 'case')}: {seen}"
        return self.with_copies(" ".join([*self.faults, seen]))

    @property
    def findings(self) -> list[str]:
        found = [*_expectations(self.results), *_closeness(self.results), *self.observations, *self.doubts]
        if cut := sum(each.a.is_cut_off or each.b.is_cut_off for each in self.results):
            limit = plural(self.max_new_tokens, "new token")
            found.append(f"In {plural(cut, 'case')} a reply was cut off, at the limit of {limit} or a full context.")
        return [*found, f"Not tested: {'; '.join(self.untested)}."] if self.verdict == "agree" else found

    def gated_doubts(self, gates: Gates) -> list[str]:
        """A server's top tokens are enough to judge its replies, but not its KL."""
        doubts = self.doubts if gates.limits.keys() & {"max_kl", "max_mean_kl"} else list(self._doubts_on_replies())
        if gates.max_broken is not None and not self.pass_rate_a:
            return [*doubts, "A passes no case, so none could be broken. Check each expect, and the new tokens."]
        return doubts

    def totals(self) -> list[tuple[str, str]]:
        if self.top_agreement is None:
            return []
        figures = self.kl_totals(self.top_agreement)
        if interval := self.mean_kl_interval:
            figures["mean KL"] += " (95% interval {} to {})".format(*map(amount, interval))
        return list(figures.items())

    @property
    def totals_scope(self) -> str:
        return f"Over the {plural(self.tokens, 'token')} of A's replies"

    def sections(self) -> list[Section]:
        totals = "; ".join(f"{name} {value}" for name, value in self.totals())
        lines = [f"A: {self.a}", f"B: {self.b}", *self.findings]
        if totals:
            lines.append(f"{self.totals_scope}: {totals}")
        notable = [each for each in self.worst_first if each.changed or each.problem]
        more = [f"{len(notable) - WORST:,} more are in the JSON and the HTML report."] if len(notable) > WORST else []
        return [[*lines, *self.notes], *map(_details, notable[:WORST]), more]

    @lazy
    def worst_first(self) -> list[CaseResult]:
        return sorted(self.results, key=lambda each: each.severity, reverse=True)

    @lazy
    def kls(self) -> Floats:
        return np.concatenate([each.distances.kls for each in self.results])

    @lazy
    def mark(self) -> str:
        return weakest(each.mark for each in self.results)

    @property
    def complete(self) -> bool:
        return not self.stopped

    @property
    def changed(self) -> float:
        return fmean(each.changed for each in self.results)

    @property
    def broken(self) -> int:
        return sum(each.broken for each in self.results)

    @property
    def pass_rate_a(self) -> float | None:
        return pass_rate(each.a.passed for each in self.results)

    @property
    def pass_rate_b(self) -> float | None:
        return pass_rate(each.b.passed for each in self.results)

    @property
    def tokens(self) -> int:
        return len(self.kls)

    @property
    def mean_kl_interval(self) -> tuple[float, float] | None:
        return mean_interval([each.distances.kls for each in self.results])

    @property
    def top_agreement(self) -> float | None:
        return sum(each.distances.same_tops for each in self.results) / self.tokens if self.tokens else None

    @property
    def worst_cases(self) -> list[int]:
        """Their lines."""
        return [each.case.line for each in self.worst_first[:WORST]]

    @property
    def cases(self) -> list[dict[str, Any]]:
        return [each.to_dict() for each in self.results]


def _details(result: CaseResult) -> Details:
    start = max(result.shared_characters - _LEAD_IN, 0)
    a, b = (("…" if start else "") + one_line(reply.text[start:]) for reply in (result.a, result.b))
    rows = [
        ("prompt", one_line(result.case.title)),
        ("expect", result.case.expect),
        ("A", a or "(empty)"),
        ("B", b or "(empty)"),
        ("", result.how_they_part),
    ]
    return Details(f"Line {result.case.line}, {result.status}", [(name, text) for name, text in rows if text])


def _expectations(results: Sequence[CaseResult]) -> Iterator[str]:
    judged = [each for each in results if each.a.passed is not None and each.b.passed is not None]
    if not judged:
        return
    a, b = sum(bool(each.a.passed) for each in judged), sum(bool(each.b.passed) for each in judged)
    seen = f"Of the {plural(len(judged), 'case')} with an expected reply, A passes {a:,} and B passes {b:,}."
    if fixed := sum(each.fixed for each in judged):
        seen += f" B passes {fixed:,} that A fails."
    failed = (reply for each in judged for reply in (each.a, each.b) if not reply.passed)
    if cut := sum(reply.is_cut_off for reply in failed):
        seen += (
            f" Of the replies that fail, {cut:,} {'was' if cut == 1 else 'were'} cut off by the limit on new tokens."
        )
    yield seen


def _closeness(results: Sequence[CaseResult]) -> Iterator[str]:
    counts = Counter(each.parting.is_close for each in results if each.parting)
    if close := counts[True]:
        yield (
            f"In {plural(close, 'case')} they part at a close choice: A finds its token less than twice as likely as "
            "B's. Any small change to the model can tip such a prompt."
        )
    if clear := counts[False]:
        yield (
            f"In {plural(clear, 'case')} they part where A's choice was clear: it finds its token at least twice as "
            "likely as B's. That takes more than a small change to the model."
        )
    if sooner := sum(bool(each.cut_off_sooner) for each in results):
        yield f"In {plural(sooner, 'case')} the only change is that the limit on new tokens cuts one reply off sooner."
